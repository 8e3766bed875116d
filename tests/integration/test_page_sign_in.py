"""Who gets key names over HTTP."""

import contextlib
import http.client
import socket
from urllib.parse import quote

import pytest

from certificates import Authority
from nodes import LOOPBACK, free_port, frozen, run_lapsed, wait_until
from resp import TIMEOUT_S

SECRET = b"secret:\x00\xff\r\n% key"
PASSWORD = "pass: wörd%"


def add_user(node, name, *rules):
    assert node.call("ACL", "SETUSER", name, "on", f">{PASSWORD}", *rules) == "OK"


def signed(user, password=PASSWORD, key=SECRET):
    return {"Authorization": f"Lapse {quote(user)}:{quote(password)}", "Lapse-Key": quote(key)}


def fetch(connection, path, headers):
    with contextlib.closing(connection):
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        assert response.headers["Cache-Control"] == "no-store"
        assert not {"set-cookie", "access-control-allow-origin"} & {name.lower() for name in response.headers}
        return response.status, response.read()


def ask(node, headers, path="/keys/why"):
    return fetch(http.client.HTTPConnection(LOOPBACK, node.http_port, timeout=TIMEOUT_S), path, headers)


@pytest.fixture
def primary(start):
    node = start(http_port=free_port())
    add_user(node, "operator", "~*", "+lapse")
    node.call("SET", SECRET, "value")
    node.call("UNLINK", SECRET)
    return node


def test_sign_in_needs_the_password_of_a_user_who_has_one(primary):
    status, body = ask(primary, signed("operator"))
    assert (status, b"deleted" in body) == (200, True)
    for headers, error in [
        ({}, b"-NOAUTH"),
        ({"Authorization": "Basic b3A6eA=="}, b"-NOAUTH"),
        ({"Authorization": "Lapse operator"}, b"-NOAUTH"),
        (signed("default", "anything"), b"-NOPASS"),
        (signed("operator", "wrong"), b"-WRONGPASS"),
    ]:
        for path in "/keys", "/keys/why":
            status, body = ask(primary, headers, path)
            assert (status, body.split()[0], body.count(b"\n")) == (401, error, 1)
    [entry] = primary.call("ACL", "LOG")
    assert {b"auth", b"operator"} <= set(entry)
    assert any(f" addr={LOOPBACK}:".encode() in each for each in entry if isinstance(each, bytes))
    primary.call("ACL", "SETUSER", "operator", "off")
    assert ask(primary, signed("operator"))[0] == 401
    assert "secret" not in primary.log()


def test_user_needs_the_command_and_the_key(primary):
    add_user(primary, "reader", "~*", "+@all", "-@admin")
    add_user(primary, "tenant", "~other:*", "+lapse")
    assert ask(primary, signed("reader"), "/keys")[1].count(b"-NOPERM") == 3
    for user in "reader", "tenant":
        assert b"deleted" not in ask(primary, signed(user))[1]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "rebound.invalid"}, 403),
        ({"Host": "127.0.0.1.rebound.invalid"}, 403),
        ({"Host": "localhost.rebound.invalid"}, 403),
        ({"Host": "[::1].rebound.invalid"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),
    ],
)
def test_plain_http_has_to_be_addressed_to_loopback(primary, headers, status):
    assert ask(primary, signed("operator") | headers)[0] == status


@pytest.mark.parametrize(("command", "name"), [("AUTH", ""), ("HELLO", "hi"), ("LAPSE", "hidden"), ("QUIT", "")])
def test_renamed_command_is_refused_before_a_password_is_asked_for(start, command, name):
    node = start("--rename-command", command, name, http_port=free_port())
    add_user(node, "operator", "~*", "+lapse")
    for headers in {}, signed("operator"):
        status, body = ask(node, headers)
        assert (status, b"rename-command" in body) == (403, True)


def test_https_takes_any_host_and_follows_the_tls_options(start, tmp_path):
    authority, port = Authority(tmp_path, "authority"), free_port()
    options = {"tls_ca_cert_file": authority.certificate, **authority.issue("node").options()}
    node = start(tls_port=free_port(), https_port=port, **options)
    add_user(node, "operator", "~*", "+lapse")
    node.call("SET", SECRET, "value")
    node.call("DEL", SECRET)

    def get(path, identity=None):
        context = authority.client_context(identity)
        context.check_hostname = False
        connection = http.client.HTTPSConnection(LOOPBACK, port, timeout=TIMEOUT_S, context=context)
        return fetch(connection, path, signed("operator") | {"Host": "cache.invalid"})

    assert b"deleted" in get("/keys/why", authority.issue("client"))[1]
    with pytest.raises(OSError):
        get("/healthz")
    node.configure(tls_auth_clients="no")
    with contextlib.ExitStack() as idle:
        for _ in range(70):
            idle.enter_context(socket.create_connection((LOOPBACK, port)))
        assert b"lapse_connected_clients" in get("/metrics")[1]


def test_https_needs_a_tls_port():
    result = run_lapsed("--port", free_port(), "--https-port", free_port())
    assert "https-port needs tls-port" in result.stdout + result.stderr


def test_replica_names_its_primary_or_forwards(primary, start_replica):
    replica = start_replica(primary, http_port=free_port())
    add_user(replica, "operator", "~*", "+lapse")
    assert f"{LOOPBACK}:{primary.port}".encode() in ask(replica, signed("operator"))[1]
    replica.configure(replica_writes="forward")
    wait_until(lambda: b"deleted" in ask(replica, signed("operator"))[1], "the primary's answer")

    with frozen(primary), contextlib.closing(http.client.HTTPConnection(LOOPBACK, replica.http_port)) as waiting:
        waiting.request("GET", "/keys", headers=signed("operator"))
        wait_until(lambda: b"user=operator" in replica.call("CLIENT", "LIST"), "the page's client")
        assert replica.fetch("/healthz").status == 200
    wait_until(lambda: b"user=operator" not in replica.call("CLIENT", "LIST"), "the page's client to go")
