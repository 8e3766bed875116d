"""The example in deploy/shards/, behind Debian's twemproxy, with free ports in place of those in its file."""

import contextlib
import re

import pytest

from data import count_present, fill, names, scan
from nodes import LOOPBACK, ROOT, Node, free_port, wait_until, wait_until_following
from resp import Connection, error_code

NUTCRACKER = ROOT / ".cache/nutcracker/usr/sbin/nutcracker"
KEYS = names("key", 2000)


@pytest.fixture
def groups(start, start_replica):
    return [[primary, start_replica(primary), start_replica(primary)] for primary in [start(), start()]]


@contextlib.contextmanager
def twemproxy(directory, groups):
    """Yields a connection to each pool: for writes, and for reads."""
    ports = {7000: free_port(), 7001: free_port()}
    for first, group in zip([7010, 7020], groups, strict=True):
        ports |= {port: node.port for port, node in enumerate(group, first)}
    example = (ROOT / "deploy/shards/nutcracker.yml").read_text()
    file = directory / "nutcracker.yml"
    file.write_text(re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: str(ports[int(port[0])]), example))
    command = [NUTCRACKER, "--conf-file", file, "--stats-addr", LOOPBACK, "--stats-port", free_port()]
    proxy = Node([*command, "--output", directory / "output.log"], directory, ports[7001])
    proxy.launch()
    try:
        proxy.wait_until_listening()
        with Connection((LOOPBACK, ports[7000])) as writes:
            yield writes, proxy.control
    finally:
        proxy.kill()


def test_keys_are_spread_over_the_groups_and_read_from_replicas(groups, tmp_path):
    with twemproxy(tmp_path, groups) as (writes, reads):
        fill(writes, KEYS, "EX", 1000)
        first, second = (scan(primary) for primary, *_ in groups)
        assert first | second == set(KEYS) and not first & second and min(len(first), len(second)) > len(KEYS) / 4

        for primary, *replicas in groups:
            wait_until_following(primary, replicas)
        assert reads.call("MGET", *KEYS) == [key.ljust(32, b".") for key in KEYS]
        assert error_code(reads.call("SET", "key", 1)) == "READONLY"
        for number in range(10):
            tagged = [f"{{user:{number}}}:{part}" for part in ["cart", "name"]]
            assert writes.call("SET", tagged[1], number) == "OK"
            assert writes.call("EVAL", "return redis.call('GET', KEYS[2])", 2, *tagged) == b"%d" % number


def test_keys_stay_with_their_group_when_its_primary_changes(groups, tmp_path):
    old, _, new = groups[0]
    with twemproxy(tmp_path, groups) as (writes, _):
        fill(writes, KEYS)
    assert old.call("FAILOVER", "TO", *new.address) == "OK"
    wait_until(lambda: new.info()["role"] == "master", "the switch")
    groups[0].reverse()
    with twemproxy(tmp_path, groups) as (writes, _):
        assert count_present(writes, KEYS) == len(KEYS)
        fill(writes, KEYS)
    assert new.call("DBSIZE") + groups[1][0].call("DBSIZE") == len(KEYS)
