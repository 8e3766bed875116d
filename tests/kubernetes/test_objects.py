"""What Helm and the API server make of the chart. No container runs."""

import re
import subprocess

import pytest

from control_plane import CHART, ROOT, HelmError, Namespace, helm, wait_for

PROMTOOL = ROOT / ".cache/prometheus/usr/bin/promtool"
MONITORING = "monitoring.coreos.com"
PLACEMENT = {
    "podAnnotations": {"example.com/team": "a: b"},
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"key": "cache", "operator": "Exists"}],
}
EVERYTHING = {
    "fullnameOverride": "x" * 43,
    "image": {"repository": "example.com/lapse", "tag": "1", "pullSecrets": ["registry"]},
    "passwordSecret": {"name": "123", "key": "yes"},
    "tls": {"secretName": "certificates", "requireClientCertificates": True},
    "service": {"type": "LoadBalancer", "port": 7000, "annotations": {"example.com/internal": "true"}},
    "spread": "preferred",
    "nodes": {"count": 5, "storage": {"className": "fast"}, "config": {"appendonly": True}, **PLACEMENT},
    "sentinels": PLACEMENT,
    "prometheus": {"podMonitor": True, "rules": True, "labels": {"release": "prometheus"}},
}


@pytest.fixture(scope="module")
def operator_kinds(plane):
    """The Prometheus Operator's own definitions are not at hand. These accept any fields."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in "PodMonitor", "PrometheusRule":
        plural = f"{kind.lower()}s"
        spec = {
            "group": MONITORING,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        definition = {"metadata": {"name": f"{plural}.{MONITORING}"}, "spec": spec}
        plane.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_lint(values):
    helm("lint", "--strict", CHART, values=values)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"nodes": {"count": 2}}, r"nodes.count.*3"),
        ({"nodes": {"cuont": 5}}, "cuont"),
        ({"nodes": {"resources": {"limits": {"memory": None}}}}, "memory"),
        ({"nodes": {"maxmemoryPercent": 100}}, "maxmemoryPercent.*90"),
        ({"nodes": {"drainSeconds": 100}}, "at least 30 more"),
        ({"nodes": {"config": {"RequirePass": "secret"}}}, "comes from passwordSecret"),
        ({"nodes": {"config": {"hz": "10\nrequirepass secret"}}}, "one line"),
        ({"nodes": {"config": {"save": ""}}}, "would lose the data"),
        ({"tls": {"requireClientCertificates": True}}, "needs tls.secretName"),
        ({"fullnameOverride": "x" * 44}, "at most 43"),
    ],
)
def test_bad_values_get_an_error_with_the_cause(values, cause):
    with pytest.raises(HelmError, match=cause):
        helm("template", CHART, values=values)


def test_directives_are_written_as_lapse_reads_them():
    config = {"appendonly": True, "repl-backlog-size": 100_000_000, "save": ""}
    lines = map(str.strip, helm("template", CHART, values={"nodes": {"config": config}}).splitlines())
    assert {"appendonly yes", "repl-backlog-size 100000000", 'save ""'} <= set(lines)


@pytest.mark.parametrize(("values", "count"), [({}, 6), (EVERYTHING, 8)], ids=["defaults", "everything"])
def test_all_pods_are_admitted_at_once_at_the_restricted_level(plane, operator_kinds, values, count):
    namespace = Namespace(plane)
    namespace.install(values)
    wait_for(lambda: len(namespace.list("pods")) == count, "the pods")


def test_that_level_refuses_other_pods(plane):
    namespace = Namespace(plane)
    namespace.install({"podSecurityContext": {"runAsNonRoot": False}})
    wait_for(lambda: any("violates PodSecurity" in each["message"] for each in namespace.list("events")), "a refusal")
    assert not namespace.list("pods")


def test_rules_are_those_of_the_compose_stack(tmp_path):
    rendered = helm("template", CHART, "--show-only=templates/prometheus.yaml", values={"prometheus": {"rules": True}})
    (tmp_path / "rules.yml").write_text(rendered.partition("\nspec:")[2])
    checked = subprocess.run([PROMTOOL, "check", "rules", tmp_path / "rules.yml"], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
    alerts = re.findall(r"alert: (\w+)", (ROOT / "deploy/prometheus/alerts.yml").read_text())
    assert alerts
    assert re.findall(r"alert: (\w+)", rendered) == alerts
