"""The quarantine as HTML: a report to send, and the same pages served live."""
