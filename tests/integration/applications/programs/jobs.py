"""What the job queues' programs share. Each is run as `PROGRAM produce|work SERVER`.

SERVER is a port on loopback, or the ports of three Sentinels, with commas. A producer reads lines such as
`submit monday` or `states monday`, and answers each with a line of JSON. Each time that a job starts, it leaves its
name in the file `runs` of the working directory, so the count does not depend on the server.
"""

import json
import sys
import time
from pathlib import Path

HOST, GROUP = "127.0.0.1", "cache"
ATTEMPTS = 3
PLAIN = [f"plain{number}" for number in range(10)]

# How often each job of a batch should run. `gated` comes first, `late` is delayed, and `last` depends on `plain0`.
RUNS = {"gated": 1, **dict.fromkeys(PLAIN, 1), "flaky": 2, "doomed": ATTEMPTS, "late": 1, "last": 1}


def ports():
    return [int(port) for port in sys.argv[2].split(",")]


def connect(library, **settings):
    """`library` is redis or redis.asyncio."""
    if len(ports()) == 1:
        return library.Redis(host=HOST, port=ports()[0], **settings)
    return library.Sentinel([(HOST, port) for port in ports()]).master_for(GROUP, **settings)


def perform(name):
    with Path("runs").open("a") as runs:
        print(name, file=runs)
    while name.endswith("gated") and Path("gate").exists():
        time.sleep(0.01)
    if name.endswith("doomed") or (name.endswith("flaky") and Path("runs").read_text().split().count(name) == 1):
        raise ValueError(name)
    return name.upper()


def answer(value):
    print(json.dumps(value), flush=True)
