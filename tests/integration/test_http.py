"""The HTTP port: its routes, and its limits."""

import contextlib
import select
import socket
import time
from pathlib import Path

import pytest

from data import fill, names
from nodes import LOOPBACK, free_port, frozen, run_lapsed, wait_until
from resp import TIMEOUT_S, error_code

CONNECTION_LIMIT, LIFETIME_S = 64, 10
SCRAPE = b"GET /metrics HTTP/1.1\r\nHost: lapse\r\n\r\n"


@pytest.fixture
def primary(start):
    return start(http_port=free_port())


def dial(node, host=LOOPBACK):
    return socket.create_connection((host, node.http_port), TIMEOUT_S)


def exchange(node, request):
    """All that the node sends before it closes the connection."""
    received = b""
    with dial(node) as connection, contextlib.suppress(ConnectionError):
        connection.sendall(request)
        while more := connection.recv(1 << 20):
            received += more
    return received


def readiness(node):
    response = node.fetch("/readyz")
    return response.status, response.text.strip()


def descriptor_count(node):
    return len(list(Path(f"/proc/{node.process.pid}/fd").iterdir()))


def test_only_reading_known_paths_is_allowed(primary):
    for method, path, status in [
        ("GET", "/healthz", 200),
        ("GET", "/metrics?ignored=1", 200),
        ("HEAD", "/metrics", 200),
        ("GET", "/metrics/", 404),
        ("GET", "/../etc/passwd", 404),
        ("POST", "/metrics", 405),
        ("DELETE", "/other", 405),
    ]:
        response = primary.fetch(path, method)
        assert (response.status, bool(response.text)) == (status, method != "HEAD")
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert response.headers["Cache-Control"] == "no-store"
    assert primary.fetch("/metrics").headers["Content-Type"].startswith("text/plain; version=0.0.4")


def test_port_is_off_then_on_loopback_and_follows_config_set(start):
    node = start()
    assert node.config("http-port") == "0"
    node.http_port = free_port()
    node.configure(http_port=node.http_port)
    assert readiness(node) == (200, "ready")
    with pytest.raises(ConnectionRefusedError):
        dial(node, "127.0.0.2")
    node.configure(http_bind="127.0.0.1 127.0.0.2")
    dial(node, "127.0.0.2").close()

    assert "address already in use" in node.call("CONFIG", "SET", "http-port", node.port)
    assert readiness(node) == (200, "ready")
    node.configure(http_port=0)
    with pytest.raises(ConnectionRefusedError):
        dial(node)


def test_port_in_use_stops_the_start(primary, tmp_path):
    result = run_lapsed("--port", free_port(), "--bind", LOOPBACK, "--http-port", primary.http_port, cwd=tmp_path)
    assert result.returncode == 1 and f"port {primary.http_port}: address already in use" in result.stderr


def test_not_ready_while_its_file_loads(primary):
    fill(primary, names("key", 200_000))
    assert primary.call("SAVE") == "OK"

    def first_answer():
        with contextlib.suppress(ConnectionRefusedError):
            return readiness(primary)

    def is_caught_loading():
        primary.stop()
        primary.launch()
        return wait_until(first_answer) == (503, "loading")

    wait_until(is_caught_loading, "an answer during the load")
    wait_until(lambda: readiness(primary) == (200, "ready"))
    assert primary.metrics()['lapse_keys{db="0"}'] == 200_000


def test_not_ready_but_alive_before_the_first_sync(start):
    replica = start(replicaof=(LOOPBACK, free_port()), http_port=free_port())
    assert readiness(replica) == (503, "loading")
    assert replica.fetch("/healthz").status == 200 and replica.metrics()["lapse_loading"] == 1


def test_not_ready_but_alive_in_a_slow_script(primary):
    primary.configure(busy_reply_threshold=1)
    primary.connect().send("EVAL", "redis.call('SET', 'key', 1) while true do end", 0)
    wait_until(lambda: error_code(primary.call("GET", "key")) == "BUSY", "BUSY")
    assert readiness(primary) == (503, "busy in a script")
    assert primary.fetch("/healthz").status == 200 and primary.metrics()["lapse_is_primary"] == 1
    assert primary.call("SCRIPT", "KILL") == "OK"
    wait_until(lambda: readiness(primary) == (200, "ready"))


def test_replica_with_a_broken_link_is_ready_as_long_as_it_serves(start_replica, link):
    replica = start_replica(link, http_port=free_port())
    link.cut()
    wait_until(lambda: replica.metrics()["lapse_primary_link_up"] == 0)
    assert readiness(replica) == (200, "ready")
    replica.configure(replica_serve_stale_data="no")
    assert readiness(replica) == (503, "the link to the primary is down")
    link.heal()
    wait_until(lambda: readiness(replica) == (200, "ready"))


def test_not_ready_past_the_staleness_bound(start_replica, primary):
    replica = start_replica(primary, http_port=free_port(), replica_max_staleness_ms=500)
    with frozen(primary):
        wait_until(lambda: readiness(replica) == (503, "staler than replica-max-staleness-ms"))
        assert replica.metrics()["lapse_staleness_seconds"] >= 0.5
    wait_until(lambda: readiness(replica) == (200, "ready"))


def test_a_connection_carries_one_request_of_bounded_size(primary):
    def with_cookie(length):
        return SCRAPE[:-2] + b"Cookie: " + b"x" * length + b"\r\n\r\n"

    assert exchange(primary, SCRAPE * 100).count(b"HTTP/1.1 200") == 1
    assert exchange(primary, with_cookie(12_000)).startswith(b"HTTP/1.1 200")
    assert exchange(primary, with_cookie(33_000)).startswith(b"HTTP/1.1 431")
    assert exchange(primary, b"GET /" + b"x" * 33_000).startswith(b"HTTP/1.1 414")
    endless = b"POST /metrics HTTP/1.1\r\nHost: lapse\r\nContent-Length: 99999999999\r\n\r\n"
    assert exchange(primary, endless).startswith(b"HTTP/1.1 405")
    assert b"200 OK" not in exchange(primary, b"SET key value\r\n\r\n")
    assert primary.call("DBSIZE") == 0


def test_a_trickling_request_is_cut_off(primary):
    started = time.monotonic()
    with dial(primary) as slow:
        slow.sendall(SCRAPE[:-2] + b"Cookie: ")
        while not select.select([slow], [], [], 0.2)[0]:
            assert time.monotonic() - started < LIFETIME_S + TIMEOUT_S
            slow.sendall(b"x")
            assert primary.call("PING") == "PONG"
    assert time.monotonic() - started >= LIFETIME_S


def test_idle_connections_are_bounded_and_lock_nobody_out(primary, cleanup):
    primary.fetch("/healthz")
    before = descriptor_count(primary)
    idle = [cleanup.enter_context(dial(primary)) for _ in range(3 * CONNECTION_LIMIT)]
    assert primary.call("PING") == "PONG"
    assert primary.fetch("/healthz").status == 200
    assert descriptor_count(primary) <= before + CONNECTION_LIMIT + 1
    assert idle[0].recv(1) == b""
    assert not select.select([idle[-1]], [], [], 0)[0]
    for connection in idle:
        connection.close()
    wait_until(lambda: descriptor_count(primary) <= before, "the connections to close")


def test_every_scrape_of_a_flood_is_answered(primary, cleanup):
    """The `scrapes` benchmark measures how much of the thread they take."""
    with frozen(primary):
        scrapes = [cleanup.enter_context(dial(primary)) for _ in range(300)]
        for scrape in scrapes:
            scrape.sendall(SCRAPE)
    assert primary.call("PING") == "PONG"
    for scrape in scrapes:
        assert b"lapse_is_primary 1" in scrape.makefile("rb").read()
