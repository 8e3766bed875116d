"""A resolver that does not answer holds up nothing but the lookups of names."""

import pytest

from nodes import preloaded, wait_until


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return preloaded("dead_resolver.c", tmp_path_factory.mktemp("resolver"))


def lookups(node):
    notes = node.directory / "lookups"
    return notes.read_text().split() if notes.exists() else []


def get_stuck(node, name):
    assert node.call("REPLICAOF", name, 6379) == "OK"
    wait_until(lambda: name in lookups(node), "the lookup to begin")


@pytest.fixture
def stuck(start, binary):
    """A node with as many lookups under way as libuv runs at once."""
    node = start(binary=binary)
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


def test_freeing_shares_no_queue_with_lookups_and_files(start, binary):
    node = start(binary=["env", "UV_THREADPOOL_SIZE=1", *binary])
    if not node.info()["allocator_allocated"]:
        pytest.skip("a sanitizer's build has no allocator figures")
    node.call("SETRANGE", "large", 64 << 20, "x")
    get_stuck(node, "slow.invalid")
    node.call("REPLICAOF", "NO", "ONE")
    assert node.call("DEL", "large") == 1
    wait_until(lambda: node.info()["allocator_allocated"] < 32 << 20, "the value to be freed")
