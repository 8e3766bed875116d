"""A real Celery worker, with Lapse as its broker and its result store."""

import os
import subprocess
import sys

import pytest
from celery import Celery, chord

from applications.running import PROGRAMS, url
from resp import TIMEOUT_S


@pytest.fixture
def app(primary, cleanup):
    environment = {"CELERY_BROKER_URL": url(primary), "CELERY_RESULT_BACKEND": url(primary, 1)}
    command = [sys.executable, "-B", "-m", "celery", "--app=tasks", "worker", "--concurrency=2", "--without-mingle"]
    worker = cleanup.enter_context(subprocess.Popen(command, cwd=PROGRAMS, env=os.environ | environment))
    cleanup.callback(worker.terminate)
    return cleanup.enter_context(Celery(broker=url(primary), backend=url(primary, 1)))


def test_a_worker_runs_tasks_and_the_results_reach_the_replica(primary, replica, app):
    first = app.send_task("tasks.add", (2, 3))
    assert first.get(3 * TIMEOUT_S) == 5
    assert app.send_task("tasks.succeed_at_last").get(TIMEOUT_S) == 2
    with pytest.raises(TypeError):
        app.send_task("tasks.add", (2, "three")).get(TIMEOUT_S)

    sums = [app.signature("tasks.add", (n, n)) for n in range(20)]
    assert chord(sums, app=app)(app.signature("tasks.total")).get(TIMEOUT_S) == 380
    [answer] = app.control.ping(timeout=TIMEOUT_S, limit=1)
    assert list(answer.values()) == [{"ok": "pong"}]

    replica.catch_up(primary)
    with Celery(backend=url(replica, 1), set_as_current=False) as observer:
        assert observer.backend.get_task_meta(first.id)["result"] == 5
    assert replica.call("LLEN", "celery") == 0
