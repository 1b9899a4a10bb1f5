"""Writes a number seven bits to a byte, as Protobuf's bodies and the frames around them both do."""


def as_varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + as_varint(number >> 7)
