"""`make sanitize`: the transport's tests, on builds of it that AddressSanitizer, UBSan and ThreadSanitizer watch."""
