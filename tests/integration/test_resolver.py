"""A resolver that does not answer holds up nothing but the lookups of names."""

import os
import subprocess
from pathlib import Path

import pytest

from nodes import LAPSED, wait_until


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    library = tmp_path_factory.mktemp("resolver") / "dead_resolver.so"
    source = Path(__file__).with_name("dead_resolver.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    return ["env", f"LD_PRELOAD={library}", f"ASAN_OPTIONS={os.getenv('ASAN_OPTIONS', '')}:verify_asan_link_order=0"]


def lookups(node):
    notes = node.directory / "lookups"
    return notes.read_text().split() if notes.exists() else []


def get_stuck(node, name):
    assert node.call("REPLICAOF", name, 6379) == "OK"
    wait_until(lambda: name in lookups(node), "the lookup to begin")


@pytest.fixture
def stuck(start, environment):
    """A node with as many lookups under way as libuv runs at once."""
    node = start(binary=[*environment, LAPSED])
    get_stuck(node, "slow1.invalid")
    get_stuck(node, "slow2.invalid")
    return node


def test_an_address_is_followed_at_once(stuck, primary):
    stuck.call("REPLICAOF", *primary.address)
    stuck.wait_until_synced()


def test_a_name_that_is_no_longer_wanted_is_not_looked_up(stuck):
    stuck.call("REPLICAOF", "slow3.invalid", 6379)
    stuck.call("REPLICAOF", "slow4.invalid", 6379)
    (stuck.directory / "answer").touch()
    wait_until(lambda: lookups(stuck).count("slow4.invalid") > 1, "a second attempt")
    assert "slow3.invalid" not in lookups(stuck)


def test_the_node_stops(stuck):
    stuck.stop()
    assert "Stopped" in stuck.log()


def test_freeing_shares_no_queue_with_lookups_and_files(start, environment):
    node = start(binary=[*environment, "UV_THREADPOOL_SIZE=1", LAPSED])
    if not node.info()["allocator_allocated"]:
        pytest.skip("a sanitizer's build has no allocator figures")
    node.call("SETRANGE", "large", 64 << 20, "x")
    get_stuck(node, "slow.invalid")
    node.call("REPLICAOF", "NO", "ONE")
    assert node.call("DEL", "large") == 1
    wait_until(lambda: node.info()["allocator_allocated"] < 32 << 20, "the value to be freed")
