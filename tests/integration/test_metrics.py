"""/metrics, and Prometheus's Redis exporter."""

import contextlib
import re
import subprocess
import time

import pytest

from data import fill, names, outlive
from nodes import LOOPBACK, ROOT, Node, free_port, frozen, wait_until
from prometheus import PROMTOOL

EXPORTER = ROOT / ".cache/redis-exporter/usr/bin/prometheus-redis-exporter"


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


def test_every_series_is_on_the_reference_page(primary, replica):
    page = (ROOT / "docs/info.md").read_text()
    for node in primary, replica:
        shown = re.findall(r"^# TYPE (\w+)", node.fetch("/metrics").text, re.MULTILINE)
        assert len(shown) > 80 and set(shown) <= set(re.findall(r"`(lapse_\w+)", page))


def test_commands_are_counted_and_timed_and_show_no_data(primary):
    primary.pipeline([("SET", "secret", "secret"), ("GET", "secret"), ("INCR", "secret"), ("GET",), ("secret",)])
    primary.pipeline([("GET", "absent")] * 1000)
    primary.call("EVAL", "for i = 1, 3e6 do end return redis.error_reply('SECRET x')", 0)
    metrics = primary.metrics()
    assert "secret" not in primary.fetch("/metrics").text.lower()
    assert (metrics["lapse_keyspace_hits_total"], metrics["lapse_keyspace_misses_total"]) == (1, 1000)
    assert metrics['lapse_commands_total{command="get"}'] == 1001
    assert metrics['lapse_command_duration_seconds_count{command="get"}'] == 1001
    assert metrics['lapse_command_errors_total{command="get",outcome="rejected"}'] == 1
    assert metrics['lapse_command_errors_total{command="incr",outcome="failed"}'] == 1

    seconds = metrics['lapse_command_duration_seconds_sum{command="eval"}']
    assert f"usec={round(seconds * 1e6)}," in primary.info()["cmdstat_eval"]
    bucket = re.compile(r'lapse_command_duration_seconds_bucket{command="eval",le="(.*)"}')
    buckets = {float(found[1]): count for name, count in metrics.items() if (found := bucket.match(name))}
    assert len(buckets) == 13 and buckets == {bound: seconds <= bound for bound in buckets}


def test_memory_evictions_and_keys_agree_with_info(primary):
    primary.configure(maxmemory="1mb", maxmemory_policy="allkeys-lru")
    fill(primary, names("key", 3000), value_bytes=1000)
    primary.pipeline([("SELECT", 3), ("SET", "one", 1), ("SET", "two", 2, "EX", 1000)])
    metrics, info = primary.metrics(), primary.info()
    assert metrics["lapse_evicted_keys_total"] == info["evicted_keys"] > 0
    assert metrics["lapse_data_bytes"] == info["used_memory"] - info["mem_not_counted_for_evict"]
    assert metrics["lapse_data_bytes"] <= metrics["lapse_maxmemory_bytes"] == 1 << 20
    assert (metrics['lapse_keys{db="3"}'], metrics['lapse_expiring_keys{db="3"}']) == (2, 1)


def test_each_reclaimed_key_has_a_cause_and_a_lateness(primary, replica):
    def causes():
        metrics = primary.metrics()
        return [metrics[f'lapse_expired_keys_total{{cause="{cause}"}}'] for cause in ("active", "lazy", "reported")]

    primary.configure(active_expire="off")
    started = time.monotonic()
    keys = names("key", 6)
    fill(primary, keys, "PX", 10)
    replica.catch_up(primary)
    outlive(150)
    primary.call("MGET", *keys[:2])
    replica.call("GET", keys[2])
    wait_until(lambda: causes() == [0, 2, 1])
    primary.configure(active_expire="deadline")
    wait_until(lambda: causes() == [3, 2, 1])
    primary.call("SET", "born dead", 1, "EXAT", 1)
    primary.pipeline([("SET", "killed", 1), ("EXPIREAT", "killed", 1)])
    wait_until(lambda: primary.call("DBSIZE") == 0)

    metrics = primary.metrics()
    assert metrics["lapse_reclaim_lateness_seconds_count"] == 6
    assert metrics['lapse_reclaim_lateness_seconds_bucket{le="0.131072"}'] == 0
    assert 0.14 <= metrics["lapse_reclaim_lateness_seconds_sum"] / 6 <= time.monotonic() - started
    assert replica.metrics()["lapse_hidden_expired_reads_total"] == 1
    primary.call("CONFIG", "RESETSTAT")
    assert primary.metrics()["lapse_reclaim_lateness_seconds_count"] == 0


def test_a_failed_save_shows(primary):
    assert primary.metrics()["lapse_last_save_ok"] == 1
    (primary.directory / "dump.rdb.lapse/in the way").mkdir(parents=True)
    assert primary.call("SAVE") != "OK"
    metrics = primary.metrics()
    assert (metrics["lapse_last_save_ok"], metrics["lapse_last_log_write_ok"]) == (0, 1)


def test_a_replica_is_shown_as_it_lags_catches_up_and_leaves(primary, replica, start_replica):
    def shown(name, node=replica, via=""):
        return primary.metrics().get(f'lapse_replica_{name}{{replica="{LOOPBACK}:{node.port}",via="{via}"}}')

    below = start_replica(replica)
    wait_until(lambda: shown("connected", below, f"{LOOPBACK}:{replica.port}") == 1)
    states = ["lag_seconds", "syncing", "sync_progress_ratio", "full_syncs_total", "resumes_total"]
    assert [shown(name) for name in states] == [0, 0, 1, 1, 0]
    with frozen(replica):
        started = time.monotonic()
        primary.call("SET", "key", "x" * 1000)
        outlive(300)
        assert 0.3 <= shown("lag_seconds") <= time.monotonic() - started + 0.01
        assert shown("behind_bytes") > 1000
    wait_until(lambda: shown("lag_seconds") == 0)
    assert shown("delay_seconds_sum") >= 0.29
    peaks = "lapse_staleness_peak_seconds"
    wait_until(lambda: (now := replica.metrics())[f"{peaks}_count"] > now[f'{peaks}_bucket{{le="0.262144"}}'])
    replica.stop()
    wait_until(lambda: shown("connected") == 0)


def test_ipv6_addresses_are_named_in_brackets(primary, start_replica):
    middle = start_replica(primary, replica_announce_ip="fd00::1")
    last = start_replica(middle, replica_announce_ip="fd00::2")
    series = f'lapse_replica_connected{{replica="[fd00::2]:{last.port}",via="[fd00::1]:{middle.port}"}}'
    wait_until(lambda: primary.metrics().get(series) == 1)
    assert f"Replica [fd00::1]:{middle.port} " in primary.log()


def test_voters_and_term_agree_with_info(primary, replica, start_replica):
    nodes = [primary, replica, start_replica(primary)]
    for node in nodes:
        node.call("PUBLISH", "__sentinel__:hello", "127.0.0.1,26379,id,0,cache,127.0.0.1,6379,0")
    wait_until(lambda: primary.info()["write_acks"] == "quorum", "the voters to agree")
    metrics = primary.metrics()
    voters = {name: value for name, value in metrics.items() if name.startswith("lapse_voter")}
    assert voters == {f'lapse_voter{{address="{LOOPBACK}:{node.port}"}}': 1 for node in nodes}
    assert metrics["lapse_term"] == primary.info()["failover_term"]


@pytest.fixture
def export(tmp_path_factory, cleanup):
    """export(node) returns what the Redis exporter makes of it."""

    def scrape(node):
        port = free_port()
        flags = [f"-redis.addr=redis://{LOOPBACK}:{node.port}", f"-web.listen-address={LOOPBACK}:{port}"]
        exporter = Node([EXPORTER, *flags], tmp_path_factory.mktemp("exporter"), port)
        exporter.http_port = port
        exporter.launch()
        cleanup.callback(exporter.kill)

        def answer():
            with contextlib.suppress(ConnectionRefusedError):
                return exporter.metrics()

        metrics = wait_until(answer, "the exporter")
        assert "level=error" not in exporter.log()
        return metrics

    return scrape


def test_redis_exporter_reads_a_primary_and_a_replica(primary, replica, export):
    primary.pipeline([("SET", "one", 1), ("SET", "two", 2, "EX", 1000)])
    replica.catch_up(primary)
    offset = primary.info()["master_repl_offset"]
    wait_until(lambda: f"offset={offset}," in primary.info()["slave0"])
    assert ",lag_ms=" in primary.info()["slave0"]
    exported = {}
    for node in primary, replica:
        node.call("GET", "one")
        metrics = exported[node] = export(node)
        assert (metrics["redis_up"], metrics['redis_exporter_last_scrape_error{err=""}']) == (1, 0)
        assert metrics['redis_commands_total{cmd="get"}'] == metrics["redis_keyspace_hits_total"] == 1
        assert (metrics['redis_db_keys{db="db0"}'], metrics['redis_db_keys_expiring{db="db0"}']) == (2, 1)
        assert metrics["redis_memory_used_bytes"] > 0

    labels = f'{{slave_ip="{LOOPBACK}",slave_port="{replica.port}",slave_state="online"}}'
    assert exported[primary]["redis_connected_slaves"] == 1
    assert exported[primary][f"redis_connected_slave_offset_bytes{labels}"] == offset
    assert exported[primary][f"redis_connected_slave_lag_seconds{labels}"] >= 0
    assert exported[replica][f'redis_master_link_up{{master_host="{LOOPBACK}",master_port="{primary.port}"}}'] == 1
