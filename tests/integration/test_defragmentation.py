"""Resident memory follows the data."""

import os
import re
from pathlib import Path

import pytest

from data import assert_same_data, contents, fill, names
from nodes import LAPSED, wait_until

pytestmark = pytest.mark.skipif(b"libjemalloc" not in Path(LAPSED).read_bytes(), reason="needs jemalloc")

MB = 1 << 20
KEYS = names("key", 60_000)


def resident_bytes(node):
    return node.info("memory")["used_memory_rss"]


def scatter_keys(node):
    """Writes 60 MB, and deletes all but a sixteenth, which leaves something in nearly every page."""
    fill(node, KEYS, value_bytes=500)
    node.pipeline(("HSET", "hash", key, key.ljust(500)) for key in KEYS)
    doomed = [key for number, key in enumerate(KEYS) if number % 16]
    node.pipeline(command for key in doomed for command in [("DEL", key), ("HDEL", "hash", key)])


def test_fragmentation_is_undone_on_a_primary_and_its_replica(start, start_replica):
    primary = start(activedefrag="no")
    nodes = [primary, start_replica(primary, activedefrag="no")]
    scatter_keys(primary)
    assert_same_data(*nodes)
    expected = contents(primary)

    for node in nodes:
        assert node.call("MEMORY", "PURGE") == "OK"
        goal_bytes = resident_bytes(node) - 35 * MB
        assert node.info()["active_defrag_hits"] == 0
        node.call("CONFIG", "SET", "activedefrag", "yes")
        wait_until(lambda node=node, goal=goal_bytes: resident_bytes(node) < goal, "the memory to go back")
        wait_until(lambda node=node: not node.info()["active_defrag_running"], "the pass to end")
        assert contents(node) == expected


def test_it_is_on_by_default(primary):
    scatter_keys(primary)
    wait_until(lambda: primary.info()["active_defrag_hits"] > len(KEYS) // 32)


def test_waste_that_cannot_be_moved_is_given_up_on(start):
    node = start(activedefrag="no")
    listener = node.connect()
    channels = [key.ljust(500) for key in KEYS]
    listener.pipeline(("SUBSCRIBE", channel) for channel in channels)
    listener.pipeline(("UNSUBSCRIBE", channel) for number, channel in enumerate(channels) if number % 16)
    node.call("CONFIG", "SET", "activedefrag", "yes")
    wait_until(lambda: node.info()["active_defrag_passes"])
    until_us = node.info()["server_time_usec"] + 800_000  # three more looks at the waste
    wait_until(lambda: node.info()["server_time_usec"] > until_us)
    assert node.info()["active_defrag_passes"] == 1
    listener.close()


def heap_bytes_by_advice(node):
    """{"hg": bytes that may be in huge pages, "nh": bytes that may not}"""
    smaps = Path(f"/proc/{node.process.pid}/smaps").read_text()
    mappings = re.findall(r"^Rss: +(\d+) kB$.*?^VmFlags:(.*?)$", smaps, re.MULTILINE | re.DOTALL)
    return {advice: sum(int(kb) << 10 for kb, flags in mappings if advice in flags.split()) for advice in ["hg", "nh"]}


def test_only_full_parts_of_the_heap_may_be_in_huge_pages(start):
    modes = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    if not modes.exists() or "[madvise]" not in modes.read_text():
        pytest.skip("needs huge pages on request")
    node = start(activedefrag="no")
    fill(node, KEYS, value_bytes=1000)
    assert heap_bytes_by_advice(node)["hg"] > 50 * MB

    doomed = [key for number, key in enumerate(KEYS) if number // 100 % 2]
    node.pipeline(("DEL", key) for key in doomed)
    node.call("MEMORY", "PURGE")
    assert heap_bytes_by_advice(node)["nh"] > 25 * MB

    fill(node, names("new", len(KEYS)), value_bytes=1000)
    wait_until(lambda: heap_bytes_by_advice(node)["nh"] < 15 * MB, "the refilled ranges to be huge again")


def faults_ahead(node):
    """How many page faults that thread has taken, or None if the node has none."""
    for thread in Path(f"/proc/{node.process.pid}/task").iterdir():
        if (thread / "comm").read_text() == "fault-ahead\n":
            return int((thread / "stat").read_text().split()[9])
    return None


def test_a_growing_heap_is_faulted_in_ahead_and_the_rest_is_given_back(start):
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if (
        len(os.sched_getaffinity(0)) < 2
        or kernel < (5, 14)
        or int(Path("/proc/sys/vm/overcommit_memory").read_text()) == 2
    ):
        pytest.skip("needs two cores, MADV_POPULATE_WRITE and overcommit")
    node = start()
    wait_until(lambda: faults_ahead(node) is not None, "the thread to start")
    idle_faults = faults_ahead(node)
    fill(node, KEYS, value_bytes=1000)
    expected = contents(node)
    wait_until(lambda: faults_ahead(node) >= idle_faults + 5, "pages to be faulted in")

    def unused_huge_bytes():
        return heap_bytes_by_advice(node)["hg"] - node.info("memory")["allocator_active"]

    wait_until(lambda: unused_huge_bytes() < 0, "the pages ahead to go back")
    assert contents(node) == expected
