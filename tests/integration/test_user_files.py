"""Users in an `aclfile`, and in the `user` lines of the configuration."""

import pytest

from nodes import ORACLE, run_lapsed
from resp import Connection, error_code

USERS = "user app on >it's\"secret ~own:* +@read (+set %W~inbox:*)\nuser copy on nopass +psync +replconf\n"
AWKWARD = [
    b"we\"ird'#\xff",
    "on",
    ">a b",
    b"~\x01\\\"'\xfe)",
    "%RW~*",
    "~more",
    "&#",
    "+select|1",
    "(+get ~a()b)",
    "()",
]


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "users.acl"
    path.write_text(USERS)
    return path


@pytest.fixture
def conf(tmp_path):
    return tmp_path / "lapse.conf"


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", " \t").replace("user", "  USER").replace("+@read", "+@READ"),
        lambda text: "# The shop\n\n" + text.rstrip(),
    ],
)
def test_a_file_means_what_it_does_to_redis_however_it_was_typed(start, file, retype):
    expected = start(binary=[ORACLE], aclfile=file, save="").call("ACL", "GETUSER", "app")
    file.write_text(retype(USERS))
    node = start(aclfile=file)
    assert node.call("ACL", "GETUSER", "app")[2:] == expected[2:]
    assert node.call("AUTH", "app", "it's\"secret") == "OK"


@pytest.mark.parametrize(
    ("line", "explanation"),
    [
        ("user new on >hunter2 +gte", "modifier '+gte': Unknown command"),
        ("user new on hunter2", "modifier number 2: Syntax error"),
        ("user new (+get >hunter2", "Unmatched parenthesis"),
        (">hunter2", "should start with the word 'user'"),
        ("user app >hunter2", "Duplicate user 'app'"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_loaded(start, file, line, explanation):
    node = start(aclfile=file)
    before = node.call("ACL", "LIST")
    file.write_text(USERS.replace("own:", "") + line)
    for complaint in (
        node.call("ACL", "LOAD"),
        run_lapsed("--port", 0, "--unixsocket", "s", "--aclfile", file, cwd=file.parent).stderr,
    ):
        assert "users.acl:3: " in complaint and explanation in complaint and "hunter2" not in complaint
    assert node.call("ACL", "LIST") == before


def test_loading_keeps_the_connections_of_users_that_stay(start, start_replica, file):
    node = start(aclfile=file)
    start_replica(node, masteruser="copy")
    app = node.connect()
    app.call("AUTH", "app", "it's\"secret")
    file.write_text(USERS.replace("own:", "new:"))
    assert node.call("ACL", "LOAD") == "OK"
    assert app.call("GET", "new:1") is None and error_code(app.call("GET", "own:1")) == "NOPERM"
    assert node.info("replication")["connected_slaves"] == 1
    file.write_text("")
    assert node.call("ACL", "LOAD") == "OK"
    assert app.read_until_closed() == b"" and node.info("replication")["connected_slaves"] == 0


def test_saved_users_come_back_from_a_private_file(start, file):
    node = start(aclfile=file)
    assert node.call("ACL", "SETUSER", *AWKWARD) == node.call("ACL", "SAVE") == "OK"
    before = node.call("ACL", "LIST")
    node.restart()
    assert node.call("ACL", "LIST") == before
    assert file.stat().st_mode & 0o777 == 0o600 and b"secret" not in file.read_bytes()
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("line", ["", "user default on nopass ~* &* +@all"])
def test_a_file_does_not_switch_requirepass_off(start, file, line):
    file.write_text(line)
    node = start(aclfile=file, requirepass="secret")
    assert node.call("ACL", "LOAD") == "OK"
    with Connection(node.address) as guest:
        assert error_code(guest.call("PING")) == "NOAUTH"


def test_rules_from_later_servers_load(start, file):
    file.write_text("user app on alldbs +@all -@json -json.set -hgetdel -xnack -cluster|slots -commandlog|reset")
    assert start(aclfile=file).call("ACL", "DRYRUN", "app", "PING") == "OK"


def test_a_missing_file_or_two_sources_stop_the_start(file):
    flags = ["--port", 0, "--unixsocket", "s", "--aclfile"]
    assert "cannot read 'absent'" in run_lapsed(*flags, "absent", cwd=file.parent).stderr
    assert "not both" in run_lapsed(*flags, file, "--user", "app", "on", cwd=file.parent).stderr


def test_rewriting_touches_only_the_lines_of_users_that_changed(start, conf):
    conf.write_text('USER kept on ">a b" "(+get ~*)"\nuser changed on\nuser deleted on\n')
    node = start(conf)
    node.pipeline([("ACL", "SETUSER", "changed", "+get"), ("ACL", "DELUSER", "deleted"), ("ACL", "SETUSER", *AWKWARD)])
    before = node.call("ACL", "LIST")
    assert node.call("CONFIG", "REWRITE") == "OK"
    text = conf.read_text()
    assert text.startswith('USER kept on ">a b" "(+get ~*)"\n# Gen') and text.count("\nuser ") == 2
    node.restart()
    assert node.call("ACL", "LIST") == before
    assert node.call("CONFIG", "REWRITE") == "OK" and conf.read_text() == text


@pytest.mark.parametrize(("rules", "password"), [(["nopass"], None), (["resetpass", ">new"], "new")])
def test_the_default_users_own_passwords_survive_a_rewrite(start, conf, rules, password):
    conf.write_text("requirepass old\n")
    node = start(conf, password="old")
    node.call("ACL", "SETUSER", "default", *rules)
    before = node.call("ACL", "LIST")
    assert node.call("CONFIG", "REWRITE") == "OK"
    node.password = password
    node.restart()
    assert node.call("ACL", "LIST") == before


def test_an_included_user_can_be_changed_but_not_deleted_by_a_rewrite(start, conf, file):
    file.write_text("user app on nopass +get\n")
    conf.write_text(f"include {file}\n")
    node = start(conf)
    node.call("ACL", "SETUSER", "app", "-get")
    assert node.call("CONFIG", "REWRITE") == "OK"
    node.restart()
    assert b"no permissions to run" in node.call("ACL", "DRYRUN", "app", "GET", "key")
    node.call("ACL", "DELUSER", "app")
    assert "users.acl:1: this included line would bring a deleted user back" in node.call("CONFIG", "REWRITE")
