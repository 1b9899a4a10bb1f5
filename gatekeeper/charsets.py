"""Bytes to text: which encoding a user's file was saved in."""

import codecs
import math
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

WINDOWS_1252 = "cp1252"
_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_START_BYTES = 256


def encoding_of(blocks: Iterator[bytes]) -> str | None:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, or None if it is none of them. It reads only as far as it needs to."""
    first = next(blocks, b"")
    # Only UTF-16 and UTF-32 have more than a stray zero byte. Offered without any, they turn short files into Chinese.
    if first.count(0, 0, _START_BYTES) > 2:
        sample, candidates = first[:_START_BYTES], _UNICODE
    else:
        sample = next((block for block in chain([first], blocks) if not block.isascii()), b"")
        candidates = ["utf_16", WINDOWS_1252]
        if _is_mostly_utf_8(sample):
            return "utf_8"
    # Imported here because nearly every file is UTF-8, and every command reads one as it starts.
    from charset_normalizer import from_bytes

    # The usual threshold is meant for prose, and refuses a table of signs and digits as a mess.
    match = from_bytes(sample, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False).best()
    return match.encoding if match and (match.encoding == "utf_8" or "\0" not in str(match)) else None


def _is_mostly_utf_8(sample: bytes) -> bool:
    """A few damaged bytes cost only their own records. They must not garble every other record's text."""
    text = sample.decode(errors="replace")
    damaged = text.count("\ufffd") - sample.count("\ufffd".encode())
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return 2 * damaged <= beyond_ascii or sample.startswith(codecs.BOM_UTF8)


def read_text(path: Path, most_bytes: int) -> str:
    """A whole file, such as a contract, with every line end as a newline. Raises OSError, or ValueError with the cause.

    Windows-1252 is refused: it is only ever a guess, and there is no report in which to say so.
    """
    with path.open("rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise ValueError(f"it is larger than the limit of {most_bytes:,} bytes")
    encoding = encoding_of(iter([data[:_START_BYTES]]))
    try:
        text = data.decode(encoding if encoding in _UNICODE else "utf_8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8, and its encoding cannot be told; save it as UTF-8") from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
