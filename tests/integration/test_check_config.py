"""lapsed --check-config."""

import re

import pytest

from certificates import Authority
from nodes import free_port, run_lapsed


def check(directory, *arguments):
    result = run_lapsed("--check-config", *arguments, cwd=directory)
    return result.returncode, result.stdout


def places(report):
    return sorted(re.findall(r"^problem: (?:\./)?(\S+:\d+|command line): ", report, re.MULTILINE))


def test_every_problem_is_listed_with_its_line(tmp_path):
    wrong = [
        "maxmemroy 1gb",
        "maxmemory lots",
        "loadmodule one.so",
        "loadmodule two.so",
        "cluster-enabled yes",
        "replica-read-only no",
        'requirepass "hunter2',
        "include absent.conf",
        "user ann on >hunter2 +nonsense",
        "user bob on hunter2",
        "rename-command nonsense other",
        "rename-command get set",
        "logfile absent/log",
        "appendfilename dump.rdb",
        "tls-port 6390",
    ]
    (tmp_path / "main.conf").write_text("".join(f"{line}\ntimeout 5\n" for line in wrong) + "include more/*.conf\n")
    (tmp_path / "more").mkdir()
    for name in "ab":
        (tmp_path / f"more/{name}.conf").write_text("# fine\nport -1\nuser cid ~a %X~b\n")
    status, report = check(tmp_path, "main.conf", "--hz", "fast", "--nonsense", "1")

    expected = [f"main.conf:{2 * index + 1}" for index in range(len(wrong))] + 2 * ["command line"]
    expected += [f"more/{name}.conf:{line}" for name in "ab" for line in [2, 3]]
    assert (status, places(report)) == (1, sorted(expected))
    assert "did you mean 'maxmemory'" in report
    assert "hunter2" not in report


def test_the_user_file_is_checked(tmp_path):
    (tmp_path / "main.conf").write_text("aclfile users.acl\nuser here on\n")
    assert places(check(tmp_path, "main.conf")[1]) == ["main.conf:1", "main.conf:2"]
    (tmp_path / "users.acl").write_text("user a on\nusr b on\nuser c +nonsense\nuser a off\nuser d on\n")
    assert places(check(tmp_path, "main.conf")[1]) == ["main.conf:2", "users.acl:2", "users.acl:3", "users.acl:4"]


@pytest.mark.parametrize(
    "line",
    ["dir absent", "port 0", "http-port 6379", "logfile .", "unixsocket absent/s", "tls-replication yes", "save 1"],
)
def test_what_it_refuses_does_not_start(tmp_path, line):
    (tmp_path / "main.conf").write_text(f"bind 127.0.0.1\nport 6379\n{line}\n".replace("6379", str(free_port())))
    status, report = check(tmp_path, "main.conf")
    assert (status, places(report)) == (1, ["main.conf:3"])
    assert run_lapsed("main.conf", cwd=tmp_path).returncode == 1


def test_a_good_file_passes_beside_its_node_and_nothing_is_written(start, tmp_path, tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("tls"), "authority")
    identity, port = authority.issue("node"), free_port()
    text = f"\ufeffport {port}\nlogfile log\npidfile pid\nappendonly yes\ndynamic-hz no\nrdbchecksum yes\n"
    text += "".join(f"{name.replace('_', '-')} {value}\n" for name, value in identity.options().items())
    text += f"tls-port {free_port()}\ntls-auth-clients no\nuser ann on >secret +@read ~*\nrename-command keys ''\n"
    (tmp_path / "main.conf").write_text(text, newline="\r\n")
    start(tmp_path / "main.conf", address=("127.0.0.1", port))

    assert check(tmp_path, "main.conf", "--daemonize", "yes") == (
        0,
        "differs: main.conf:5: 'dynamic-hz' has no effect in Lapse\nFound no problem.\n",
    )
    assert [path.name for path in tmp_path.iterdir()] == ["main.conf"]


def test_the_list_is_bounded_and_stays_text(tmp_path):
    (tmp_path / "main.conf").write_text('include "\\x1bc\\nFound no problem."\n' + "include main.conf\n" * 3)
    status, report = check(tmp_path, "main.conf")
    assert status == 1
    assert "\\x1bc\\x0aFound no problem." in report
    assert "there are more" in report
    assert len(report.splitlines()) < 10
