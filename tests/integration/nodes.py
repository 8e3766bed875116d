"""Real server processes for tests. The fixtures that hand them out are in conftest.py."""

import contextlib
import http.client
import os
import random
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

from resp import TIMEOUT_S, Connection, Error, pairs

ROOT = Path(__file__).resolve().parents[2]
LAPSED = Path(os.environ.get("LAPSED", ROOT / "build/lapsed")).absolute()
ORACLE = Path(os.environ.get("ORACLE", ROOT / ".cache/redis-server")).absolute()
IO_THREADS = os.environ.get("IO_THREADS")  # if set, each lapsed has so many, and they are never parked
LOOPBACK = "127.0.0.1"
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|runtime error:")

port_reservations = []


def free_port():
    """A port below the kernel's ephemeral range. An abstract socket reserves it against parallel test runs."""
    while True:
        port = random.SystemRandom().randrange(10000, 32000)
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0lapse-test-port-{port}")
            with socket.socket() as probe:
                probe.bind((LOOPBACK, port))
        except OSError:
            reservation.close()
            continue
        port_reservations.append(reservation)
        return port


def release_ports():
    while port_reservations:
        port_reservations.pop().close()


def wait_until(condition, what="the condition", timeout_s=TIMEOUT_S):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
        time.sleep(0.005)
    return value


def wait_for_write(node, key="written", value=1):
    wait_until(lambda: node.call("SET", key, value) == "OK", "writes to be taken")


def wait_until_following(primary, replicas):
    for replica in replicas:
        wait_until(lambda node=replica: node.info().get("master_port") == primary.port, "a node to follow the primary")
        replica.catch_up(primary)


@contextlib.contextmanager
def frozen(*nodes):
    for node in nodes:
        node.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for node in nodes:
            node.process.send_signal(signal.SIGCONT)


def run_lapsed(*arguments, cwd=None):
    """Runs a lapsed that is expected to exit by itself: --help, or a refused configuration."""
    result = subprocess.run(
        [LAPSED, *map(str, arguments)], capture_output=True, text=True, errors="replace", timeout=TIMEOUT_S, cwd=cwd
    )
    assert result.returncode >= 0 and not SANITIZER_REPORT.search(result.stderr), result
    return result


def preloaded(source, directory):
    """A `binary` for start() in which a C file of this folder replaces functions of the C library."""
    library = directory / "preloaded.so"
    compiler = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC"]
    subprocess.run([*compiler, "-o", library, Path(__file__).with_name(source)], check=True)
    sanitizer_options = f"{os.getenv('ASAN_OPTIONS', '')}:verify_asan_link_order=0"
    return ["env", f"LD_PRELOAD={library}", f"ASAN_OPTIONS={sanitizer_options}", LAPSED]


def as_flags(options):
    """{"maxmemory_policy": "x", "replicaof": (host, port)} as command-line words."""
    flags = []
    for name, value in options.items():
        flags += ["--" + name.replace("_", "-"), *(value if isinstance(value, tuple) else [value])]
    return flags


def as_number(text):
    return int(text) if re.fullmatch(r"-?\d{1,20}", text) else text


def parse_metrics(text):
    """Prometheus's text format as {'lapse_commands_total{command="get"}': 3.0}."""
    samples = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(samples)) == len(samples), "a series appears twice"
    return {name: float(value) for name, value in samples}


class Node:
    """One server process, with a connection of its own for call(), info() and the like."""

    def __init__(self, command, directory, port, password=None):
        self.command = [str(word) for word in command]
        self.directory = directory
        self.log_path = directory / "output.log"
        self.port = port
        self.address = (LOOPBACK, port)
        self.password = password
        self.tls = None  # an SSLContext, if `address` is a TLS port
        self.http_port = None
        self.process = None
        self.control = None
        self.opened = []

    def launch(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.directory, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait_until_listening(self):
        def connected():
            assert self.process.poll() is None, f"exited with {self.process.returncode}:\n{self.log()}"
            try:
                return self.connect()
            except (ConnectionError, FileNotFoundError):
                return None

        self.control = wait_until(connected, "the node to listen")
        self.control.call("PING")

    def connect(self, protocol=2):
        """A new raw connection, authenticated if the node has a password. It is closed with the node."""
        connection = Connection(self.address, protocol if self.password is None else 2, tls=self.tls)
        self.opened.append(connection)
        if self.password is not None:
            assert not isinstance(connection.call("HELLO", protocol, "AUTH", "default", self.password), Error)
        return connection

    def client(self, **settings):
        """A new redis-py client, which does not retry. It is closed with the node."""
        import redis  # here, so that the benchmarks can use this module with a bare Python

        defaults = {"password": self.password, "protocol": 2, "socket_timeout": TIMEOUT_S, "retry": None}
        client = redis.Redis(*self.address, **defaults | settings)
        self.opened.append(client)
        return client

    def subscribe(self, *patterns):
        """A new connection that already listens to these channel patterns."""
        connection = self.connect()
        for pattern in patterns:
            assert connection.call("PSUBSCRIBE", pattern)[0] == b"psubscribe"
        return connection

    def call(self, *arguments):
        return self.control.call(*arguments)

    def pipeline(self, commands):
        return self.control.pipeline(commands)

    def info(self, section="all"):
        """INFO's fields, with whole numbers as int."""
        lines = self.call("INFO", section).decode().split("\r\n")
        fields = (line.split(":", 1) for line in lines if line and not line.startswith("#"))
        return {name: as_number(value) for name, value in fields}

    def fetch(self, path, method="GET"):
        """The HTTP response, with its body in `text`. For a node that was started with http_port=free_port()."""
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self.http_port, timeout=TIMEOUT_S)) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            response.text = response.read().decode()
        return response

    def metrics(self):
        return parse_metrics(self.fetch("/metrics").text)

    def config(self, name):
        return pairs(self.call("CONFIG", "GET", name))[name.encode()].decode()

    def configure(self, **options):
        for name, value in options.items():
            assert self.call("CONFIG", "SET", name.replace("_", "-"), value) == "OK"

    def peak_resident_bytes(self):
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])

    @property
    def is_sanitized(self):
        """Its resident memory then says nothing about Lapse's own."""
        return self.info("memory")["allocator_allocated"] == 0

    @property
    def is_redis_7_0(self):
        """Debian's, which is the oracle where there is no micromamba."""
        return self.info("server")["redis_version"].startswith("7.0.")

    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_until_synced(self):
        wait_until(lambda: self.info("replication").get("master_link_status") == "up", "the replica to sync")

    def catch_up(self, primary):
        """Waits until this replica has applied all that the primary has done so far."""
        self.wait_until_synced()
        offset = primary.info("replication")["master_repl_offset"]
        wait_until(lambda: self.info("replication")["slave_repl_offset"] >= offset, "the replica to catch up")

    def stop(self):
        """Sends SIGTERM. Fails if the node has crashed, does not exit cleanly, or has tripped a sanitizer."""
        if self.process is None:
            return
        self.process.terminate()
        try:
            status = self.process.wait(TIMEOUT_S)
        finally:
            self.kill()
        assert status == 0, f"exited with {status}:\n{self.log()[-5000:]}"

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None
        while self.opened:
            self.opened.pop().close()
        assert not SANITIZER_REPORT.search(self.log()), self.log()[-10000:]

    def restart(self):
        self.stop()
        self.launch()
        self.wait_until_listening()
