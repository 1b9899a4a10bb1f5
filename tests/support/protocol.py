"""A Produce request written by hand, for a record that Python's client refuses to make."""

import socket
import struct
import time


def send_with_header_name(bootstrap, topic, value, name):
    """One record without a key, to partition 0. Its parts must be under 64 bytes."""
    record = _sized(b"\0\0\0\x01" + _sized(value) + b"\x02" + _sized(name) + _sized(b"x"))
    now_ms = int(time.time() * 1000)
    checked = struct.pack(">hiqqqhii", 0, 0, now_ms, now_ms, -1, -1, -1, 1) + record
    batch = struct.pack(">ibI", -1, 2, _crc32c(checked)) + checked
    batch = struct.pack(">qi", 0, len(batch)) + batch
    request = struct.pack(">hhihhhiih", 0, 3, 1, -1, -1, 1, 5000, 1, len(topic)) + topic.encode()
    request += struct.pack(">iii", 1, 0, len(batch)) + batch
    host, _, port = bootstrap.rpartition(":")
    with socket.create_connection((host, int(port)), timeout=30) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        connection.recv(1024)


def _sized(data):
    assert len(data) < 64
    return bytes([2 * len(data)]) + data


def _crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF
