"""TLS for clients and replication links."""

import contextlib
import random
import shutil
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from certificates import Authority, Identity, openssl
from nodes import LOOPBACK, as_flags, free_port, run_lapsed, wait_until
from resp import TIMEOUT_S, Connection, encode

VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    authority = Authority(directory, "authority")
    made = SimpleNamespace(
        directory=directory,
        authority=authority,
        node=authority.issue("node"),
        client=authority.issue("client", "DNS:client.invalid"),
        expired=authority.issue("expired", days=-1),
        name_only=authority.issue("name-only", "DNS:localhost"),
        untrusted=Authority(directory, "stranger").issue("untrusted"),
    )
    made.options = {"tls_ca_cert_file": authority.certificate, **made.node.options()}
    openssl("pkey", "-in", made.node.key, "-aes128", "-passout", "pass:sesame", "-out", directory / "locked.key")
    return made


@pytest.fixture
def start_tls(start, pki):
    """Starts a node that has only a TLS port."""

    def start_node(**options):
        port, context = free_port(), pki.authority.client_context(pki.client)
        context.check_hostname = False
        return start(address=(LOOPBACK, port), tls=context, port=0, tls_port=port, **pki.options | options)

    return start_node


@pytest.fixture
def node(start_tls):
    return start_tls(loglevel="verbose")


def wait_for_log(node, text):
    wait_until(lambda: text in node.log(), f"the log to say {text!r}")


def is_served(node, context):
    try:
        with Connection(node.address, tls=context) as connection:
            return connection.call("PING") == "PONG"
    except (ssl.SSLError, ConnectionError):
        return False


def subject(connection):
    return connection.socket.getpeercert()["subject"][0][0][1]


def s_client(node, pki, *flags, stdin=b"PING\r\nQUIT\r\n"):
    command = ["openssl", "s_client", "-connect", "{}:{}".format(*node.address), "-CAfile", pki.authority.certificate]
    command += ["-cert", pki.client.certificate, "-key", pki.client.key, "-verify_return_error", *flags]
    result = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=TIMEOUT_S)
    return result.stdout.decode(errors="replace")


class Piped:
    """A client that decides itself when its ciphertext is sent, and how it is cut."""

    def __init__(self, node):
        self.socket = socket.create_connection(node.address, TIMEOUT_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        node.opened.append(self.socket)
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = node.tls.wrap_bio(self.incoming, self.outgoing)
        self.drive(self.tls.do_handshake)

    def drive(self, operation):
        while True:
            try:
                return operation()
            except ssl.SSLWantReadError:
                if self.outgoing.pending:
                    self.socket.sendall(self.outgoing.read())
                chunk = self.socket.recv(1 << 16)
                assert chunk, "closed without close_notify"
                self.incoming.write(chunk)

    def read_until_close_notify(self):
        received = b""
        with contextlib.suppress(ssl.SSLZeroReturnError):
            while chunk := self.drive(lambda: self.tls.read(1 << 16)):
                received += chunk
        return received


def test_redis_cli_and_redis_py(node, pki):
    files = {"cacert": pki.authority.certificate, "cert": pki.client.certificate, "key": pki.client.key}
    command = ["redis-cli", "--tls", "-h", LOOPBACK, "-p", str(node.address[1]), *as_flags(files), "SET", "key", "1"]
    assert subprocess.run(command, capture_output=True, timeout=TIMEOUT_S).stdout == b"OK\n"
    client = node.client(ssl=True, ssl_ca_certs=files["cacert"], ssl_certfile=files["cert"], ssl_keyfile=files["key"])
    assert client.get("key") == b"1"
    assert client.info()["tcp_port"] == node.address[1]


def test_only_tls_1_2_and_later(node, pki):
    assert "+PONG" in s_client(node, pki, "-ign_eof", "-tls1_2")
    assert "+PONG" in s_client(node, pki, "-ign_eof", "-tls1_3")
    assert "alert protocol version" in s_client(node, pki, "-tls1_1", "-cipher", "DEFAULT@SECLEVEL=0")
    node.configure(tls_protocols="tlsv1.3")
    assert "alert protocol version" in s_client(node, pki, "-tls1_2")
    node.configure(tls_protocols="TLSv1.1 TLSv1.2")
    assert "alert protocol version" in s_client(node, pki, "-tls1_3")


def test_renegotiation_is_refused(node, pki):
    assert "no renegotiation" in s_client(node, pki, "-tls1_2", stdin=b"R\n")


def test_ciphers_and_whose_order_decides(node, pki):
    weaker, stronger = "TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384"
    node.configure(tls_ciphersuites=f"{weaker}:{stronger}", tls_ciphers="ECDHE-ECDSA-CHACHA20-POLY1305")
    assert "Cipher is ECDHE-ECDSA-CHACHA20-POLY1305" in s_client(node, pki, "-tls1_2")
    assert f"Cipher is {stronger}" in s_client(node, pki, "-ciphersuites", f"{stronger}:{weaker}")
    node.configure(tls_prefer_server_ciphers="yes")
    assert f"Cipher is {weaker}" in s_client(node, pki, "-ciphersuites", f"{stronger}:{weaker}")


def test_dh_parameters_are_used(start_tls, pki, tmp_path):
    rsa, parameters = Identity(tmp_path / "rsa.crt", tmp_path / "rsa.key"), tmp_path / "dh.pem"
    openssl(
        *["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=rsa", "-keyout", rsa.key],
        *["-CA", pki.authority.certificate, "-CAkey", pki.authority.key, "-out", rsa.certificate],
    )
    openssl("genpkey", "-genparam", "-algorithm", "DH", "-pkeyopt", "group:ffdhe3072", "-out", parameters)
    assert start_tls(tls_dh_params_file=parameters, **rsa.options()).call("PING") == "PONG"

    cipher = "DHE-RSA-AES128-GCM-SHA256"
    if cipher not in openssl("ciphers", "ALL").decode().strip().split(":"):
        pytest.skip("the parameters load, but this system's OpenSSL has no DHE cipher to use them with")
    node = start_tls(tls_dh_params_file=parameters, tls_ciphers="DHE", **rsa.options())
    assert "DH, 3072 bits" in s_client(node, pki, "-tls1_2", "-cipher", cipher)


@pytest.mark.parametrize("version", VERSIONS)
def test_sessions_resume_until_a_reload_or_unless_caching_is_off(node, version):
    node.tls.maximum_version = version

    def visit(session=None):
        with node.tls.wrap_socket(socket.create_connection(node.address, TIMEOUT_S), session=session) as client:
            client.sendall(b"PING\r\n")
            assert client.recv(100) == b"+PONG\r\n"
            return client.session, client.session_reused

    session = visit()[0]
    assert visit(session)[1]
    node.configure(tls_session_caching="yes")
    assert not visit(session)[1]
    node.configure(tls_session_caching="no")
    assert not visit(visit()[0])[1]


@pytest.mark.parametrize("version", VERSIONS)
def test_client_certificates(node, pki, version):
    identities = {"good": pki.client, "none": None, "expired": pki.expired, "untrusted": pki.untrusted}
    contexts = {name: pki.authority.client_context(identity) for name, identity in identities.items()}
    for context in contexts.values():
        context.maximum_version = version
    for mode, admitted in [("yes", {"good"}), ("optional", {"good", "none"}), ("no", set(identities))]:
        node.configure(tls_auth_clients=mode)
        assert {name for name, context in contexts.items() if is_served(node, context)} == admitted
    for cause in ["did not return a certificate", "certificate has expired", "unable to get local issuer"]:
        wait_for_log(node, cause)


def test_an_encrypted_key_and_a_directory_of_authorities(start_tls, pki, tmp_path):
    shutil.copy(pki.authority.certificate, tmp_path)
    openssl("rehash", tmp_path)
    key = {"tls_key_file": pki.directory / "locked.key", "tls_key_file_pass": "sesame"}
    node = start_tls(tls_ca_cert_file=None, tls_ca_cert_dir=tmp_path, **key)
    assert subject(node.control) == "node"
    assert not is_served(node, pki.authority.client_context(pki.untrusted))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tls_cert_file": "absent.crt"}, "tls-cert-file absent.crt: No such file"),
        ({"tls_cert_file": "node.key"}, "tls-cert-file node.key: it holds no usable certificate"),
        ({"tls_cert_file": "."}, "tls-cert-file .: it is not a regular file"),
        ({"tls_cert_file": "expired.crt"}, "tls-cert-file expired.crt: the certificate has expired"),
        ({"tls_key_file": ""}, "needs both tls-cert-file and tls-key-file"),
        ({"tls_key_file": "node.crt"}, "tls-key-file node.crt: it holds no private key"),
        ({"tls_key_file": "client.key"}, "tls-key-file client.key: it is not the key of the certificate"),
        ({"tls_key_file": "locked.key"}, "locked.key: it is encrypted"),
        ({"tls_key_file": "locked.key", "tls_key_file_pass": "barley"}, "locked.key: its password is wrong"),
        ({"tls_ca_cert_file": ""}, "tls-auth-clients needs tls-ca-cert-file or tls-ca-cert-dir"),
        ({"tls_ca_cert_file": "", "tls_auth_clients": "no", "tls_replication": "yes"}, "tls-replication needs"),
        ({"tls_ca_cert_file": "node.key"}, "tls-ca-cert-file node.key: it holds no usable certificate"),
        ({"tls_ca_cert_dir": "node.crt"}, "tls-ca-cert-dir node.crt: "),
        ({"tls_dh_params_file": "node.crt"}, "tls-dh-params-file node.crt: it holds no usable DH parameters"),
        ({"tls_protocols": "TLSv1 TLSv1.1"}, "only TLSv1.2 and TLSv1.3"),
        ({"tls_ciphers": "ROT13"}, "tls-ciphers ROT13: no cipher match"),
        ({"tls_ciphersuites": "ROT13"}, "tls-ciphersuites ROT13: no cipher match"),
    ],
)
def test_a_bad_setting_stops_the_start_and_names_the_cause(pki, cleanup, options, message):
    options = {"port": 0, "bind": LOOPBACK, "tls_port": free_port()} | pki.options | options
    result = run_lapsed(*as_flags(options), cwd=pki.directory)
    assert result.returncode == 1 and message in result.stderr and "barley" not in result.stderr


def test_reloading_from_the_same_paths(start_tls, pki, tmp_path):
    live = Identity(tmp_path / "live.crt", tmp_path / "live.key")

    def install(certificate, key):
        shutil.copy(certificate, live.certificate)
        shutil.copy(key, live.key)

    install(*pki.node)
    node = start_tls(**live.options())
    for bad in [pki.expired, (pki.name_only.certificate, pki.node.key)]:
        install(*bad)
        assert str(tmp_path) in node.call("CONFIG", "SET", "tls-cert-file", live.certificate)
        node.configure(hz=20)
        assert subject(node.connect()) == "node"

    install(*pki.name_only)
    assert subject(node.connect()) == "node"
    node.configure(tls_cert_file=live.certificate)
    assert subject(node.connect()) == "name-only"
    assert node.call("PING") == "PONG" and subject(node.control) == "node"


def test_tls_is_turned_on_and_off_while_running(primary, pki):
    address = (LOOPBACK, free_port())
    assert "tls-cert-file" in primary.call("CONFIG", "SET", "tls-port", address[1])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)
    primary.configure(**pki.options, tls_port=address[1])
    with Connection(address, tls=pki.authority.client_context(pki.client)) as connection:
        assert "address already in use" in primary.call("CONFIG", "SET", "tls-port", primary.port)
        assert is_served(SimpleNamespace(address=address), connection.socket.context)
        primary.configure(tls_port=0)
        assert connection.call("PING") == "PONG"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)


def test_plain_text_is_not_served(node):
    with Connection(node.address) as plain:
        plain.send("SET", "key", "value")
        assert b"OK" not in plain.read_until_closed()
    wait_for_log(node, "it does not speak TLS")
    assert node.call("GET", "key") is None


def test_stalled_handshakes_count_as_clients_until_they_are_closed(node, cleanup):
    node.configure(maxclients=3, tls_handshake_timeout_ms=600_000)
    stalled = [cleanup.enter_context(Connection(node.address)) for _ in range(2)]
    stalled[0].send_bytes(b"\x16\x03\x01")
    assert node.connect().read_until_closed() == b"-ERR max number of clients reached\r\n"

    stalled += [cleanup.enter_context(Connection(node.address)) for _ in range(40)]
    assert stalled[-1].read_until_closed() == b""
    assert node.info()["connected_clients"] == 3 + 16

    node.configure(tls_handshake_timeout_ms=1)
    assert all(each.read_until_closed() == b"" for each in stalled)
    wait_for_log(node, "longer than tls-handshake-timeout-ms")
    node.configure(tls_handshake_timeout_ms=600_000)
    assert node.connect().call("PING") == "PONG"


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("ending", ["QUIT", "close_notify", "half close"])
def test_all_that_came_before_the_end_is_answered_and_then_close_notify(node, version, ending):
    node.tls.maximum_version = version
    client = Piped(node)
    client.tls.write(b"INCR count\r\n" * 5000 + (b"QUIT\r\n" if ending == "QUIT" else b""))
    if ending == "close_notify":
        with contextlib.suppress(ssl.SSLWantReadError):
            client.tls.unwrap()
    client.socket.sendall(client.outgoing.read())
    if ending == "half close":
        client.socket.shutdown(socket.SHUT_WR)
    expected = b"".join(b":%d\r\n" % count for count in range(1, 5001)) + (b"+OK\r\n" if ending == "QUIT" else b"")
    assert client.read_until_close_notify() == expected


def test_records_cut_anywhere_and_a_damaged_one(node):
    client = Piped(node)
    client.tls.write(b"PING\r\n")
    for byte in client.outgoing.read():
        client.socket.sendall(bytes([byte]))
        node.call("PING")
    assert client.drive(client.tls.read) == b"+PONG\r\n"

    client.tls.write(b"SET key value\r\n")
    record = client.outgoing.read()
    client.socket.sendall(record[:-1] + bytes([record[-1] ^ 1]))
    with pytest.raises(ssl.SSLError, match="bad record mac"):
        client.drive(client.tls.read)
    assert node.call("GET", "key") is None


def test_bytes_left_in_a_record_are_served_when_reading_starts_again(node):
    """One read opens more than a blocked client may hold, and the socket has nothing more to announce."""
    node.configure(client_query_buffer_limit="1mb")
    client, request = Piped(node), encode("APPEND", "text", b"x" * 965)
    client.tls.write(encode("BLPOP", "gate", 0) + request * 1040)
    client.socket.sendall(client.outgoing.read())
    wait_until(lambda: b"qbuf=%d " % (1040 * len(request)) in node.call("CLIENT", "LIST"), "the requests to be read")

    client.tls.write(request * 72 + encode("QUIT"))
    records, most_of_the_first = client.outgoing.read(), 16_000
    for part in [records[:most_of_the_first], records[most_of_the_first:]]:
        client.socket.sendall(part)
        node.call("PING")
        node.call("PING")
    node.call("LPUSH", "gate", "open")
    assert client.read_until_close_notify().endswith(b":%d\r\n+OK\r\n" % (1112 * 965))


def test_large_values_reach_a_slow_reader_whole(node):
    value = random.Random(1).randbytes(12_000_000)
    assert node.call("SET", "large", value) == "OK"
    client = node.connect()
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    client.send_bytes(encode("GET", "large") + encode("QUIT"))
    received = bytearray()
    while chunk := client.stream.read(50_000):
        received += chunk
        assert node.call("PING") == "PONG"
    assert received == b"$%d\r\n%s\r\n+OK\r\n" % (len(value), value)


@pytest.mark.parametrize("has_spoken", [False, True])
def test_idle_connections_hold_no_record_buffers(node, has_spoken):
    before = node.info()["allocator_allocated"]
    if not before:
        pytest.skip("a sanitizer's build has no allocator figures")
    clients = [node.connect() for _ in range(200)]
    for client in clients if has_spoken else clients[-1:]:
        assert client.call("ECHO", b"x" * 40_000) == b"x" * 40_000
    assert (node.info()["allocator_allocated"] - before) / len(clients) < (
        32_000 if ssl.OPENSSL_VERSION_INFO < (3, 5) else 48_000
    )


def test_connections_stay_within_their_share_of_memory(start_tls):
    node = start_tls(maxmemory="100%")
    before, clients = node.info(), []

    def connect_many():
        while len(clients) < 2000:
            clients.append(node.connect())
            clients[-1].call("PING")

    # OpenSSL keeps errors for each thread, and Python 3.13 can raise the refusal's again on another connection.
    with ThreadPoolExecutor() as pool, pytest.raises((ssl.SSLError, ConnectionError)):
        pool.submit(connect_many).result()
    assert "TLS connections have used up their memory" in node.log()
    full = node.info()
    assert 15 << 20 < full["mem_tls"] < 17 << 20
    assert full["used_memory"] - before["used_memory"] > 14 << 20
    assert full["allocator_allocated"] - before["allocator_allocated"] < 18 << 20
    assert clients[0].call("SET", "key", "value") == "OK"

    for client in clients:
        client.close()
    wait_until(lambda: node.info()["mem_tls"] < before["mem_tls"] + (1 << 20), "the memory to be given back")
    assert is_served(node, node.tls)


def test_intermediates_are_taken_from_the_authorities_file_too(start_tls, pki, tmp_path):
    middle = Authority(tmp_path, "middle", signed_by=pki.authority)
    both = tmp_path / "both.crt"
    both.write_bytes(middle.certificate.read_bytes() + pki.authority.certificate.read_bytes())
    node = start_tls(tls_ca_cert_file=both, **middle.issue("node").options())
    assert s_client(node, pki, "-showcerts").count("BEGIN CERTIFICATE") == 2


@pytest.mark.parametrize("host", [LOOPBACK, "localhost"])
def test_a_replica_syncs_through_a_stalling_link_and_announces_its_tls_port(start_tls, start_proxy, pki, host):
    primary, generator = start_tls(), random.Random(2)
    data = {f"key:{n}": generator.randbytes(3_000_000 if n < 4 else 100) for n in range(3000)}
    primary.pipeline(("SET", key, value) for key, value in data.items())
    link = start_proxy(primary)
    link.down.allow(100_000)
    replica = start_tls(tls_replication="yes", replicaof=(host, link.address[1]), **pki.client.options("tls_client"))
    wait_until(lambda: link.down.passed_bytes == 100_000, "the sync to stall")
    data["late"] = generator.randbytes(2_000_000)
    primary.call("SET", "late", data["late"])
    link.down.open()
    replica.catch_up(primary)
    assert replica.call("MGET", *data) == list(data.values())
    listed = wait_until(lambda: primary.call("ROLE")[2], "the primary to hear that the replica has synced")
    assert listed[0][1] == b"%d" % replica.address[1]
    assert primary.info()["sync_full"] == 1


def test_a_replica_with_both_ports_and_a_refused_certificate(start, node, pki):
    port = free_port()
    untrusted = pki.untrusted.options("tls_client")
    replica = start(tls_port=port, tls_replication="yes", replicaof=node.address, **pki.options, **untrusted)
    wait_for_log(node, "its TLS certificate is refused")
    assert replica.info()["master_link_status"] == "down"
    assert replica.call("CONFIG", "SET", "tls-client-cert-file", "", "tls-client-key-file", "") == "OK"
    replica.wait_until_synced()
    assert f"port={port}," in node.info()["slave0"]


@pytest.mark.parametrize(
    ("identity", "host", "cause"),
    [
        ("expired", LOOPBACK, "certificate has expired"),
        ("untrusted", LOOPBACK, "unable to get local issuer certificate"),
        ("name_only", LOOPBACK, "IP address mismatch"),
        ("client", "localhost", "hostname mismatch"),
    ],
)
def test_a_replica_refuses_a_primary_with_a_bad_certificate(start, pki, identity, host, cause):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*getattr(pki, identity))
    port = free_port()
    with socket.create_server((LOOPBACK, port)) as listener:
        listener.settimeout(TIMEOUT_S)
        replica = start(tls_replication="yes", tls_ca_cert_file=pki.authority.certificate, replicaof=(host, port))
        with listener.accept()[0] as accepted, pytest.raises(ssl.SSLError, match="alert"):
            context.wrap_socket(accepted, server_side=True)
    wait_for_log(replica, f"its TLS certificate is refused: {cause}")


def test_migrate_uses_tls_with_tls_cluster_and_checks_the_target(start, start_tls, pki):
    source, target = start(**pki.options), start_tls()
    impostor = start_tls(**pki.name_only.options())
    source.call("SET", "key", "x" * 1_000_000)

    def migrate(to):
        return source.call("MIGRATE", *to.address, "key", 0, 1000 * TIMEOUT_S)

    assert migrate(target).startswith("IOERR")
    source.configure(tls_cluster="yes")
    assert "its TLS certificate is refused" in migrate(impostor)
    assert migrate(target) == "OK"
    assert (source.call("EXISTS", "key"), target.call("STRLEN", "key")) == (0, 1_000_000)
