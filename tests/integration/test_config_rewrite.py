"""CONFIG REWRITE, against the real daemon. The unit tests have the rules for each line."""

import os
import random
import resource

import pytest

from nodes import LOOPBACK, ROOT, free_port
from resp import pairs

AWKWARD = [b" ", b"  ", b"#", b'"', b"'", b"\\", b"\n", b"\r", b"\t", b"\\x41", b"\xef\xbb\xbf", b"word", b"--"]


def any_text(generator, least_byte=1):
    parts = range(generator.randrange(6))
    return b"".join(generator.choice([*AWKWARD, bytes([generator.randrange(least_byte, 256)])]) for _ in parts)


def one_of(*values):
    return lambda generator: generator.choice(values).encode()


# The spellings of a directive, and a maker of its values. There is one of each kind.
DIRECTIVES = {
    ("hz",): one_of("10", "11", "500"),
    ("maxmemory",): one_of("0", "1gb", "100m", "123456789", "2048MB"),
    ("maxmemory-policy",): one_of("noeviction", "ALLKEYS-LRU", "volatile-ttl"),
    ("replica-serve-stale-data", "slave-serve-stale-data"): one_of("yes", "no"),
    ("notify-keyspace-events",): one_of("", "KEA", "Ex$"),
    ("masterauth", "primaryauth"): lambda generator: any_text(generator, least_byte=0),
    ("hash-max-listpack-entries", "hash-max-ziplist-entries"): one_of("512", "-1"),
    ("proc-title-template",): any_text,
    ("ignore-warnings",): any_text,
    ("client-output-buffer-limit",): one_of("normal 0 0 0", "pubsub 1mb 0 0", "pubsub 2mb 0 0", "replica 1gb 1mb 5"),
}


def any_directive(generator):
    spellings = generator.choice(list(DIRECTIVES))
    return generator.choice(spellings), DIRECTIVES[spellings](generator)


def any_file(generator, *lines):
    lines = [*lines, "", *(f"# note {generator.random()}" for _ in range(3))]
    for name, value in (any_directive(generator) for _ in range(generator.randrange(12))):
        escaped = "".join(f"\\x{byte:02x}" for byte in value)
        lines.append(generator.choice([name, name.upper(), f"\t{name}"]) + f' "{escaped}"')
    generator.shuffle(lines)
    return generator.choice(["\n", "\r\n"]).join(lines).encode()


def comments_and_includes(path):
    return [line for line in path.read_bytes().splitlines() if line.startswith((b"# note", b"include"))]


def all_options(node):
    return pairs(node.call("CONFIG", "GET", "*"))


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "lapse.conf"
    path.write_text("# Mine\nhz 20\n")
    return path


@pytest.mark.parametrize("seed", range(8))
def test_a_rewritten_file_loads_to_the_running_values(start, file, tmp_path, seed):
    generator = random.Random(seed)
    (tmp_path / "inner.inc").write_bytes(any_file(generator))
    (tmp_path / "outer.inc").write_bytes(any_file(generator, f"include {tmp_path}/inner.inc"))
    file.write_bytes(any_file(generator, f"include {tmp_path}/out*.inc"))
    kept = comments_and_includes(file)
    node = start(file, timeout=600)
    node.command = node.command[:2]  # From now on the file alone has to do.
    for _ in range(6):
        for _ in range(generator.randrange(8)):
            assert node.call("CONFIG", "SET", *any_directive(generator)) == "OK"
        node.call("REPLICAOF", *generator.choice([("NO", "ONE"), (LOOPBACK, free_port())]))
        running = all_options(node)
        assert node.call("CONFIG", "REWRITE") == "OK"
        written = file.read_bytes()
        node.restart()
        assert all_options(node) == running
        assert node.call("CONFIG", "REWRITE") == "OK"
        assert file.read_bytes() == written
    assert comments_and_includes(file) == kept


def test_a_password_of_every_byte_survives(start, file):
    node = start(file)
    node.password = bytes(range(256))
    node.configure(requirepass=node.password)
    assert node.call("CONFIG", "REWRITE") == "OK"
    node.restart()
    assert node.call("PING") == "PONG"


def test_a_file_that_redis_rewrote_starts_lapse(start, file):
    redis = start(file, binary=[ROOT / ".cache/redis-server"], requirepass="old", save="")
    assert redis.call("CONFIG", "REWRITE") == "OK"
    redis.stop()
    assert "\nuser default on " in file.read_text()

    node = start(file, password="old")
    node.password = "new"
    node.configure(requirepass="new")
    assert node.call("CONFIG", "REWRITE") == "OK"
    node.restart()
    assert node.call("PING") == "PONG"


def test_the_role_is_recorded(start, primary, file):
    node = start(file)
    node.call("REPLICAOF", *primary.address)
    assert node.pipeline([["MULTI"], ["CONFIG", "REWRITE"], ["EXEC"]])[-1] == ["OK"]  # as Sentinel sends it
    node.restart()
    node.wait_until_synced()
    node.call("REPLICAOF", "NO", "ONE")
    assert node.call("CONFIG", "REWRITE") == "OK"
    assert "replicaof" not in file.read_text()


def test_a_promotion_overrides_an_included_replicaof(start, primary, file, tmp_path):
    (tmp_path / "role.inc").write_text(f"slaveof {LOOPBACK} {primary.port}\n")
    file.write_text(f"include {tmp_path}/role.inc\n")
    node = start(file)
    node.call("REPLICAOF", "NO", "ONE")
    assert node.call("CONFIG", "REWRITE") == "OK"
    assert "replicaof no one\n" in file.read_text()
    node.restart()
    assert node.info()["role"] == "master"


def test_the_link_the_mode_and_the_owner_stay_and_a_reader_sees_the_whole_old_file(start, file, tmp_path):
    link = tmp_path / "link.conf"
    link.symlink_to(file.name)
    file.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(file, 1234, 5678)
    before = file.stat()
    node = start(link, hz=30)
    with file.open() as reader:
        assert node.call("CONFIG", "REWRITE") == "OK"
        assert reader.read() == "# Mine\nhz 20\n"
    after = file.stat()
    assert link.is_symlink() and file.read_text().startswith("# Mine\nhz 30\n")
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert sorted(tmp_path.iterdir()) == [file, link]


def test_a_failed_write_leaves_the_old_file_and_says_why(start, file, tmp_path):
    node = start(file, masterauth="x" * 10000)
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (5000, 5000))
    reply = node.call("CONFIG", "REWRITE")
    assert reply == f"ERR Rewriting config file: cannot write the new '{file}': File too large"
    assert file.read_text() == "# Mine\nhz 20\n"
    assert list(tmp_path.iterdir()) == [file]


def test_without_a_file_there_is_nothing_to_rewrite(primary):
    assert primary.call("CONFIG", "REWRITE") == "ERR The server is running without a config file"


def test_output_limits_are_rewritten_with_a_line_for_each_class(start, file):
    file.write_text("client-output-buffer-limit pubsub 1kb 0 0\nclient-output-buffer-limit replica 2kb 1kb 5\n")
    node = start(file)
    node.configure(client_output_buffer_limit="pubsub 3kb 0 0")
    assert node.call("CONFIG", "REWRITE") == "OK"
    classes = ["normal 0 0 0", "slave 2048 1024 5", "pubsub 3072 0 0"]
    assert file.read_text().splitlines()[:3] == [f"client-output-buffer-limit {each}" for each in classes]
    node.restart()
    assert node.config("client-output-buffer-limit") == " ".join(classes)
