"""Debian's redis-cli and redis-benchmark."""

import csv
import re
import subprocess

import pytest

from applications.running import run

LARGEST = {"string": "text", "hash": "profile", "list": "queue", "set": "tags", "zset": "scores"}


def tool(name, node, *arguments):
    return [name, "-h", node.address[0], "-p", str(node.port), *arguments]


def cli(node, *arguments, stdin=b""):
    return run(*tool("redis-cli", node, *arguments), stdin=stdin)


@pytest.fixture(params=["primary", "replica"])
def filled(request, primary, replica):
    """Either node, with 300 short strings, and a large and a small key of each type."""
    client = primary.client()
    client.mset({f"item:{n}": n for n in range(300)})
    for prefix, count in [("", 500), ("small-", 2)]:
        client.set(f"{prefix}text", "x" * count)
        client.hset(f"{prefix}profile", mapping=dict.fromkeys(range(count), "x"))
        client.rpush(f"{prefix}queue", *range(count))
        client.sadd(f"{prefix}tags", *range(count))
        client.zadd(f"{prefix}scores", dict.fromkeys(range(count), 1))
    replica.catch_up(primary)
    return request.getfixturevalue(request.param)


def biggest(output):
    found = re.findall(r"""^Biggest +(\w+) found ['"]+(.+?)['"]+ has (\d+)""", output, re.MULTILINE)
    return {kind: (key, int(size)) for kind, key, size in found}


def test_scan(filled):
    assert set(cli(filled, "--scan", "--pattern", "item:*").split()) == {f"item:{n}" for n in range(300)}


def test_bigkeys(filled):
    assert biggest(cli(filled, "--bigkeys")) == {kind: (key, 500) for kind, key in LARGEST.items()}


def test_memkeys(filled):
    found = biggest(cli(filled, "--memkeys"))
    assert {kind: key for kind, (key, _) in found.items()} == LARGEST
    assert all(500 < size < 100_000 for _, size in found.values())


@pytest.mark.parametrize("policy", ["allkeys-lfu", "allkeys-density", "volatile-density"])
def test_hotkeys(filled, policy):
    filled.configure(maxmemory_policy=policy, lfu_log_factor=0)
    filled.pipeline([["GET", f"item:{n}"] for n in range(300)] + [["GET", "item:7"]] * 2000)
    assert re.search(r"hot key found with counter: \d+\s+keyname: (\S+)", cli(filled, "--hotkeys"))[1] == '"item:7"'


def test_stat(filled):
    with subprocess.Popen(["stdbuf", "-oL", *tool("redis-cli", filled, "--stat")], stdout=subprocess.PIPE) as process:
        lines = [process.stdout.readline() for _ in range(3)]
        process.terminate()
    assert re.match(rb"310 +[\d.]+[KM] +[1-9]\d* +0 +\d+ \(\+0\) +[1-9]", lines[2]), lines


def test_pipe(primary, replica):
    commands = b"".join(b"*3\r\n$5\r\nRPUSH\r\n$4\r\nlist\r\n$5\r\n%05d\r\n" % n for n in range(20000))
    assert "errors: 0, replies: 20000" in cli(primary, "--pipe", stdin=commands)
    replica.catch_up(primary)
    assert replica.call("LRANGE", "list", 0, -1) == [b"%05d" % n for n in range(20000)]


def test_the_default_benchmark_with_fewer_requests(primary, replica):
    """It exits with a failure at the first error reply."""
    rows = csv.DictReader(run(*tool("redis-benchmark", primary, "-n", "500", "--csv")).splitlines())
    names = {row["test"].split()[0] for row in rows}
    assert {"PING_INLINE", "GET", "LPOP", "SPOP", "HSET", "ZPOPMIN", "LRANGE_600", "MSET"} <= names
    replica.catch_up(primary)
    assert replica.pipeline([["GET", "counter:__rand_int__"], ["LLEN", "mylist"]]) == [b"500", 500]
