"""The compiled decoder, whose source is in c/. A `table` is what table.py packs."""

def decode(table: bytes, data: bytes, starts: bytes, sizes: bytes, /) -> tuple[bytes, list[tuple[object, object]]]:
    """The outcome of each body, and each lane as Arrow's two capsules. Only fine records are in the lanes.

    The bodies are read where they lie in `data`. `starts` and `sizes` hold a 64-bit number for each.
    """

def split(table: bytes, data: bytes, count: int, /) -> list[bytes]:
    """At most `count` bodies from the start of a block, up to the first whose end cannot be found."""
