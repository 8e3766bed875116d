"""/metrics, and Prometheus's Redis exporter."""

import subprocess

import pytest

from nodes import ROOT, free_port

PROMTOOL = ROOT / ".cache/prometheus/usr/bin/promtool"


@pytest.fixture
def primary(start):
    return start(http_port=free_port())


@pytest.fixture
def replica(start_replica, primary):
    return start_replica(primary, http_port=free_port())


def test_promtool_has_no_complaint(primary, replica):
    primary.configure(appendonly="yes")
    primary.pipeline([("SET", "key", "value"), ("INCR", "key"), ("GET",), ("CLIENT", "ID")])
    replica.catch_up(primary)
    for node in primary, replica:
        text = node.fetch("/metrics").text
        checked = subprocess.run([PROMTOOL, "check", "metrics"], input=text, capture_output=True, text=True)
        assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
        assert node.metrics()["lapse_is_primary"] == (node is primary)
