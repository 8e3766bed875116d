"""Starting from the RDB files that real servers write. Damaged files are in the unit tests."""

import base64
import struct
import subprocess

import pytest

from data import contents, fill, names, outlive
from footer import crc64
from nodes import LOOPBACK, free_port, run_lapsed, wait_until
from rdb import FAR_OFF_MS, SOURCES, fill_with_every_encoding, short, start_source, values

UNSUPPORTED = {
    "an array": [("ARSET", "odd one", 0, "value")],
    "name=mine": [("FUNCTION", "LOAD", "#!lua name=mine\nredis.register_function('f' .. ('f'):rep(2000), redis.log)")],
}


@pytest.fixture
def start_in(start):
    def import_from(directory, **options):
        node = start(dir=directory, **options)
        wait_until(lambda: node.info("persistence")["loading"] == 0, "the import")
        return node

    return import_from


@pytest.fixture
def start_from(start_in):
    def save_and_import(source, **options):
        assert source.call("SAVE") == "OK"
        return start_in(source.directory, **options)

    return save_and_import


def refusal(source, *flags):
    """What Lapse says of the source's file, having left its directory without a snapshot."""
    assert source.call("SAVE") == "OK"
    result = run_lapsed("--dir", source.directory, "--port", free_port(), "--bind", LOOPBACK, *flags)
    assert result.returncode == 1
    assert not list(source.directory.glob("*.lapse"))
    return result.stdout + result.stderr


@pytest.mark.parametrize("name", SOURCES)
def test_every_encoding_is_imported_with_its_ttl_and_database(start, start_from, name):
    source = start_source(start, name)
    fill_with_every_encoding(source)
    source.pipeline([("MOVE", "zset:many", 3), ("MOVE", "hash:small", 15)])
    node = start_from(source)
    assert values(node) == values(source)
    deadlines = {key: deadline for (_, key), (_, _, deadline) in contents(node).items() if deadline != -1}
    assert deadlines == dict.fromkeys(b"string:0 list:small list:many hash:small hash:many".split(), FAR_OFF_MS)


@pytest.mark.parametrize("name", ["redis-8", "valkey-9.1"])
def test_a_cluster_nodes_file_without_compression_or_checksum(start, start_from, name):
    plain = {"rdbcompression": "no", "rdbchecksum": "no"}
    source = start_source(start, name, cluster_enabled="yes", cluster_port=free_port(), **plain)
    source.call("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    wait_until(lambda: source.call("SET", "first", "value") == "OK", "the cluster")
    fill(source, names("key", 100))
    assert len(values(start_from(source))) == 101


def test_a_file_that_ends_in_the_mark_of_a_diskless_sync(start, start_in, tmp_path):
    source = start_source(start, "redis-7", repl_diskless_sync_delay=0)
    fill(source, names("key", 100))
    command = ["redis-cli", "-h", LOOPBACK, "-p", str(source.port), "--rdb", "-"]
    copy = subprocess.run(command, capture_output=True, check=True).stdout
    assert set(copy[-40:]) <= set(b"0123456789abcdef")
    (tmp_path / "dump.rdb").write_bytes(copy)
    assert values(start_in(tmp_path)) == values(source)


def test_the_data_of_modules_that_have_no_keys_is_skipped_and_named(start, start_in):
    source = start_source(start, "redis-7")
    fill(source, names("key", 10))
    assert source.call("SAVE") == "OK"
    path = source.directory / "dump.rdb"
    header, items = path.read_bytes()[:9], path.read_bytes()[9:-9]

    def module_data(name, when):
        """The letters of a module's id are those of Base64, and the last bits are its version."""
        module_id = base64.urlsafe_b64decode(name + "AB_")[:8]
        numbers = b"\x01\x07\x02\x41\x00\x03" + struct.pack("<f", 1.5) + b"\x04" + struct.pack("<d", 2.5)
        return b"\xf7\x81" + module_id + bytes([2, when]) + (numbers + b"\x05" + short(b"index")) * 100 + b"\0"

    body = header + module_data("ft_index0", 1) + items + module_data("ft_index0", 2) + module_data("scdtype00", 2)
    path.write_bytes(body + b"\xff" + crc64(body + b"\xff"))
    subprocess.run([SOURCES["redis-7"].resolve().with_name("redis-check-rdb"), path], capture_output=True, check=True)
    node = start_in(source.directory)
    assert values(node) == values(source)
    assert "other data of: ft_index0 scdtype00\n" in node.log()


def test_dead_keys_are_skipped(start, start_from):
    source = start_source(start, "redis-7", enable_debug_command="yes")
    source.pipeline([("DEBUG", "SET-ACTIVE-EXPIRE", 0), ("RPUSH", "list", "a"), ("PEXPIRE", "list", 1)])
    fill(source, names("dead", 10), "PX", 1)
    fill(source, names("live", 3), "EX", 1000)
    outlive(1)
    assert start_from(source, active_expire="off").call("DBSIZE") == 3
    assert source.call("DBSIZE") > 10


@pytest.mark.parametrize(("policy", "figure"), [("allkeys-lru", "IDLETIME"), ("allkeys-lfu", "FREQ")])
def test_past_usage_is_kept(start, start_from, policy, figure):
    options = {"maxmemory_policy": policy, "lfu_decay_time": 0}
    source = start_source(start, "redis-7", **options)
    source.call("SET", "fresh", "value")
    source.call("RESTORE", "worn", 0, source.call("DUMP", "fresh"), figure, 200)
    node = start_from(source, **options)
    assert node.call("OBJECT", figure, "fresh") < 100 < 199 <= node.call("OBJECT", figure, "worn") < 300


@pytest.mark.parametrize(
    ("name", "what"),
    [("redis-8", "an array"), ("redis-7", "name=mine")],
)
def test_what_is_unsupported_stops_the_start_and_is_named(start, name, what):
    source = start_source(start, name)
    fill(source, names("key", 10))
    source.pipeline(UNSUPPORTED[what])
    said = refusal(source)
    assert what in said and "dump.rdb, at offset" in said
    assert "function library" in said or 'key "odd one" in database 0' in said


def test_a_file_that_does_not_fit_stops_the_start(start):
    source = start_source(start, "redis-7")
    source.call("SELECT", 5)
    fill(source, names("key", 3000), value_bytes=1000)
    assert "bytes of maxmemory" in refusal(source, "--maxmemory", "2mb", "--maxmemory-policy", "allkeys-lru")
    assert "database 5" in refusal(source, "--databases", 5)
