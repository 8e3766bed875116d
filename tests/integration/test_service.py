"""Running as Redis is run: from its stock files, in the background, under a supervisor and with a rotated log."""

import contextlib
import os
import select
import signal
import socket
from pathlib import Path

import pytest

from nodes import LAPSED, LOOPBACK, ROOT, SANITIZER_REPORT, Node, as_flags, free_port, run_lapsed, wait_until
from resp import TIMEOUT_S, Connection

DEBIAN_FILE = ROOT / ".cache/debian-redis/etc/redis/redis.conf"
UPSTREAM_FILE = ROOT / ".cache/oracle/etc/redis.conf"


@pytest.fixture
def paths(tmp_path):
    """Options that keep a node's files out of the system's directories."""
    return {"dir": tmp_path, "logfile": tmp_path / "lapse.log", "pidfile": tmp_path / "lapse.pid"}


def has_ended(process):
    """For a pidfd, since a daemon is no child of ours."""
    return select.select([process], [], [], TIMEOUT_S)[0]


@pytest.fixture
def start_daemon(cleanup, paths):
    """Runs lapsed to its exit. Returns a connection, made at the first attempt, and a pidfd of the daemon."""

    def stop(process):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(process, signal.SIGTERM)
        assert has_ended(process)
        os.close(process)
        assert not SANITIZER_REPORT.search(paths["logfile"].read_text())

    def start(*arguments):
        port = free_port()
        result = run_lapsed(*arguments, *as_flags(paths | {"port": port}))
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
        process = os.pidfd_open(int(paths["pidfile"].read_text()))
        cleanup.callback(stop, process)
        return cleanup.enter_context(contextlib.closing(Connection((LOOPBACK, port)))), process

    return start


def test_debians_stock_file_starts_a_daemon(start_daemon, paths):
    connection, process = start_daemon(DEBIAN_FILE)
    pid = int(paths["pidfile"].read_text())
    assert f"process_id:{pid}\r\n".encode() in connection.call("INFO", "server")
    assert os.getsid(pid) == pid
    assert Path(f"/proc/{pid}/fd/2").readlink() == paths["logfile"]
    assert connection.call("SET", "key", "value") == "OK"

    os.kill(pid, signal.SIGTERM)
    assert has_ended(process)
    assert not paths["pidfile"].exists()
    assert paths["logfile"].read_text().endswith("Stopped\n")


def test_rewriting_debians_file_touches_only_the_lines_that_differ(start_daemon, paths, tmp_path):
    file = tmp_path / "redis.conf"
    file.write_bytes(DEBIAN_FILE.read_bytes())
    connection, _ = start_daemon(file)
    assert connection.call("CONFIG", "REWRITE") == "OK"
    lines = zip(DEBIAN_FILE.read_text().splitlines(), file.read_text().splitlines(), strict=True)
    assert {new.split()[0] for old, new in lines if old != new} == {"port", *paths}


@pytest.mark.skipif(not UPSTREAM_FILE.exists(), reason="only the oracle from conda-forge comes with this file")
def test_the_stock_file_of_redis_7_4_starts_a_node(start, paths):
    node = start(UPSTREAM_FILE, **paths)
    assert paths["pidfile"].read_text() == f"{node.process.pid}\n"


def test_a_daemon_that_cannot_start_fails_its_caller_and_spares_the_running_one(start, paths):
    node = start(**paths)
    result = run_lapsed(*as_flags(paths | {"daemonize": "yes", "bind": LOOPBACK, "port": node.port}))
    assert result.returncode == 1
    assert f"port {node.port}: address already in use" in result.stderr
    assert "address already in use" in paths["logfile"].read_text()
    assert paths["pidfile"].read_text() == f"{node.process.pid}\n"


@pytest.mark.parametrize("option", ["dir", "logfile"])
def test_a_daemon_names_the_path_that_it_cannot_use(paths, tmp_path, option):
    missing = tmp_path / "missing/path"
    result = run_lapsed(*as_flags(paths | {"daemonize": "yes", "bind": LOOPBACK, "port": free_port(), option: missing}))
    assert result.returncode == 1
    assert f"{option} {missing}: No such file or directory" in result.stderr


def test_a_pidfile_that_cannot_be_written_is_a_warning(start, tmp_path):
    assert "warning: Cannot write pidfile" in start(pidfile=tmp_path / "missing/lapse.pid").log()


def test_closed_standard_streams_do_no_harm(start):
    node = start(binary=("sh", "-c", 'exec "$0" "$@" <&- >&- 2>&-', LAPSED))
    assert node.call("PING") == "PONG"


@pytest.mark.parametrize("creates", [False, True])
def test_the_log_follows_a_rotation_without_a_signal(start, paths, tmp_path, creates):
    """Debian's logrotate rule renames the file, and may create an empty one."""
    node = start(**paths)
    rotated = paths["logfile"].rename(tmp_path / "lapse.log.1")
    if creates:
        paths["logfile"].touch()
    node.stop()
    assert "Ready" in rotated.read_text() and "SIGTERM" not in rotated.read_text()
    assert "SIGTERM" in paths["logfile"].read_text()


def test_loglevel_changes_at_run_time(start):
    node = start(loglevel="warning")
    node.configure(loglevel="notice")
    node.stop()
    assert "Ready" not in node.log() and "Stopped" in node.log()


@pytest.mark.parametrize("supervised", ["systemd", "auto"])
def test_systemd_hears_of_the_start_and_the_stop(start, cleanup, paths, tmp_path, supervised):
    systemd = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    systemd.bind(str(tmp_path / "notify"))
    systemd.settimeout(TIMEOUT_S)
    node = start(
        DEBIAN_FILE, binary=("env", f"NOTIFY_SOCKET={tmp_path}/notify", LAPSED), supervised=supervised, **paths
    )
    assert b"READY=1" in systemd.recv(4096).split()
    assert node.info()["process_id"] == node.process.pid  # although the file says `daemonize yes`
    node.stop()
    assert b"STOPPING=1" in systemd.recv(4096).split()


@pytest.mark.parametrize("supervised", ["upstart", "auto"])
def test_upstart_sees_the_node_stop_itself_once_it_listens(cleanup, tmp_path, supervised):
    port = free_port()
    flags = as_flags({"bind": LOOPBACK, "port": port, "supervised": supervised})
    node = Node(["env", "UPSTART_JOB=lapse", LAPSED, *flags], tmp_path, port)
    node.launch()
    cleanup.callback(node.kill)
    wait_until(lambda: os.waitid(os.P_PID, node.process.pid, os.WSTOPPED | os.WNOHANG), "the node to stop itself")
    connection = node.connect()
    node.process.send_signal(signal.SIGCONT)
    assert connection.call("PING") == "PONG"


def test_a_missing_supervisor_is_a_warning(start):
    node = start(binary=("env", "-u", "NOTIFY_SOCKET", LAPSED), supervised="systemd")
    assert "warning: 'supervised' has no effect" in node.log()
