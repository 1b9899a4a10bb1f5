"""Produce and Fetch requests written by hand, for records that Python's client cannot make or show as they are."""

import socket
import struct
import time
from io import BytesIO
from typing import NamedTuple

NO_TIMESTAMP = -1
_PRODUCE, _FETCH = (0, 3), (1, 4)
"""Each request's key and version."""
_BATCH_HEAD = struct.Struct(">hiqqqhii")
_COMPRESSION, _CONTROL = 0x07, 0x20
_MOST_FETCHED_BYTES = 2**26


class WireRecord(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: tuple[tuple[bytes, bytes | None], ...] = ()
    timestamp_ms: int = NO_TIMESTAMP


def send_with_header_name(bootstrap, topic, value, name):
    send_batch(bootstrap, topic, [WireRecord(value, None, ((name, b"x"),), int(time.time() * 1000))])


def send_batch(bootstrap, topic, records):
    """To partition 0."""
    stamps_ms = [each.timestamp_ms for each in records]
    checked = _BATCH_HEAD.pack(0, len(records) - 1, stamps_ms[0], max(stamps_ms), -1, -1, -1, len(records))
    for place, (value, key, headers, timestamp_ms) in enumerate(records):
        parts = [b"\0", _varint(timestamp_ms - stamps_ms[0]), _varint(place), _sized(key), _sized(value)]
        checked += _sized(b"".join([*parts, _varint(len(headers)), *(_sized(n) + _sized(v) for n, v in headers)]))
    batch = struct.pack(">ibI", -1, 2, _crc32c(checked)) + checked
    batch = struct.pack(">qi", 0, len(batch)) + batch
    request = struct.pack(">hhi", -1, 1, 30_000) + _partition_0(topic) + struct.pack(">i", len(batch)) + batch
    answer = _ask(bootstrap, _PRODUCE, request)
    answer.read(len(_partition_0(topic)))
    assert _read(answer, ">h") == (0,), "the broker refused the batch"


def fetch_all(bootstrap, topic):
    """Partition 0, whose batches must not be compressed. Records of aborted transactions come too."""
    request = struct.pack(">iiiib", -1, 0, 0, _MOST_FETCHED_BYTES, 0) + _partition_0(topic)
    answer = _ask(bootstrap, _FETCH, request + struct.pack(">qi", 0, _MOST_FETCHED_BYTES))
    answer.read(4 + len(_partition_0(topic)))
    error, _, _, aborted, size = _read(answer, ">hqqii")
    assert (error, aborted <= 0, size < _MOST_FETCHED_BYTES) == (0, True, True)
    records, end = [], answer.tell() + size
    while answer.tell() < end:
        batch = BytesIO(answer.read(_read(answer, ">qi")[1]))
        _read(batch, ">ibI")
        attributes, _, first_ms, *_, count = _read(batch, _BATCH_HEAD.format)
        assert not attributes & _COMPRESSION
        records += [] if attributes & _CONTROL else [_read_record(batch, first_ms) for _ in range(count)]
    return records


def _read_record(batch, first_ms):
    record = BytesIO(_read_sized(batch)[1:])
    timestamp_ms, _ = first_ms + _read_varint(record), _read_varint(record)
    key, value = _read_sized(record), _read_sized(record)
    headers = tuple((_read_sized(record), _read_sized(record)) for _ in range(_read_varint(record)))
    return WireRecord(value, key, headers, timestamp_ms)


def _ask(bootstrap, kind, body):
    request = struct.pack(">hhih", *kind, 1, -1) + body
    host, _, port = bootstrap.rpartition(":")
    with socket.create_connection((host, int(port)), timeout=60) as connection, connection.makefile("rb") as answer:
        connection.sendall(struct.pack(">i", len(request)) + request)
        return BytesIO(answer.read(_read(answer, ">i")[0])[4:])


def _partition_0(topic):
    """A list of one topic with one partition, up to that partition's number. Answers repeat it."""
    return struct.pack(">ih", 1, len(topic)) + topic.encode() + struct.pack(">ii", 1, 0)


def _read(source, layout):
    return struct.unpack(layout, source.read(struct.calcsize(layout)))


def _varint(number):
    rest, written = (number << 1) ^ (number >> 63), bytearray()
    while rest > 0x7F:
        written.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*written, rest])


def _read_varint(source):
    number = shift = 0
    while (byte := source.read(1)[0]) > 0x7F:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
    number |= byte << shift
    return (number >> 1) ^ -(number & 1)


def _sized(data):
    return _varint(-1) if data is None else _varint(len(data)) + data


def _read_sized(source):
    return None if (size := _read_varint(source)) < 0 else source.read(size)


def _crc32c_of_byte(crc):
    for _ in range(8):
        crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC32C = [*map(_crc32c_of_byte, range(256))]


def _crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC32C[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    return crc ^ 0xFFFFFFFF
