"""Background work: it runs in slices, never forks, and keeps up with loads that make turns long."""

import contextlib
import threading
from pathlib import Path

import pytest

from data import fill, names, outlive
from nodes import wait_until


@contextlib.contextmanager
def repeating(node, commands, connections):
    """Sends the same pipeline again and again on each connection. Yields a list with an item for each that has run."""
    done, rounds = threading.Event(), []

    def repeat():
        with node.connect() as connection:
            while not done.is_set():
                rounds.append(connection.pipeline(commands))

    threads = [threading.Thread(target=repeat) for _ in range(connections)]
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: rounds, "the load to begin")
        yield rounds
    finally:
        done.set()
        for thread in threads:
            thread.join()


@pytest.mark.parametrize(("command", "counter"), [("BGSAVE", "rdb_saves"), ("BGREWRITEAOF", "aof_rewrites")])
def test_new_file_ends_within_three_times_the_data(start, command, counter):
    node = start(appendonly="yes" if command == "BGREWRITEAOF" else "no", auto_aof_rewrite_percentage=0)
    wait_until(lambda: not node.info()["aof_rewrite_in_progress"])
    fill(node, names("key", 30_000), value_bytes=1000)
    fill(node, [b"page"], value_bytes=100_000)
    before = node.info()
    with repeating(node, [("COPY", "page", "copy", "REPLACE")] * 10, connections=2):
        node.call(command)
        wait_until(lambda: node.info()[counter] > before[counter], "the file to be whole")
    file_bytes = int(node.log().rpartition("Wrote a new ")[2].split()[2])
    assert file_bytes < 3 * before["used_memory_dataset"]


def test_commands_run_between_the_slices_of_a_storm(start):
    """BLPOP's timeout spaces the questions out, so it does not matter when the test itself gets to run."""
    node, count = start(active_expire="off"), 300_000
    script = "for i = ARGV[1], ARGV[1] + 999 do redis.call('SET', i, 'value', 'PX', 1) end"
    assert {node.call("EVAL", script, 0, first) for first in range(0, count, 1000)} == {None}
    outlive(1)
    questions = [("BLPOP", "nothing", 0.001), ("DBSIZE",)] * 10
    sizes = node.pipeline([("CONFIG", "SET", "active-expire", "deadline"), *questions])[2::2]
    assert any(0 < size < count for size in sizes), sizes


def test_saves_rewrites_and_full_syncs_fork_nothing(start, start_replica):
    node = start(appendonly="yes")
    fill(node, names("key", 1000))
    start_replica(node)
    for command, counter in [("BGSAVE", "rdb_saves"), ("BGREWRITEAOF", "aof_rewrites")]:
        wait_until(lambda: not node.info()["aof_rewrite_in_progress"])
        before = node.info()[counter]
        node.call(command)
        wait_until(lambda counter=counter, before=before: node.info()[counter] > before, "the file to be whole")
    process = Path(f"/proc/{node.process.pid}")
    page_faults_of_ended_children = int((process / "stat").read_text().rpartition(")")[2].split()[8])
    assert page_faults_of_ended_children == 0
    assert not any(children.read_text() for children in process.glob("task/*/children"))
