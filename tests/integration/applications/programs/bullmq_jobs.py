"""BullMQ's producer and worker: see jobs.py."""

import asyncio
import sys

import redis.asyncio
from bullmq import FlowProducer, Job, Queue, Worker
from jobs import ATTEMPTS, RUNS, answer, connect, perform

QUEUE = "jobs"


def settings():
    return {"connection": connect(redis.asyncio, decode_responses=True)}


async def submit(queue, batch):
    def node(kind):
        options = {"jobId": f"{batch}-{kind}", "attempts": ATTEMPTS, "delay": 100 if kind == "late" else 0}
        return {"name": kind, "queueName": QUEUE, "data": {}, "opts": options}

    for kind in RUNS:
        if kind == "last":
            await FlowProducer(settings()["connection"]).add(node("last") | {"children": [node("plain0")]})
        elif kind != "plain0":
            await queue.add(kind, {}, node(kind)["opts"])


async def states(queue, batch):
    found = {kind: await Job.fromId(queue, f"{batch}-{kind}") for kind in RUNS}
    return {kind: "failed" if await job.isFailed() else job.returnvalue for kind, job in found.items() if job}


async def process(job, _token):
    return await asyncio.to_thread(perform, job.id)


async def main():
    if sys.argv[1] == "work":
        worker = Worker(QUEUE, process, settings() | {"autorun": False, "runRetryDelay": 100})
        worker.on("error", lambda error, *_: print(repr(error), file=sys.stderr))
        await worker.run()
        return
    queue = Queue(QUEUE, settings())
    for verb, batch in map(str.split, sys.stdin):
        try:
            answer(await {"submit": submit, "states": states}[verb](queue, batch))
        except redis.RedisError as error:
            answer(str(error))


asyncio.run(main())
