"""Filling nodes with keys, and reading back all that they hold."""

import contextlib
import random
import threading
import time

from resp import Error, pairs

# How to read a whole value of each type.
READERS = {
    "hash": lambda key: ("HGETALL", key),
    "set": lambda key: ("SMEMBERS", key),
    "string": lambda key: ("GET", key),
    "zset": lambda key: ("ZRANGE", key, 0, -1, "WITHSCORES"),
    "list": lambda key: ("LRANGE", key, 0, -1),
    "stream": lambda key: ("XINFO", "STREAM", key, "FULL", "COUNT", 0),
}


def without_layout(reply):
    """A reply of XINFO without how a server holds the stream, and without what only Redis 8 has."""
    if not isinstance(reply, list):
        return reply
    dropped = (b"radix-tree-", b"idmp-", b"pids-", b"iids-", b"nacked-")
    starts = {at for at, item in enumerate(reply) if isinstance(item, bytes) and item.startswith(dropped)}
    return type(reply)(without_layout(item) for at, item in enumerate(reply) if not starts & {at, at - 1})


# Hashes and sets come in any order.
SORTERS = {"hash": lambda flat: sorted(pairs(flat).items()), "set": sorted, "stream": without_layout}


def names(prefix, count):
    return [f"{prefix}:{number}".encode() for number in range(count)]


def fill(node, keys, *options, value_bytes=32):
    """Sets each key, with SET's options, and expects every write to succeed."""
    replies = node.pipeline(("SET", key, key.ljust(value_bytes, b"."), *options) for key in keys)
    assert set(replies) == {"OK"}


def count_present(node, keys):
    return sum(node.pipeline(("EXISTS", key) for key in keys))


def scan(node, *options):
    cursor, keys = 0, set()
    while cursor != b"0":
        cursor, page = node.call("SCAN", cursor, "COUNT", 1000, *options)
        keys.update(page)
    return keys


def add_field_deadlines(connection, hashes):
    """Each (field, value) that has a deadline gets it as a third item. A server that has none answers with an error."""
    asked = (("HPEXPIRETIME", key, "FIELDS", len(fields), *(each[0] for each in fields)) for key, fields in hashes)
    for (_, fields), deadlines in zip(hashes, connection.pipeline(asked), strict=True):
        if not isinstance(deadlines, Error):
            fields[:] = [each if at < 0 else (*each, at) for each, at in zip(fields, deadlines, strict=True)]


def contents(node):
    """{(database, key): (type, value, deadline as Unix milliseconds)} for every live key."""
    found = {}
    with node.connect() as connection:
        for database in range(16):
            connection.call("SELECT", database)
            keys = sorted(scan(connection))
            types = connection.pipeline(("TYPE", key) for key in keys)
            values = connection.pipeline(READERS[kind](key) for key, kind in zip(keys, types, strict=True))
            values = [SORTERS.get(kind, lambda same: same)(value) for kind, value in zip(types, values, strict=True)]
            held = zip(keys, types, values, strict=True)
            add_field_deadlines(connection, [(key, value) for key, kind, value in held if kind == "hash"])
            deadlines = connection.pipeline(("PEXPIRETIME", key) for key in keys)
            found |= {(database, key): tuple(rest) for key, *rest in zip(keys, types, values, deadlines, strict=True)}
    return found


def assert_same_data(primary, *replicas):
    expected = contents(primary)
    for replica in replicas:
        replica.catch_up(primary)
        assert contents(replica) == expected
        assert replica.call("DBSIZE") == primary.call("DBSIZE")


def now_ms(node):
    seconds, microseconds = node.call("TIME")
    return int(seconds) * 1000 + int(microseconds) // 1000


def outlive(milliseconds):
    """Lets a TTL that has just been set run out. Asking a node about the key would make it act."""
    time.sleep(milliseconds / 1000 + 0.05)


@contextlib.contextmanager
def writing(node, keys, value_bytes=32):
    """Changes the keys at random, from a thread, for the length of the block. Yields a list of the replies so far."""
    connection, chance, done, replies = node.connect(), random.Random(1), threading.Event(), []

    def command():
        key = chance.choice(keys)
        return chance.choice(
            [
                ("SET", key, chance.randbytes(value_bytes)),
                ("SET", key, chance.randbytes(value_bytes), "EX", 1000),
                ("APPEND", key, "+"),
                ("SETRANGE", key, 5, "spliced"),
                ("EXPIRE", key, 2000),
                ("PERSIST", key),
                ("DEL", key),
                ("RENAME", key, chance.choice(keys)),
                ("MOVE", key, 1),
            ]
        )

    def write():
        while not done.is_set():
            replies.extend(connection.pipeline(command() for _ in range(100)))

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield replies
        assert thread.is_alive()
    finally:
        done.set()
        thread.join()
    assert {reply for reply in replies if isinstance(reply, Error)} <= {"ERR no such key"}
