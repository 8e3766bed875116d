"""The file in which a voter keeps its votes, and what happens when it cannot be read or written."""

import shutil

import pytest

from nodes import LOOPBACK, ROOT, free_port, run_lapsed, wait_for_write, wait_until
from resp import error_code
from sentinels import crash_and_restart, greet, order

STATE = "dump.rdb.lapse.state"
SAMPLE_STATE = ROOT / "tests/samples/version-1" / STATE
IN_PLACE_SAMPLES = ROOT / "tests/samples/version-1-group"


def test_state_file_of_version_1_opens_whole(start, tmp_path):
    shutil.copy(SAMPLE_STATE, tmp_path)
    node = start(dir=tmp_path)
    assert [node.info()[name] for name in ["role", "failover_term", "is_voter"]] == ["master", 2, 1]
    assert node.info()["voters"] == "127.0.0.1:7002 127.0.0.1:7003 127.0.0.1:7001"
    assert error_code(node.call("GET", "key")) == "LOADING"


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda whole: whole[:-1], lambda whole: whole + b"\0", lambda whole: whole.replace(b"127", b"128")],
    ids=["empty", "short", "long", "changed"],
)
def test_damaged_state_file_stops_the_start(tmp_path, damage):
    damaged = damage(SAMPLE_STATE.read_bytes())
    (tmp_path / STATE).write_bytes(damaged)
    result = run_lapsed("--port", free_port(), "--bind", LOOPBACK, "--dir", tmp_path)
    assert result.returncode == 1
    assert f"cannot read {tmp_path / STATE}: " in result.stderr and "Without the file" in result.stderr
    assert (tmp_path / STATE).read_bytes() == damaged


def test_state_file_with_a_group_and_a_clean_stop_opens_whole(start, tmp_path):
    shutil.copytree(IN_PLACE_SAMPLES, tmp_path, dirs_exist_ok=True)
    node = start(dir=tmp_path)
    info = node.info()
    assert [info[name] for name in ["role", "failover_term", "is_voter"]] == ["master", 2, 1]
    assert (info["group_id"], info["node_id"]) == ("51d3ad4bd56c3c65", "8abe7c507400b1b5")
    assert info["voters"] == "127.0.0.1:7002 127.0.0.1:7003 127.0.0.1:7001"


def test_it_is_overwritten_in_place(voters):
    def places():
        return [(status.st_ino, status.st_size) for node in voters for status in [(node.directory / STATE).stat()]]

    before, contents = places(), (voters[1].directory / STATE).read_bytes()
    assert order(voters[1], "NO", "ONE") == "OK"
    wait_for_write(voters[1], "key", 1)
    assert places() == before and (voters[1].directory / STATE).read_bytes() != contents


def test_torn_file_is_read_from_its_copy(voters):
    node = voters[2]
    known = node.info()["node_id"]
    node.kill()
    with (node.directory / STATE).open("r+b") as file:
        file.seek(2048)
        file.write(b"\xff" * 2048)
    node.launch()
    node.wait_until_listening()
    assert node.info()["node_id"] == known


def break_disk(node):
    """Works for root too, whom no mode keeps from writing."""
    (node.directory / STATE).unlink()
    (node.directory / STATE).mkdir()


def test_node_that_cannot_save_gives_up_its_seat_and_is_not_promoted(start_nodes):
    primary, *replicas = nodes = start_nodes(3)
    greet(*nodes)
    broken = next(node for node in replicas if node.info()["is_voter"])
    break_disk(broken)
    wait_until(lambda: f":{broken.port}" not in primary.info()["voters"], "its seat to move")
    assert (broken.info()["slave_priority"], broken.info()["state_file_failing"]) == (0, 1)
    assert primary.call("SET", "key", 1) == "OK"

    (broken.directory / STATE).rmdir()
    wait_until(lambda: broken.info()["slave_priority"] == 100, "it to recover")
    crash_and_restart(broken)
    assert broken.info()["group_id"] == primary.info()["group_id"]


def test_primary_that_cannot_save_hands_over_without_raising_terms(voters):
    old, new, _ = voters
    term = old.info()["failover_term"]
    break_disk(old)
    assert order(new, "NO", "ONE") == "OK"
    wait_for_write(new, "key", 1)
    assert new.info()["failover_term"] == term + 1
