"""Background work under loads that make turns long."""

import contextlib
import threading

import pytest

from data import fill, names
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


def test_expiry_keeps_up_with_long_turns_of_writes(start):
    node = start()
    script = """
        local first = redis.call('INCRBY', 'count', 5000)
        for i = first, first + 4999 do redis.call('SET', i, 'value', 'PX', 1) end
        return redis.call('DBSIZE')"""
    with repeating(node, [("EVAL", script, 0)] * 4, connections=3) as rounds:
        wait_until(lambda: len(rounds) >= 40, timeout_s=120)
    assert max(max(sizes) for sizes in rounds) < 200_000
