"""The run file's checksum as docs/run-file.md defines it, so that tests can change a file and have it read."""

import sqlite3
import struct
from contextlib import closing, contextmanager

MASK = 2**64 - 1


def mix(value):
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & MASK
    value = (value ^ value >> 27) * 0x94D049BB133111EB & MASK
    return value ^ value >> 31


def append(hash_, *words):
    for word in words:
        hash_ = mix(mix(hash_ + 0x9E3779B97F4A7C15 & MASK) ^ word)
    return hash_


class Text(bytes):
    """It need not be UTF-8."""


def words_of(value):
    if value is None:
        return [5]
    if isinstance(value, int):
        return [1, value & MASK]
    if isinstance(value, float):
        return [2, *struct.unpack("<Q", struct.pack("<d", value + 0.0))]
    padded = value + bytes(-len(value) % 8)
    return [3 if isinstance(value, Text) else 4, len(value), *struct.unpack(f"<{len(padded) // 8}Q", padded)]


def checksum(database):
    tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'checksum'").fetchall()
    database.text_factory = Text
    total = sum(
        append(0, *(word for value in (Text(name.encode()), *row) for word in words_of(value)))
        for (name,) in tables
        for row in database.execute(f"SELECT * FROM {name}")
    )
    return (total + 2**63 & MASK) - 2**63


@contextmanager
def edited(path):
    with closing(sqlite3.connect(path)) as database, database:
        yield database
        database.execute("UPDATE checksum SET value = ?", [checksum(database)])


def edit(path, sql, *values):
    with edited(path) as database:
        database.execute(sql, values)
