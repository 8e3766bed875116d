"""The checksum of RDB data, and the footer of a payload."""

import struct


def crc64(data):
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x95AC9329AC4BC9B5 if crc & 1 else 0)
    return struct.pack("<Q", crc)


def payload(body, version=9):
    body += struct.pack("<H", version)
    return body + crc64(body)
