"""Newer versions of the libraries, which a system can bring without Lapse being built again."""

import random
import socket
from pathlib import Path

import pytest

from certificates import Authority
from nodes import LAPSED, LOOPBACK, ROOT, free_port, frozen, wait_until
from resp import TIMEOUT_S

JEMALLOC = ROOT / ".cache/redis-8/lib/libjemalloc.so.2"  # 5.3.1 or later
LIBUV = ROOT / ".cache/libuv/lib/libuv.so.1"  # 1.45 or later


@pytest.fixture
def start_with(start, tmp_path):
    def start_node(library, **options):
        if not library.exists():
            pytest.skip(f"tests/run installs {library} only with micromamba")
        (tmp_path / library.name).symlink_to(library)
        node = start(binary=["env", f"LD_LIBRARY_PATH={tmp_path}", LAPSED], **options)
        if str(library.resolve()) not in Path(f"/proc/{node.process.pid}/maps").read_text():
            pytest.skip(f"this build does not use {library.name}")
        return node

    return start_node


def test_strings_grow_intact_and_are_counted_with_a_newer_jemalloc(start_with):
    node, chance, wanted = start_with(JEMALLOC), random.Random(1), {}
    before = node.info()
    for step in range(1500):
        key, piece = chance.randrange(30), bytes([65 + step % 26]) * chance.randrange(1000, 30_000)
        wanted[key] = wanted.get(key, b"") + piece
        assert node.call("APPEND", key, piece) == len(wanted[key])
    node.call("MEMORY", "PURGE")
    after = node.info()
    assert [key for key, value in wanted.items() if node.call("GET", key) != value] == []
    counted, allocated = (after[name] - before[name] for name in ["used_memory", "allocator_allocated"])
    assert allocated == pytest.approx(counted, rel=0.02)
    assert "jemalloc" not in node.log()


def test_defragmentation_frees_pages_with_a_newer_jemalloc(start_with):
    node = start_with(JEMALLOC, activedefrag="no", active_defrag_ignore_bytes="1mb")
    node.pipeline([("SET", key, f"{key:0600}") for key in range(40_000)])
    node.call("DEL", *(key for key in range(40_000) if key % 10))
    before = node.info()["allocator_active"]
    node.configure(activedefrag="yes")
    wait_until(lambda: node.info()["allocator_active"] < before / 2, "the pages to be emptied")
    assert node.call("MGET", *range(0, 40_000, 10)) == [b"%0600d" % key for key in range(0, 40_000, 10)]


def is_stopped(node):
    return "State:\tT" in Path(f"/proc/{node.process.pid}/status").read_text()


@pytest.mark.parametrize("library", [None, LIBUV], ids=["system", "newer"])
@pytest.mark.parametrize("listener", ["tcp", "tls", "unix"])
def test_one_turn_accepts_a_whole_burst_of_connections(start, start_with, cleanup, tmp_path, listener, library):
    burst, authority = 100, Authority(tmp_path, "authority")
    addresses = {"tls": (LOOPBACK, free_port()), "unix": str(tmp_path / "socket")}
    options = {"tls_port": addresses["tls"][1], "unixsocket": addresses["unix"], "tls_auth_clients": "no"}
    options |= authority.issue("node").options()
    options["io_threads"] = 1  # another thread could bring the INFO before the poll
    node = start_with(library, **options) if library else start(**options)
    address = addresses.get(listener, node.address)

    # The node finds the burst and the INFO in the same poll.
    with frozen(node):
        wait_until(lambda: is_stopped(node), "the node to stop")
        for _ in range(burst):
            last = cleanup.enter_context(socket.socket(socket.AF_UNIX if listener == "unix" else socket.AF_INET))
            last.settimeout(TIMEOUT_S)
            last.connect(address)
        node.control.send("INFO", "clients")
    assert b"connected_clients:%d\r\n" % (burst + 1) in node.control.read()

    if listener == "tls":
        last = cleanup.enter_context(authority.client_context().wrap_socket(last, server_hostname=LOOPBACK))
    last.sendall(b"PING\r\n")
    assert last.recv(100) == b"+PONG\r\n"
