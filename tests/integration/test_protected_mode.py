"""Protected mode. The node and its visitor run in a network namespace, so that nothing listens on a real interface."""

import concurrent.futures
import contextlib
import ctypes
import http.client
import os
import subprocess

import pytest

from nodes import LOOPBACK, free_port
from resp import TIMEOUT_S, Connection

OUTSIDE = "192.0.2.1"
CLONE_NEWNET = 0x40000000


@pytest.fixture
def isolated():
    """isolated(function) calls it in a thread that has a network of its own, as do the processes that it starts."""

    def enter():
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
            pytest.skip(f"making a network namespace needs root: {os.strerror(ctypes.get_errno())}")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        subprocess.run(["ip", "address", "add", f"{OUTSIDE}/32", "dev", "lo"], check=True)

    with concurrent.futures.ThreadPoolExecutor(max_workers=1) as thread:
        thread.submit(enter).result()
        yield lambda function, *arguments, **options: thread.submit(function, *arguments, **options).result()


def test_by_default_only_loopback_is_served(isolated, start):
    node = isolated(start, bind=None)
    with isolated(Connection, (OUTSIDE, node.port)) as visitor:
        visitor.send("SET", "key", "value")
        assert visitor.read_until_closed().startswith(b"-DENIED ")
    assert node.address[0] == LOOPBACK and node.call("DBSIZE") == 0


def test_password_opens_the_node_to_other_hosts(isolated, start):
    node = isolated(start, bind=None, requirepass="secret")
    with isolated(Connection, (OUTSIDE, node.port)) as visitor:
        assert visitor.call("AUTH", "secret") == "OK"


def test_protected_mode_can_be_turned_off(isolated, start):
    node = isolated(start, bind=None)
    node.configure(protected_mode="no")
    with isolated(Connection, (OUTSIDE, node.port)) as visitor:
        assert visitor.call("PING") == "PONG"


def test_bind_limits_the_addresses(isolated, start):
    node = isolated(start, bind=LOOPBACK, protected_mode="no")
    with pytest.raises(ConnectionRefusedError):
        isolated(Connection, (OUTSIDE, node.port))


@pytest.mark.parametrize(("rule", "code"), [(">secret", "NOAUTH"), ("off", "NOAUTH"), ("nopass", "DENIED")])
def test_protected_mode_follows_the_default_user(isolated, start, rule, code):
    node = isolated(start, bind=None, requirepass="first")
    assert node.call("ACL", "SETUSER", "default", "nopass", rule) == "OK"
    with isolated(Connection, (OUTSIDE, node.port)) as visitor:
        assert visitor.call("PING").code == code


def test_a_replica_that_forwards_does_not_open_a_protected_primary(isolated, start, start_replica):
    primary = isolated(start)
    replica = isolated(start_replica, primary, bind=None, protected_mode="no", replica_writes="forward")
    assert replica.call("SET", "key", 1) == "OK"
    with isolated(Connection, (OUTSIDE, replica.port)) as visitor:
        assert "DENIED" in visitor.call("SET", "key", 2)
        primary.configure(protected_mode="no")
        assert visitor.call("INCR", "key") == 2


def test_page_takes_no_password_in_the_clear_from_other_hosts(isolated, start):
    node = isolated(start, requirepass="secret", http_port=free_port(), http_bind="*")

    def status(host):
        with contextlib.closing(http.client.HTTPConnection(host, node.http_port, timeout=TIMEOUT_S)) as browser:
            browser.request("GET", "/keys", headers={"Host": "localhost", "Authorization": "Lapse default:secret"})
            return browser.getresponse().status

    assert [isolated(status, host) for host in (LOOPBACK, OUTSIDE)] == [200, 403]
