"""pydocket's producer and worker: see jobs.py."""

import asyncio
import logging
import sys
from datetime import UTC, datetime, timedelta

import redis
from docket import CurrentDocket, Docket, ExecutionState, Retry, Worker
from jobs import ATTEMPTS, GROUP, HOST, RUNS, answer, perform, ports

MOMENT = timedelta(milliseconds=100)


async def task(name, retry=Retry(ATTEMPTS), docket=CurrentDocket()):  # noqa: B008
    result = await asyncio.to_thread(perform, name)
    if name.endswith("plain0"):
        follower = name.replace("plain0", "last")
        await docket.add(task, key=follower)(follower)
    return result


async def submit(docket, batch):
    for kind in RUNS:
        when = datetime.now(UTC) + MOMENT if kind == "late" else None
        if kind != "last":
            await docket.add(task, when, key=f"{batch}-{kind}")(f"{batch}-{kind}")


async def outcome(execution):
    if execution.state == ExecutionState.COMPLETED:
        return await execution.get_result()
    return "failed" if execution.state == ExecutionState.FAILED else None


async def states(docket, batch):
    found = {kind: await docket.get_execution(f"{batch}-{kind}") for kind in RUNS}
    return {kind: await outcome(execution) for kind, execution in found.items() if execution}


async def main():
    hosts = ",".join(f"{HOST}:{port}" for port in ports())
    async with Docket(url=f"redis+sentinel://{hosts}/{GROUP}" if "," in hosts else f"redis://{hosts}") as docket:
        docket.register(task)
        if sys.argv[1] == "work":
            logging.basicConfig(level=logging.INFO)
            async with Worker(docket, concurrency=1, reconnection_delay=MOMENT, scheduling_resolution=MOMENT) as worker:
                await worker.run_forever()
        while line := await asyncio.to_thread(sys.stdin.readline):
            verb, batch = line.split()
            try:
                answer(await {"submit": submit, "states": states}[verb](docket, batch))
            except redis.RedisError as error:
                answer(str(error))


asyncio.run(main())
