"""The chart's pods at work. Their logs go into build/pod-logs/. The image is `lapse`, or the one in LAPSE_IMAGE."""

import contextlib
import os
import urllib.error

import pytest
import redis

from control_plane import ROOT
from drills import images
from drills.docker import docker
from release import NAME, install

LOGS = ROOT / "build/pod-logs"


@pytest.fixture(scope="module")
def image():
    if "LAPSE_IMAGE" not in os.environ:
        images.build(with_lapse=True, binary=None, say=print)
    return os.environ.get("LAPSE_IMAGE", images.LAPSE)


def switch_to_one_of(release, numbers):
    """Gives those nodes all seats that they can fill, and one of them the lead."""
    others = set(range(release.values["nodes"].get("count", 3))) - numbers
    for number in others:
        release.call(f"node-{number}", "CONFIG", "SET", "replica-priority", 0)

    def has_switched():
        primary, voters = release.voters()
        if primary in others:
            with contextlib.suppress(redis.ResponseError):
                release.call("sentinel-0", "SENTINEL", "FAILOVER", "lapse")
        is_known = f"-node-{primary}." in release.call("sentinel-0", "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "lapse")[0]
        return primary in numbers and is_known and (voters <= numbers or len(numbers) < 3)

    release.wait_for(has_switched, "the switch")
    for number in others:
        release.call(f"node-{number}", "CONFIG", "SET", "replica-priority", 100)


class TestWithoutTls:
    @pytest.fixture(scope="class")
    @staticmethod
    def release(plane, image, tmp_path_factory):
        with install(plane, image, tmp_path_factory.mktemp("pods"), LOGS / "plain", has_tls=False) as release:
            yield release

    def test_new_group_has_voters_and_a_share_of_the_pods_memory(self, release):
        info = release.call("node-0", "INFO")
        assert info["write_acks"] == "quorum"
        assert info["maxmemory"] == pytest.approx(0.7 * 2**30, rel=0.01)

    @pytest.mark.parametrize("pod", ["node-1", "sentinel-1"])
    def test_password_is_needed_and_is_in_no_command_line_or_object(self, release, pod):
        with pytest.raises(redis.AuthenticationError):
            release.call(pod, "INFO", password=None)
        container = release.kubelet.running()[f"{NAME}-{pod}"].docker_name
        shown = docker("exec", container, "sh", "-c", "cat /proc/1/cmdline /proc/1/environ /etc/lapse/*")
        assert "requirepass f" not in shown
        assert "\\x72\\x65\\x71" not in shown

    def test_scaling_from_seven_to_three_with_all_voters_among_those_that_go(self, release):
        with release.plain_clients():
            staying = release.kubelet.running()
            release.upgrade(count=7)
            switch_to_one_of(release, {3, 4, 5, 6})
            with release.plain_clients():  # these also connect to the nodes that go
                release.upgrade(count=3)
            assert release.kubelet.running() == staying
            release.wait_for(lambda: release.voters()[1] == {0, 1, 2}, "the seats to move")

    def test_first_node_that_loses_its_volume_does_not_lead_alone(self, release):
        with release.plain_clients():
            release.replace_pods([f"{NAME}-node-0"], wiped=[f"{NAME}-node-0"])
            assert release.call("node-0", "INFO")["role"] == "slave"

    def test_sentinel_reaches_a_node_at_its_new_address(self, release):
        def is_seen():
            replicas = release.call("sentinel-0", "SENTINEL", "REPLICAS", "lapse")
            return release.call("node-0", "INFO")["run_id"] in str(replicas)

        release.replace_pods([f"{NAME}-node-0"])
        release.wait_for(is_seen, "Sentinel to see the new run")

    def test_budget_lets_one_node_be_evicted_at_a_time(self, release):
        def evict(number):
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": f"{NAME}-node-{number}"}}
            try:
                return release.namespace.request("POST", f"pods/{NAME}-node-{number}/eviction", eviction)
            except urllib.error.HTTPError as error:
                if error.code != 429:
                    raise

        release.kubelet.starts_pods = False
        release.wait_for(lambda: evict(1), "an eviction")
        assert not evict(2)


class TestWithTls:
    @pytest.fixture(scope="class")
    @staticmethod
    def release(plane, image, tmp_path_factory):
        with install(plane, image, tmp_path_factory.mktemp("pods"), LOGS / "tls", has_tls=True) as release:
            yield release

    def test_rolling_update_of_nodes_and_sentinels(self, release):
        with release.plain_clients():
            old = set(release.kubelet.running().values())
            release.values["sentinels"] = {"downAfterMilliseconds": 2500}
            release.upgrade(config={"maxmemory-policy": "volatile-lru"})
            assert not old & set(release.kubelet.running().values())
        assert release.call("node-0", "INFO")["maxmemory_policy"] == "volatile-lru"

    def test_start_after_all_pods_were_stopped(self, release):
        with release.plain_clients():
            release.replace_pods(list(release.kubelet.running()))
