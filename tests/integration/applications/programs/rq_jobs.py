"""RQ's producer and worker: see jobs.py."""

import sys
from datetime import timedelta

import redis
from jobs import ATTEMPTS, RUNS, answer, connect, perform
from redis.backoff import ConstantBackoff
from rq import Queue, Retry, Worker

# Without retries, RQ's scheduler dies in a failover.
queue = Queue(connection=connect(redis, retry=redis.retry.Retry(ConstantBackoff(0.1), 600)))


def submit(batch):
    for kind in RUNS:
        name = f"{batch}-{kind}"
        options = {"job_id": name, "retry": Retry(ATTEMPTS - 1)}
        if kind == "late":
            queue.enqueue_in(timedelta(milliseconds=100), perform, name, **options)
        else:
            queue.enqueue(perform, name, depends_on=f"{batch}-plain0" if kind == "last" else None, **options)


def states(batch):
    found = {kind: queue.fetch_job(f"{batch}-{kind}") for kind in RUNS}
    return {kind: "failed" if job.is_failed else job.return_value() for kind, job in found.items() if job}


if __name__ == "__main__" and sys.argv[1] == "work":
    Worker([queue], connection=queue.connection).work(with_scheduler=True)
elif __name__ == "__main__":
    for verb, batch in map(str.split, sys.stdin):
        try:
            answer({"submit": submit, "states": states}[verb](batch))
        except redis.RedisError as error:
            answer(str(error))
