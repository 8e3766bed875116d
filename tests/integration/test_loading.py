"""Starting from files. Those in tests/samples/ were written by a release, and are never replaced: add new ones."""

import ctypes
import gzip
import shutil
import struct
import time

import pytest

from nodes import LOOPBACK, ORACLE, ROOT, free_port, run_lapsed, wait_until
from resp import pairs

SNAPSHOT, LOG = "dump.rdb.lapse", "appendonly.aof.lapse"
SAMPLES = ROOT / "tests/samples/version-1"
SAMPLES_WRITTEN_S, LEVEL_2_WRITTEN_S = 1798750426, 1798872892
YEAR_2200_MS = 7258118400000
RECORD_SELECT, RECORD_FLUSH, RECORD_DICTIONARY_PUT, RECORD_PUT_COMPRESSED = 0, 6, 42, 44


@pytest.fixture
def start_in(start):
    def start_loaded(directory, **options):
        node = start(dir=directory, **{"save": ""} | options)
        wait_until(lambda: not node.info("persistence")["loading"], "the node to load")
        return node

    return start_loaded


def refusal(directory, *flags):
    """The message of a start that fails, and changes no file."""
    before = {path: path.read_bytes() for path in directory.iterdir() if path.is_file()}
    result = run_lapsed("--port", free_port(), "--bind", LOOPBACK, "--dir", directory, "--appendonly", "yes", *flags)
    assert result.returncode == 1
    assert {path: path.read_bytes() for path in before} == before
    assert all(path in before or path.is_dir() or path.suffix == ".lock" for path in directory.iterdir())
    return result.stderr


@pytest.mark.parametrize("name", [SNAPSHOT, LOG])
def test_files_of_version_1_open_whole(start_in, tmp_path, name):
    shutil.copy(SAMPLES / name, tmp_path)
    node = start_in(tmp_path)
    assert node.call("MGET", "text", "number", b"\0\xff", "dead") == [b"hello\0\0\0world", b"42", b"", None]
    clock_behind_ms = 1000 * max(0, SAMPLES_WRITTEN_S - time.time())
    for key in ["text", "list"]:
        assert node.call("PEXPIRETIME", key) == pytest.approx(YEAR_2200_MS - clock_behind_ms, abs=60_000)
    assert node.call("LRANGE", "list", 0, -1) == [b"a", b"between", b"b"]
    assert sorted(node.call("SMEMBERS", "set")) == [b"x", b"y"]
    assert node.call("HGETALL", "hash") == [b"field", b"value"]
    assert node.call("ZRANGE", "scores", 0, -1, "WITHSCORES") == [b"low", b"-inf", b"mid", b"1.5"]
    assert node.call("PFCOUNT", "sketch") == 3
    assert node.call("EVALSHA", "e0e1f9fabfc9d4800c877a703b823ac0578ff8db", 0) == 1
    assert node.call("DBSIZE") == 8
    assert node.pipeline([("SELECT", 15), ("KEYS", "*"), ("SELECT", 2), ("GET", "moved")])[1::2] == [[b"far"], b"here"]


@pytest.mark.parametrize("name", [SNAPSHOT, LOG])
def test_files_with_streams_field_deadlines_and_functions_open_whole(start_in, tmp_path, name):
    shutil.copy(ROOT / "tests/samples/version-1-level-2" / name, tmp_path)
    node = start_in(tmp_path)
    assert node.call("DBSIZE") == 4
    assert node.call("HMGET", "hash", "lasting", "later", "persisted", "set", "dead") == [b"1", b"2", b"3", b"4", None]
    far = pytest.approx(YEAR_2200_MS - 1000 * max(0, LEVEL_2_WRITTEN_S - time.time()), abs=60_000)
    assert node.call("HPEXPIRETIME", "hash", "FIELDS", 4, "lasting", "later", "persisted", "set") == [-1, far, -1, far]
    for key in ["stream", "copy"]:
        entries = [(entry_id, b" ".join(fields)) for entry_id, fields in node.call("XRANGE", key, "-", "+")]
        assert entries == [(b"3-1", b"a 3"), (b"5-1", b"b x c y"), (b"6-1", b"a 6"), (b"7-1", b"a 7")]
        counters = pairs(node.call("XINFO", "STREAM", key))
        assert [counters[each] for each in [b"last-generated-id", b"entries-added", b"groups"]] == [b"9-9", 7, 1]
        pending = [(each[0], each[1], each[3]) for each in node.call("XPENDING", key, "workers", "-", "+", 10)]
        assert pending == [(b"5-1", b"first", 1), (b"6-1", b"second", 2)]
        assert node.call("XREADGROUP", "GROUP", "workers", "third", "STREAMS", key, ">")[0][1][0][0] == b"7-1"
    assert node.call("XPENDING", "empty", "idle")[0] == 0
    assert [pairs(library)[b"library_name"] for library in node.call("FUNCTION", "LIST")] == [b"mine"]
    assert node.call("FCALL_RO", "echo", 0, "hello") == b"hello"


def test_a_log_with_copies_and_short_names_opens_whole(start_in, tmp_path):
    """It is kept compressed, since names are shortened only after a megabyte of records."""
    (tmp_path / LOG).write_bytes(gzip.decompress((ROOT / f"tests/samples/version-1-level-3/{LOG}.gz").read_bytes()))
    node = start_in(tmp_path)
    group, consumer = b"g" * 200, b"c" * 200
    assert node.info()["data_feature_level"] == 3
    for key, pending in [("stream", [b"3-1"]), ("stream:copy", [b"2-1", b"3-1"])]:
        assert [each[:2] for each in node.call("XPENDING", key, group, "-", "+", 9)] == [[i, consumer] for i in pending]
        assert node.call("XLEN", key) == 3
    elements = [b"element %d" % number for number in range(2000)]
    assert node.call("LRANGE", "list", 0, -1) == elements[1:]
    assert node.pipeline([("SELECT", 1), ("LRANGE", "list:copy", 0, -1)])[1] == elements


@pytest.mark.parametrize("name", [SNAPSHOT, LOG])
def test_files_with_compressed_values_open_whole(start_in, tmp_path, name):
    """The log goes on to edit, copy and add values, and then to make all plain and drop the dictionary."""
    shutil.copy(ROOT / "tests/samples/version-1-compressed" / name, tmp_path)
    node = start_in(tmp_path)
    form = b'{"order":%d,"status":"awaiting shipment","payment_method":"bank transfer","customer":%d,"notes":[]}'
    small, expiring, edited, later = (form % (number, number * number) for number in range(1, 5))
    expected = [small, expiring, edited + b"+", later] if name == LOG else [small, expiring, edited, None]
    assert node.call("MGET", "small", "expiring", "edited", "later") == expected
    assert abs(node.call("PEXPIRETIME", "expiring") - YEAR_2200_MS) < 1000
    assert node.pipeline([("SELECT", 1), ("GET", "copy")])[1] == (small if name == LOG else None)
    assert (node.info()["decompressions"] > 0) == (name == SNAPSHOT)


@pytest.mark.parametrize("writer", ["lru-exact", "density"])
def test_snapshots_that_tell_of_use_open_as_if_just_written(start_in, tmp_path, writer):
    shutil.copy(ROOT / f"tests/samples/version-1-usage/{writer}.lapse", tmp_path / SNAPSHOT)
    node = start_in(tmp_path, lfu_decay_time=0)
    assert 1000 <= node.call("OBJECT", "IDLETIME", "idle") < 1060
    node.configure(maxmemory_policy="allkeys-lfu")
    assert [node.call("OBJECT", "FREQ", key) for key in ["hot", "cold:0"]] == [8, 5]
    assert node.call("HGET", "hot", "field") == b"value" and node.call("DBSIZE") == 5


def test_check_summarises_a_file_and_refuses_a_damaged_one(tmp_path):
    result = run_lapsed("--check", SAMPLES / SNAPSHOT)
    assert result.returncode == 0
    assert (
        "version 1" in result.stdout and "database 15 when it began: 1" in result.stdout and "torn" not in result.stdout
    )

    (tmp_path / LOG).write_bytes((SAMPLES / LOG).read_bytes() + bytes(7))
    assert "the last 7 bytes are an unfinished write" in run_lapsed("--check", tmp_path / LOG).stdout
    (tmp_path / SNAPSHOT).write_bytes((SAMPLES / SNAPSHOT).read_bytes()[:100])
    for path, problem in [(tmp_path / SNAPSHOT, "before its snapshot is whole"), (tmp_path, "not a regular file")]:
        result = run_lapsed("--check", path)
        assert result.returncode == 1 and problem in result.stderr


def test_torn_end_of_the_log_is_cut_off_and_the_log_goes_on(start_in, tmp_path):
    whole = (SAMPLES / LOG).read_bytes()
    (tmp_path / LOG).write_bytes(whole + b"\x40\0\0" + bytes(5000))
    node = start_in(tmp_path, appendonly="yes")
    assert f"5003 bytes from offset {len(whole)} are cut off" in node.log()
    node.call("INCR", "number")
    node.stop()
    assert (tmp_path / LOG).read_bytes().startswith(whole)
    assert start_in(tmp_path).call("GET", "number") == b"43"


@pytest.mark.parametrize("name", [SNAPSHOT, LOG])
def test_damage_in_either_file_stops_the_start(tmp_path, name):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    damaged = bytearray((SAMPLES / name).read_bytes())
    damaged[40] ^= 1
    (tmp_path / name).write_bytes(damaged)
    assert f"{tmp_path / name}, at offset 20: a block fails its checksum. Restore" in refusal(tmp_path)


def checksum(data, seed=0):
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    xxh3.restype = ctypes.c_uint64
    return xxh3(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(seed))


@pytest.mark.parametrize("name", [SNAPSHOT, f"{SNAPSHOT}.state"])
def test_newer_version_stops_the_start(tmp_path, name):
    header = b"\x89LAPSE\r\n" + struct.pack("<I", 2)
    (tmp_path / name).write_bytes(header + struct.pack("<Q", checksum(header)))
    assert "A newer Lapse wrote it" in refusal(tmp_path)


def log_with_record(kind, more_fields=b""):
    """With a record that has no arguments. The fields are the kinds, the events and the numbers."""
    return log_with_batch(bytes([0x0A, 2, RECORD_SELECT, kind, 0x12, 2, 0, 0, 0x22, 1, 0]) + more_fields)


def log_with_batch(batch):
    """The sample log and one more block, laid out as in docs/persistence.md."""
    log = (SAMPLES / LOG).read_bytes()
    [seed] = struct.unpack("<Q", log[-9:-1])
    frame = struct.pack("<IBB", 2 + len(batch), 0x0A, len(batch)) + batch
    length = struct.pack("<I", len(frame))
    head = length + struct.pack("<I", checksum(length, seed) % 2**32)
    return log + head + frame + struct.pack("<Q", checksum(frame, seed)) + b"\n"


def test_log_with_one_more_record_of_a_known_kind_loads(start_in, tmp_path):
    (tmp_path / LOG).write_bytes(log_with_record(RECORD_FLUSH))
    assert start_in(tmp_path).call("DBSIZE") == 0


@pytest.mark.parametrize("ending", [b"", b"\x40\0\0"], ids=["whole", "torn"])
@pytest.mark.parametrize("record", [(127,), (RECORD_FLUSH, b"\x78\x7f")], ids=["kind", "data_level"])
def test_log_with_a_newer_record_is_called_newer_and_left_untouched(tmp_path, record, ending):
    (tmp_path / LOG).write_bytes(log_with_record(*record) + ending)
    checked = run_lapsed("--check", tmp_path / LOG)
    assert checked.returncode == 1
    for message in [refusal(tmp_path), checked.stderr]:
        assert "newer" in message and "truncate" not in message and "damage" not in message


def test_a_value_that_does_not_decompress_gives_errors_that_name_its_key(start, start_in, tmp_path):
    strings = [b"a dictionary", b"broken", b"\x63\0\0not zstd"]  # it claims 100 bytes, and the dictionary 0
    kinds = [RECORD_SELECT, RECORD_DICTIONARY_PUT, RECORD_PUT_COMPRESSED]
    fields = [bytes(kinds), bytes(3), bytes(map(len, strings)), bytes(4), b"".join(strings)]
    batch = b"".join(bytes([number << 3 | 2, len(field)]) + field for number, field in enumerate(fields, 1))
    (tmp_path / LOG).write_bytes(log_with_batch(batch))
    problem = "the value of key 'broken' is damaged"

    (tmp_path / "export.rdb").write_text("an earlier export")
    exported = run_lapsed("--export-rdb", "export.rdb", cwd=tmp_path)
    assert exported.returncode == 1 and problem in exported.stderr
    assert (tmp_path / "export.rdb").read_text() == "an earlier export"

    node, target = start_in(tmp_path), start()
    node.call("RPUSH", "names", "broken")
    for line in [
        *["GET broken", "APPEND broken x", "SETBIT broken 1 1", "SET broken x IFEQ y", "LCS broken broken"],
        *["DUMP broken", "SORT names BY * ALPHA", "SORT names BY nosort GET * STORE result"],
        "MIGRATE {} {} broken 0 10000".format(*target.address),
    ]:
        assert problem in node.call(*line.split()), line
    assert problem in node.call("MGET", "absent", "broken")[1]
    assert node.call("EXISTS", "result") == target.call("DBSIZE") == 0
    assert node.pipeline([("STRLEN", "broken"), ("SET", "broken", 1), ("GET", "broken")]) == [100, "OK", b"1"]


def test_one_command_may_decompress_more_than_the_allowance_holds(start):
    node = start(value_compression="yes", buffer_allowance="8mb")
    value = b"".join(b"line %d of a value that shrinks well;" % number for number in range(100))
    writes = [("SET", number, value) for number in range(500)]
    wait_until(lambda: node.pipeline(writes) and node.info()["compressed_values"] == 500, "a dictionary")
    node.call("RPUSH", "names", *[0] * 1500)
    assert node.call("BITOP", "OR", "result", *[0] * 3000) == len(value)
    assert node.call("SORT", "names", "BY", "nosort", "GET", "*", "STORE", "result") == 1500


def test_too_few_databases_stop_the_start(tmp_path):
    shutil.copy(SAMPLES / SNAPSHOT, tmp_path)
    assert "Set 'databases' as high as it was" in refusal(tmp_path, "--databases", 4)


def test_two_nodes_cannot_use_the_same_file(start_in, tmp_path):
    shutil.copy(SAMPLES / SNAPSHOT, tmp_path)
    start_in(tmp_path)
    assert f"another node uses {tmp_path / SNAPSHOT}" in refusal(tmp_path)


def test_a_node_that_cannot_save_says_so_at_the_start(start_in, tmp_path):
    lock = tmp_path / f"{SNAPSHOT}.lock"
    lock.mkdir()
    node = start_in(tmp_path, save="3600 1")
    lock.rmdir()
    assert f"No snapshot can be written: cannot lock {lock}" in node.log()


def test_nodes_without_persistence_create_no_file(start_in, tmp_path):
    for node in [start_in(tmp_path), start_in(tmp_path)]:
        node.stop()
    assert not list(tmp_path.iterdir())


def test_rdb_file_is_imported_until_lapse_has_a_file_of_its_own(start, start_in, tmp_path):
    redis = start(binary=[ORACLE], save="", dir=tmp_path)
    redis.pipeline([("SET", "old", "yes", "PXAT", YEAR_2200_MS), ("SAVE",)])
    redis.stop()
    rdb = (tmp_path / "dump.rdb").read_bytes()

    node = start_in(tmp_path, save="3600 1")
    assert node.call("PEXPIRETIME", "old") == YEAR_2200_MS
    node.call("RENAME", "old", "new")
    node.stop()
    assert start_in(tmp_path).call("KEYS", "*") == [b"new"]
    assert (tmp_path / "dump.rdb").read_bytes() == rdb


def test_damaged_rdb_file_stops_the_start(tmp_path):
    (tmp_path / "dump.rdb").write_bytes(b"REDIS0011\0\3ke")
    assert str(tmp_path / "dump.rdb") in refusal(tmp_path)


def test_replica_restarted_from_its_log_resumes(primary, start_replica):
    replica = start_replica(primary, appendonly="yes", save="")
    wait_until((replica.directory / LOG).exists, "the replica's log")
    primary.call("SET", "before", 1)
    replica.catch_up(primary)
    replica.stop()
    primary.call("SET", "meanwhile", 2)
    replica.launch()
    replica.wait_until_listening()
    replica.catch_up(primary)
    assert replica.call("MGET", "before", "meanwhile") == [b"1", b"2"]
    assert (primary.info()["sync_full"], primary.info()["sync_partial_ok"]) == (1, 1)
