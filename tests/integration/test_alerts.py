"""deploy/prometheus/, under promtool. Each story gives ten minutes of series, and all the alerts that fire in it."""

import json
import re
import subprocess

import pytest

from nodes import ROOT
from prometheus import DIRECTORY, PROMTOOL

ALERTS = DIRECTORY / "alerts.yml"
REPLICA = 'replica="b:6379",via=""'
ALWAYS, NEVER = "1x40", "0x40"


def node(instance, group="one", **series):
    """A sample every 15 s. A pair gives a series more labels, and None leaves it out."""
    found = []
    for name, given in {"up": ALWAYS, **series}.items():
        if given is not None:
            labels, values = given if isinstance(given, tuple) else (REPLICA * name.startswith("replica_"), given)
            name = name if name == "up" else f"lapse_{name}"
            labels = f'job="lapse",group="{group}",instance="{instance}",{labels}'
            found.append({"series": f"{name}{{{labels}}}", "values": values})
    return found


def sound(instance, group="one", **changes):
    """A primary with one replica, and nothing wrong but the changes."""
    series = {
        "is_primary": ALWAYS,
        "lacks_quorum": NEVER,
        "state_file_failing": NEVER,
        "replica_connected": ALWAYS,
        "replica_syncing": NEVER,
        "replica_lag_seconds": "0.5x40",
        "replica_full_syncs_total": "7x40",
        "data_bytes": "89x40",
        "maxmemory_bytes": "100x40",
        "maxmemory_policy": policy("noeviction"),
        "keys": ('db="0"', "100x40"),
        "expiring_keys": ('db="0"', "50x40"),
        "last_save_ok": ALWAYS,
        "last_log_write_ok": ALWAYS,
        "last_log_rewrite_ok": ALWAYS,
    }
    return node(instance, group, **series | changes)


def policy(name):
    return f'policy="{name}"', ALWAYS


def full(policy_name, **changes):
    return sound("a", data_bytes="99x40", maxmemory_policy=policy(policy_name), **changes)


TROUBLED_REPLICA = {"replica_lag_seconds": "9x40", "replica_full_syncs_total": "0+1x40"}
STORIES = {
    "all is well": (sound("a") + node("b", is_primary=NEVER, staleness_seconds="1x40"), {}),
    "a follower of Redis is cut off": (
        sound("a") + node("b", is_primary=NEVER, staleness_known=NEVER, primary_link_up=NEVER),
        {"LapseSourceLost": "b"},
    ),
    "only replicas": (node("a", is_primary=NEVER) + node("b", is_primary=NEVER), {"LapseNoPrimary": ""}),
    "all nodes down": (node("a", up=NEVER), {"LapseNoPrimary": "", "LapseNodeDown": "a"}),
    "a failover": (sound("a", is_primary="1x10 0x30") + node("b", is_primary="0x12 1x28"), {}),
    "two primaries": (sound("a") + sound("b"), {"LapseTwoPrimaries": ""}),
    "an old primary demoted late": (sound("a", is_primary="1x10 0x30") + node("b", is_primary="0x8 1x32"), {}),
    "no quorum": (sound("a", lacks_quorum=ALWAYS), {"LapseNoQuorum": "a"}),
    "a restarted primary without votes": (
        node("a", is_primary=NEVER, lacks_quorum=ALWAYS),
        {"LapseNoPrimary": "", "LapseNoQuorum": "a"},
    ),
    "a moment without quorum": (sound("a", lacks_quorum="0x9 1 1 0x30"), {}),
    "a replica cannot save its state": (
        sound("a") + node("b", is_primary=NEVER, state_file_failing=ALWAYS),
        {"LapseStateFileFailing": "b"},
    ),
    "a disk stalled once": (sound("a", state_file_failing="0x9 1 0x30"), {}),
    "a node down": (sound("a") + node("b", up=NEVER), {"LapseNodeDown": "b"}),
    "a node restarted": (sound("a", replica_connected="1x9 0 0 1x30") + node("b", up="1x9 0 0 1x30"), {}),
    "a replica gone": (sound("a", replica_connected=NEVER, replica_lag_seconds="9x40"), {"LapseReplicaDown": "a"}),
    "a replica cut off": (
        sound("a") + node("b", is_primary=NEVER, staleness_seconds="0+15x40"),
        {"LapseReplicaStale": "b"},
    ),
    "writes cannot be forwarded": (sound("a", forwarding_refusals_total="0+5x40"), {"LapseCannotReachPrimary": "a"}),
    "fresh reads fail": (sound("a", fresh_reads_refused_total="0+5x40"), {"LapseCannotReachPrimary": "a"}),
    "refusals in a slow failover": (sound("a", forwarding_refusals_total="0x9 5 9x30"), {}),
    "lag": (sound("a", replica_lag_seconds="1.5x40"), {"LapseReplicaLagging": "a"}),
    "a spike of lag": (sound("a", replica_lag_seconds="0x9 9 9 9 0x30"), {}),
    "lag in a full sync": (sound("a", replica_lag_seconds="9x40", replica_syncing=ALWAYS), {}),
    "three full syncs": (sound("a", replica_full_syncs_total="1x9 2x9 3x9 4x10"), {"LapseResyncLoop": "a"}),
    "two full syncs": (sound("a", replica_full_syncs_total="1x9 2x9 3x20"), {}),
    "a count of syncs that starts again": (sound("a", replica_full_syncs_total="9x9 0 1x30"), {}),
    "a relay's view is left to the primary": (
        sound("a")
        + sound("b", is_primary=NEVER, **TROUBLED_REPLICA)
        + sound("c", is_primary=NEVER, replica_connected=NEVER),
        {},
    ),
    "full without eviction": (full("noeviction"), {"LapseNearMemoryLimit": "a"}),
    "full of keys that it may evict": (full("allkeys-lru", expiring_keys=None), {}),
    "full with many TTLs": (full("volatile-lru"), {}),
    "full with few TTLs": (full("volatile-lru", expiring_keys=('db="0"', "5x40")), {"LapseNearMemoryLimit": "a"}),
    "a full replica": (full("noeviction", is_primary=NEVER) + sound("b"), {}),
    "no limit": (sound("a", maxmemory_bytes=NEVER), {}),
    "snapshots fail": (sound("a", last_save_ok=NEVER), {"LapseSavesFailing": "a"}),
    "rewrites fail": (sound("a", last_log_rewrite_ok=NEVER), {"LapseSavesFailing": "a"}),
    "every file fails": (sound("a", last_save_ok=NEVER, last_log_write_ok=NEVER), {"LapseSavesFailing": "a"}),
    "the log fails": (sound("a", last_log_write_ok=NEVER), {"LapseSavesFailing": "a"}),
    "one snapshot failed": (sound("a", last_save_ok="1x9 0 1x30"), {}),
}


def promtool(*arguments):
    result = subprocess.run([PROMTOOL, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode == 0, result.stdout
    return result.stdout


def check_rules(directory, series, **checks):
    tests = [{"interval": "15s", "input_series": series, **checks}]
    file = directory / "test.json"
    file.write_text(json.dumps({"rule_files": [str(ALERTS)], "evaluation_interval": "15s", "tests": tests}))
    promtool("test", "rules", file)


def test_the_configuration_and_its_rules_are_valid():
    assert str(ALERTS) in promtool("check", "config", DIRECTORY / "prometheus.yml")
    promtool("check", "rules", "--lint-fatal", ALERTS)


@pytest.mark.parametrize("story", STORIES)
def test_alerts_fire_in(story, tmp_path):
    series, alerts = STORIES[story]
    # A sound group beside it must neither hide an alert nor cause one.
    series = series + sound("z", group="other")
    check = {
        "expr": 'count by (alertname, group, instance) (last_over_time(ALERTS{alertstate="firing"}[10m]))',
        "eval_time": "10m",
        "exp_samples": [
            {"labels": f'{{alertname="{name}",group="one"' + (f',instance="{at}"}}' if at else "}"), "value": 1}
            for name, at in alerts.items()
        ],
    }
    check_rules(tmp_path, series, promql_expr_test=[check])


def test_no_quorum_names_the_nodes_own_missing_voters_and_the_way_out(tmp_path):
    series = sound("a", lacks_quorum=ALWAYS)
    for instance, address in ("a", "c:6379"), ("a", "b:6379"), ("z", "y:6379"):
        series += node(instance, up=None, missing_voter=(f'address="{address}"', ALWAYS))
    alert = {
        "exp_labels": {"job": "lapse", "group": "one", "instance": "a", "severity": "critical"},
        "exp_annotations": {
            "summary": "a refuses commands for want of voters. Missing: b:6379 c:6379. "
            "Bring them back or, if no other node leads, go on without them: CONFIG SET write-acks off"
        },
    }
    check = {"alertname": "LapseNoQuorum", "eval_time": "1m", "exp_alerts": [alert]}
    check_rules(tmp_path, series, alert_rule_test=[check])


def test_every_alert_has_a_story_and_is_documented():
    names = set(re.findall(r"alert: (\w+)", ALERTS.read_text()))
    assert names == {name for _, alerts in STORIES.values() for name in alerts}
    assert names == set(re.findall(r"`(Lapse[A-Z]\w+)`", (ROOT / "docs/monitoring.md").read_text()))
