"""RQ, BullMQ and pydocket run each job as often as they do on Redis, which the slow half of these tests confirms."""

import collections
import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest

from applications.programs.jobs import RUNS
from applications.running import PROGRAMS
from data import fill, names
from nodes import wait_until, wait_until_following


class Application:
    """A producer and a worker, each in a process of its own."""

    def __init__(self, library, servers, directory, cleanup):
        self.command = [sys.executable, "-B", PROGRAMS / f"{library}_jobs.py"]
        self.server = ",".join(str(server.port) for server in servers)
        self.directory, self.cleanup = directory, cleanup
        self.last_answer = None
        self.gate = directory / "gate"
        (directory / "runs").touch()
        self.producer = self.launch("produce", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def launch(self, part, **settings):
        command = [*self.command, part, self.server]
        process = subprocess.Popen(command, cwd=self.directory, start_new_session=True, **settings)
        self.cleanup.enter_context(process)
        self.cleanup.callback(kill_with_children, process)
        return process

    def ask(self, *words):
        print(*words, file=self.producer.stdin, flush=True)
        answer = json.loads(self.producer.stdout.readline())
        if answer != self.last_answer:
            print(*words, answer)
        self.last_answer = answer
        return answer

    def submit(self, batch):
        assert self.ask("submit", batch) is None

    def runs(self):
        return collections.Counter((self.directory / "runs").read_text().split())

    def expect_done(self, *batches):
        """Waits until the server has each job's result, and checks that these jobs and no others have run."""
        runs = {f"{batch}-{kind}": count for batch in batches for kind, count in RUNS.items()}
        wait_until(lambda: self.runs().total() >= sum(runs.values()), "the jobs to run")
        for batch in batches:
            wait_until(lambda batch=batch: self.ask("states", batch) == results_of(batch), "the jobs' results")
        assert self.runs() == runs


def kill_with_children(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def results_of(batch):
    return {kind: "failed" if kind == "doomed" else f"{batch}-{kind}".upper() for kind in RUNS}


@pytest.fixture(params=["lapse", pytest.param("redis", marks=pytest.mark.slow)])
def start_group(request, start, start_oracle):
    """start_group(replicas, **options) returns a primary and its replicas."""
    start_node = start if request.param == "lapse" else start_oracle

    def start_all(replica_count, **options):
        nodes = [start_node(repl_diskless_sync_delay=0, **options)]
        nodes += [start_node(repl_diskless_sync_delay=0, replicaof=nodes[0].address) for _ in range(replica_count)]
        wait_until_following(nodes[0], nodes[1:])
        return nodes

    return start_all


@pytest.fixture(params=["rq", "bullmq", "docket"])
def start_application(request, tmp_path, cleanup):
    return lambda *servers: Application(request.param, servers, tmp_path, cleanup)


def test_each_job_runs_as_often_as_it_should_and_the_replica_has_the_results(start_group, start_application):
    primary, replica = start_group(1)
    application = start_application(primary)
    application.submit("waiting")
    application.launch("work")
    application.expect_done("waiting")
    application.submit("fresh")
    application.expect_done("waiting", "fresh")
    replica.catch_up(primary)
    replica.call("REPLICAOF", "NO", "ONE")
    assert start_application(replica).ask("states", "fresh") == results_of("fresh")


def test_a_failover_in_the_middle_of_a_job_loses_and_repeats_none(start_group, start_application, watch):
    old, *replicas = nodes = start_group(2)
    group = watch(*nodes)
    application = start_application(*group.sentinels)
    worker = application.launch("work")
    application.submit("before")
    application.expect_done("before")
    application.gate.touch()
    application.submit("during")
    wait_until(lambda: application.runs()["during-gated"], "a job to be running")

    # A write whose reply is lost would be sent again, and Redis would lose one that is not yet on a replica.
    os.killpg(worker.pid, signal.SIGSTOP)
    wait_until_following(old, replicas)
    old.kill()
    os.killpg(worker.pid, signal.SIGCONT)
    new = group.wait_for_primary(replicas)
    wait_until_following(new, [node for node in replicas if node is not new])
    application.gate.unlink()
    application.expect_done("before", "during")
    application.submit("after")
    application.expect_done("before", "during", "after")


def test_jobs_run_beside_a_cache_that_fills_the_node(start_group, start_application):
    primary, _ = start_group(1, maxmemory="8mb", maxmemory_policy="volatile-lru")
    # Results have TTLs too, and Redis counts idle time in whole seconds. So the cached pages have to be clearly older.
    payload = primary.pipeline([["SET", "page", "x" * 1000], ["DUMP", "page"]])[1]
    primary.pipeline(["RESTORE", key, 1_000_000, payload, "IDLETIME", 3600] for key in names("page", 9000))
    evicted = primary.info()["evicted_keys"]
    application = start_application(primary)
    application.launch("work")
    for batch in ["first", "second"]:
        application.submit(batch)
        fill(primary, names(batch, 200), "EX", 1000, value_bytes=1000)
    application.expect_done("first", "second")
    assert primary.info()["evicted_keys"] > evicted > 0


def test_a_full_node_refuses_new_jobs_and_keeps_those_that_it_has(start_group, start_application):
    primary, _ = start_group(1, maxmemory_policy="noeviction")
    application = start_application(primary)
    application.submit("accepted")
    primary.call("SET", "ballast", "x" * 8_000_000)
    primary.configure(maxmemory="6mb")
    assert "maxmemory" in application.ask("submit", "refused")
    primary.call("DEL", "ballast")
    wait_until(lambda: primary.call("SET", "room", 1) == "OK", "room, which Redis's buffer for its replica also takes")
    application.launch("work")
    application.expect_done("accepted")
    assert application.ask("states", "refused") == {}


@pytest.mark.parametrize("start_application", ["bullmq"], indirect=True)
def test_a_worker_goes_on_once_a_full_node_has_room_again(start_group, start_application):
    """On both servers, RQ's worker quits instead, and pydocket's leaves a job for its redelivery timeout."""
    primary, _ = start_group(1, maxmemory_policy="noeviction")
    application = start_application(primary)
    application.gate.touch()
    application.submit("batch")
    application.launch("work")
    wait_until(lambda: application.runs()["batch-gated"], "a job to be running")
    primary.call("SET", "ballast", "x" * 8_000_000)
    primary.configure(maxmemory="6mb")
    application.gate.unlink()
    wait_until(lambda: "errorstat_OOM" in primary.info(), "the worker to be refused")
    primary.call("DEL", "ballast")
    application.expect_done("batch")
