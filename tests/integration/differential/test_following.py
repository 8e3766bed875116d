"""Lapse follows a server that is sent the random commands of all families. $SEEDS picks the runs."""

import re

import pytest

from data import contents, now_ms
from differential.families import FAMILIES
from differential.grammar import Generator
from differential.test_against_redis import SEEDS, shorten
from differential.variation import CLOCK_TOLERANCE_MS, About, settle_value, typed
from rdb import SOURCES, start_source
from resp import Error, encode, pairs

ROUNDS, LINES_PER_ROUND = 10, 400
# The first has no writes of its own, and the second kills and pauses clients.
LEFT_OUT = ["connections", "control"]
# Valkey 9.1 can leave the rest of a pipeline unread after a wait has timed out.
LINES = [
    line
    for name, family in FAMILIES.items()
    if name not in LEFT_OUT
    for line in family.creates * 3 + family.writes
    if " BLOCK " not in line
]
# What XINFO STREAM shows in every version. Redis does not pass on when it saw a consumer.
STREAM_FIELDS = {b"length", b"last-generated-id", b"entries", b"groups", b"name", b"last-delivered-id", b"pel-count"}
STREAM_FIELDS |= {b"pending", b"consumers"}


def is_passed_on_rightly(command):
    """Lapse stops at two faults of the servers. Valkey and Redis 8 take each word GET out of a SET for their replicas,
    even the value of IFEQ or IFNE. Redis 6 overflows when it negates the least integer."""
    return not re.search(rb" if(eq|ne) get|^decrby .* -9223372036854775808$", b" ".join(command).lower(), re.DOTALL)


def stream_state(flat):
    fields = {name: value for name, value in pairs(flat).items() if name in STREAM_FIELDS}
    for name in {b"groups", b"consumers"} & set(fields):
        fields[name] = [stream_state(each) for each in fields[name]]
    return [word for name in sorted(fields) for word in (name, fields[name])]


def deadline_by_ttl(node, database, key):
    ttl_ms = node.pipeline([("SELECT", database), ("PTTL", key), ("SELECT", 0)])[1]
    return ttl_ms if ttl_ms < 0 else About(ttl_ms + now_ms(node), CLOCK_TOLERANCE_MS)


def held_by(node, name):
    """Redis 6 cannot tell a deadline, and passes TTLs on as durations."""
    return {
        place: [
            kind,
            settle_value(kind, stream_state(value) if kind == "stream" else value),
            deadline_by_ttl(node, *place) if name == "redis-6" else deadline,
        ]
        for place, (kind, value, deadline) in contents(node).items()
    }


def libraries(node):
    reply = node.call("FUNCTION", "LIST", "WITHCODE")
    return [] if isinstance(reply, Error) else sorted(pairs(each)[b"library_code"] for each in reply)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", SOURCES)
def test_no_key_differs(start, name, seed):
    """A server does not pass on all that it does: not every delivery of a stream's entry, and in Valkey not the zeros
    that a failed BITFIELD adds. So a key may also be what a replica of the server's own kind holds."""
    source = start_source(start, name, repl_diskless_sync_delay=0, stream_node_max_entries=3)
    its_replica = start_source(start, name, replicaof=source.address, stream_node_max_entries=3)
    follower = start(replicaof=source.address)
    follower.wait_until_synced()
    its_replica.wait_until_synced()
    replica = start(replicaof=follower.address)

    generator, client = Generator(f"following {name} {seed}"), source.connect()
    for _ in range(ROUNDS):
        lines = generator.chance.choices(LINES, k=LINES_PER_ROUND)
        commands = [command for line in lines for command in generator.commands(line)]
        sent = [
            ("CLIENT", "REPLY", "OFF"),
            *filter(is_passed_on_rightly, commands),
            ("EXEC",),
            ("CLIENT", "REPLY", "ON"),
        ]
        client.send_bytes(b"".join(encode(*command) for command in sent))
        assert client.read() == "OK"
        source.call("WAIT", 2, 1000)
        assert "Stopped following" not in follower.log()
        follower.catch_up(source)
        its_replica.catch_up(source)
        replica.catch_up(follower)

        judges = [held_by(node, name) for node in [source, its_replica]]
        for node in [follower, replica]:
            held = held_by(node, name)
            for place in held.keys() | judges[0].keys():
                actual, *allowed = (each.get(place) for each in [held, *judges])
                assert typed(actual) in map(typed, allowed), f"{place}:\n{shorten(allowed[0])}\n{shorten(actual)}"
            assert libraries(node) == libraries(source)
    assert source.info()["sync_full"] == 2
