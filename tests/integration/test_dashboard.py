"""The queries of deploy/grafana/ and deploy/prometheus/, in a real Prometheus that scrapes real nodes."""

import contextlib
import itertools
import json
import math
import re
import time

import pytest

from nodes import LOOPBACK, ROOT, free_port, wait_until
from prometheus import DIRECTORY, Prometheus
from voter_faults import seat_voters, unwritable_state_file

GRAFANA = ROOT / "deploy/grafana"
DASHBOARD = json.loads((GRAFANA / "dashboards/lapse.json").read_text())
PATIENCE_S = 60


@pytest.fixture
def primary(start):
    return start(http_port=free_port(), maxmemory="8mb", maxmemory_policy="allkeys-lru")


@pytest.fixture
def replicas(start_replica, primary):
    return [start_replica(primary, http_port=free_port()) for _ in range(2)]


@pytest.fixture
def prometheus(tmp_path, cleanup, primary, replicas):
    server = cleanup.enter_context(contextlib.closing(Prometheus(tmp_path, [primary, *replicas])))
    server.wait_until_ready()
    wait_until(lambda: [value for _, value in server.query("sum(up)")] == [3], "the first scrapes", PATIENCE_S)
    return server


def apply_load(primary, replica, turn):
    """Hits, misses, expiries and, after some turns, evictions."""
    primary.pipeline([("SET", f"key:{turn}:{i}", "x" * 10_000) for i in range(100)])
    primary.call("SET", f"brief:{turn}", "x", "PX", 1)
    primary.call("GET", f"key:{turn}:99")
    replica.call("GET", "missing")


def test_every_panel_has_data(prometheus, primary, replicas):
    [variable] = DASHBOARD["templating"]["list"]
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
    [group] = prometheus.get(f"label/{label}/values", **{"match[]": selector})

    def has_data(target):
        found = prometheus.query(target["expr"].replace("$group", group).replace("$__rate_interval", "1m"))
        named = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
        legends = {tuple(labels[name] for name in named) for labels, _ in found}
        assert len(legends) == len(found), f"two lines have one name in {target}"
        return any(math.isfinite(value) for _, value in found)

    empty = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
    give_up = time.monotonic() + PATIENCE_S
    for turn in itertools.count():
        apply_load(primary, replicas[0], turn)
        if not (empty := [target for target in empty if not has_data(target)]):
            break
        assert time.monotonic() < give_up, empty


def test_the_alerts_see_real_nodes(prometheus, primary, replicas):
    def raised():
        return {labels["alertname"]: labels for labels, _ in prometheus.query("ALERTS")}

    primary.pipeline([("SET", f"key:{i}", "x" * 10_000, "EX", 1000) for i in range(1000)])
    for name in set(re.findall(r"lapse_\w+[a-z]\b", (DIRECTORY / "alerts.yml").read_text())) - {"lapse_missing_voter"}:
        wait_until(lambda name=name: prometheus.query(name), name)
    wait_until(lambda: prometheus.query("lapse_evicted_keys_total > 0") and not raised(), "a full cache to be fine")

    primary.configure(maxmemory_policy="noeviction")
    replicas[0].kill()
    expected = {"LapseNearMemoryLimit", "LapseNodeDown", "LapseReplicaDown"}
    wait_until(lambda: raised().keys() == expected, expected)
    assert raised()["LapseReplicaDown"]["replica"] == f"{LOOPBACK}:{replicas[0].port}"


def test_the_alerts_see_a_failing_state_file_and_missing_voters(prometheus, primary, replicas):
    def is_raised(alert, node):
        return prometheus.query(f'ALERTS{{alertname="{alert}",instance="{LOOPBACK}:{node.http_port}"}}')

    seat_voters(primary, *replicas)
    with unwritable_state_file(replicas[0]):
        wait_until(lambda: is_raised("LapseStateFileFailing", replicas[0]), "the alert of the state file")
    for replica in replicas:
        replica.kill()
    wait_until(lambda: is_raised("LapseNoQuorum", primary), "the alert of the quorum")
    missing = {f"{LOOPBACK}:{replica.port}" for replica in replicas}
    wait_until(lambda: {each["address"] for each, _ in prometheus.query("lapse_missing_voter")} == missing, missing)


def test_the_dashboard_uses_the_provisioned_data_source():
    [uid] = re.findall(r"uid: (\w+)", (GRAFANA / "datasources/prometheus.yml").read_text())
    assert {each["datasource"]["uid"] for each in DASHBOARD["panels"] + DASHBOARD["templating"]["list"]} == {uid}
