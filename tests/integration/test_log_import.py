"""Starting on the append-only log of a Redis or Valkey."""

import os
import shutil
import time

import pytest

from data import contents, outlive
from nodes import LOOPBACK, free_port, run_lapsed, wait_until
from rdb import FAR_OFF_MS, SOURCES, fill_with_every_encoding, start_source, values
from resp import Error, encode

MANIFEST = "appendonlydir/appendonly.aof.manifest"
LIBRARY = "#!lua name=mine\nredis.register_function('answer', function() return 42 end)"
SET_A, SET_B = encode("SET", "a", 1), encode("SET", "b", 2)


@pytest.fixture
def start_in(start):
    def start_loaded(directory, **options):
        node = start(dir=directory, **{"appendonly": "yes"} | options)
        wait_until(lambda: not node.info("persistence")["loading"], "the node to load")
        return node

    return start_loaded


def files_in(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and ".lapse" not in path.name}


def refusal(directory, *flags):
    before = files_in(directory)
    result = run_lapsed("--port", free_port(), "--bind", LOOPBACK, "--dir", directory, "--appendonly", "yes", *flags)
    assert (result.returncode, files_in(directory)) == (1, before)
    return result.stderr


def write_log(directory, *parts):
    """A base, and the files that follow it."""
    (directory / "appendonlydir").mkdir()
    lines = [f'file "part {number}" seq {number + 1} type {"i" if number else "b"}\n' for number in range(len(parts))]
    (directory / MANIFEST).write_text("# note\nfile gone seq 1 type h\n" + "".join(lines[1:] + lines[:1]))
    for number, part in enumerate(parts):
        (directory / f"appendonlydir/part {number}").write_bytes(part)


def rewrite(source):
    assert not isinstance(source.call("BGREWRITEAOF"), Error)
    wait_until(lambda: not source.info()["aof_rewrite_in_progress"], "the rewrite")


def writes(name):
    return [
        ("SELECT", 3),
        ("SCRIPT", "LOAD", f"return '{name}'"),
        ("SET", f"ttl:{name}", "v", "EX", 5000),
        ("INCRBYFLOAT", "float", 0.1),
        ("SADD", f"popped:{name}", *range(50)),
        ("SPOP", f"popped:{name}", 7),
        ("MULTI",),
        ("RPUSH", "list", name),
        ("INCR", "count"),
        ("EXEC",),
        ("EVAL", "redis.call('INCR', 'count') return redis.call('SPOP', KEYS[1])", 1, f"popped:{name}"),
        ("XADD", f"stream:{name}", "*", "field", 1),
        ("XADD", f"stream:{name}", "*", "field", 2),
        ("XGROUP", "CREATE", f"stream:{name}", "group", 0),
        ("XREADGROUP", "GROUP", "group", "ann", "COUNT", 1, "STREAMS", f"stream:{name}", ">"),
        ("XGROUP", "CREATE", f"empty:{name}", "group", "$", "MKSTREAM"),
        ("SET", f"large:{name}", "x" * 400_000),
    ]


def without_streams(node):
    """The servers describe a stream in different fields."""
    return {place: value for place, value in values(node).items() if value[0] != "stream"}


def stream_facts(node):
    questions = [("XRANGE", "-", "+"), ("XPENDING", "group")]
    keys = [f"{kind}:{name}" for kind in ["stream", "empty"] for name in ["base", "later"]]
    return node.pipeline([("SELECT", 3), *((word, key, *rest) for word, *rest in questions for key in keys)])


@pytest.mark.parametrize("preamble", ["yes", "no"])
@pytest.mark.parametrize("name", SOURCES)
def test_the_log_wins_over_the_rdb_file(start, start_in, name, preamble):
    source = start_source(start, name, appendonly="yes", aof_use_rdb_preamble=preamble)
    source.call("CONFIG", "SET", "aof-timestamp-enabled", "yes")
    source.pipeline([("SET", "stale", 1), ("SAVE",), ("DEL", "stale")])
    has_functions = source.call("FUNCTION", "LOAD", LIBRARY) == b"mine"
    fill_with_every_encoding(source)
    source.call("HSET", "fields", "lasting", 1, "expiring", 2)
    has_field_ttls = source.call("HPEXPIREAT", "fields", FAR_OFF_MS, "FIELDS", 1, "expiring") == [1]
    assert not any(isinstance(reply, Error) for reply in source.pipeline(writes("base")))
    rewrite(source)
    source.pipeline(writes("later"))
    expected = without_streams(source), stream_facts(source)
    source.stop()
    files = files_in(source.directory)

    node = start_in(source.directory)
    assert (without_streams(node), stream_facts(node)) == expected
    assert 5000 >= node.call("TTL", "ttl:later") >= node.call("TTL", "ttl:base") > 4900  # time passes between the two
    assert (node.call("FCALL", "answer", 0) == 42) == has_functions
    assert (contents(node)[0, b"fields"][1][0][-1] == FAR_OFF_MS) == has_field_ttls

    node.call("SET", "since", 1)
    expected = contents(node)
    node.restart()
    wait_until(lambda: not node.info("persistence")["loading"], "the node to load")
    assert contents(node) == expected
    assert files_in(source.directory) | {node.log_path: b""} == files | {node.log_path: b""}


def test_commands_see_the_keys_that_have_died_since(start_oracle, start_in):
    source = start_oracle(appendonly="yes")
    lifetime_ms = 1500
    source.pipeline(("SET", key, 5, "PX", lifetime_ms) for key in ["rescued", "dead"])
    rewrite(source)
    source.pipeline([("INCR", "rescued"), ("INCR", "dead"), ("PERSIST", "rescued")])
    outlive(lifetime_ms)
    expected = source.call("MGET", "rescued", "dead")
    source.stop()
    assert start_in(source.directory).call("MGET", "rescued", "dead") == expected


@pytest.mark.parametrize("tail", [SET_B[:1], SET_B[:-1], encode("MULTI") + SET_B, b"#TS:17"])
def test_a_torn_tail_is_left_out_if_that_is_allowed(start_in, tmp_path, tail):
    write_log(tmp_path, encode("SELECT", 1), b"#TS:1700000000\r\n" + SET_A + tail)
    assert "aof-load-truncated is no" in refusal(tmp_path, "--aof-load-truncated", "no")
    node = start_in(tmp_path)
    assert node.call("MGET", "a", "b") == [b"1", None]
    assert f"{len(tail)} bytes from offset {16 + len(SET_A)} are left out" in node.log()


@pytest.mark.parametrize(
    ("first", "last", "words"),
    [
        (SET_A + SET_B[:-1], SET_B, f"part 0, at offset {len(SET_A)}: it ends in the middle"),
        (b"", SET_A + bytes(100), f"part 1, at offset {len(SET_A)}"),
        (b"", SET_A + b"*3\r\ngarbage\r\n" + SET_B, f"part 1, at offset {len(SET_A)}"),
        (SET_A, encode("JSON.SET", "doc", "$", "{}"), "JSON.SET"),
        (SET_A, encode("LPUSH", "a", "x"), "WRONGTYPE"),
        (SET_A, encode("SELECT", 99) + SET_B, "part 1, at offset 0"),
        (SET_A, encode("SET", "large", "x" * 3_000_000), "maxmemory"),
        (b"REDIS0009\0\1a", SET_B, "part 0, at offset 9"),
    ],
    ids=["torn", "zeros", "garbage", "module", "failing", "database", "limit", "preamble"],
)
def test_what_cannot_be_applied_stops_the_start(tmp_path, first, last, words):
    write_log(tmp_path, first, last)
    assert words in refusal(tmp_path, "--maxmemory", "2mb")
    assert not list(tmp_path.glob("*.lapse"))


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (None, "manifest: No such file"),
        ("", "names no file"),
        ("file absent seq 1 type i\n", "absent: No such file"),
        ("file . seq 1 type i\n", "not a regular file"),
        ("file ../dump.rdb seq 1 type b\n", "line 1: a file's name must be no path"),
        ("file a seq 1 type b\nfile b seq 2 type b\n", "line 2: there is a second base"),
        ("file a seq 2 type i\nfile b seq 2 type i\n", "line 2: the files are not in the order"),
        ("file a seq 1 type b\nfile b se", "line 2: it must be"),
    ],
)
def test_a_wrong_manifest_stops_the_start(tmp_path, manifest, words):
    write_log(tmp_path, SET_A)
    (tmp_path / MANIFEST).unlink()
    if manifest is not None:
        (tmp_path / MANIFEST).write_text(manifest)
    assert words in refusal(tmp_path)


@pytest.mark.parametrize(("named", "expected"), [("part 0", b"a"), ("appendonly.aof", b"b")])
def test_a_single_file_beside_a_manifest_counts_only_while_it_is_being_adopted(start_in, tmp_path, named, expected):
    write_log(tmp_path, SET_A)
    (tmp_path / "appendonly.aof").write_bytes(SET_B)
    (tmp_path / MANIFEST).write_text(f'file "{named}" seq 1 type b\n')
    assert start_in(tmp_path).call("KEYS", "*") == [expected]


def test_without_appendonly_only_an_outdated_log_is_passed_over(start_oracle, start_in, tmp_path):
    (tmp_path / "appendonly.aof").write_bytes(SET_A)
    assert "appendonly yes" in refusal(tmp_path, "--appendonly", "no")
    source = start_oracle()
    source.pipeline([("SET", "saved", 1), ("SAVE",)])
    shutil.copy(source.directory / "dump.rdb", tmp_path)
    os.utime(tmp_path / "dump.rdb", (1, 1))
    assert "appendonly yes" in refusal(tmp_path, "--appendonly", "no")
    os.utime(tmp_path / "appendonly.aof", (0, 0))
    assert start_in(tmp_path, appendonly="no").call("KEYS", "*") == [b"saved"]


@pytest.mark.parametrize("torn_end", [b"", b"\x40\0\0"], ids=["whole", "torn"])
def test_a_log_that_redis_has_written_since_stops_the_start(start_in, tmp_path, torn_end):
    write_log(tmp_path, SET_A, b"")
    start_in(tmp_path).stop()
    with (tmp_path / "appendonly.aof.lapse").open("ab") as own:
        own.write(torn_end)
    (tmp_path / "appendonlydir/part 1").write_bytes(SET_B)
    written = time.time() + 0.001
    os.utime(tmp_path / "appendonlydir/part 1", (written, written))
    outlive(20)
    problem = refusal(tmp_path)
    assert MANIFEST in problem
    assert ".lapse" in problem
    for path in tmp_path.glob("*.lapse"):
        path.unlink()
    assert start_in(tmp_path).call("MGET", "a", "b") == [b"1", b"2"]
