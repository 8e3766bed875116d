"""A server under measurement. It runs on one core, and the load and the observer on another."""

import contextlib
import ctypes
import math
import multiprocessing
import os
import random
import re
import subprocess
import tempfile
import time
from pathlib import Path

from nodes import LOOPBACK, ROOT, Node, as_flags, free_port, wait_until

LOAD = ROOT / ".cache/load"
CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE, CLIENT_CORE = CORES[0], CORES[-1]
SET = "SET key:{key} {value}"
SET_WITH_TTL = SET + " EX 100000"
GET = "GET key:{key}"


def unix_ms():
    return time.time() * 1000


def percentile(values, share):
    return sorted(values)[math.ceil(share * len(values)) - 1]


def write_steadily(server, keys, per_second, written):
    """In a batch each millisecond."""
    batch = per_second // 1000
    connection, chance, started = server.connect(), random.Random(1), time.monotonic()
    while True:
        numbers = (chance.randrange(keys) for _ in range(batch))
        connection.pipeline(("SET", b"key:%012d" % number, b"v" * 32) for number in numbers)
        written.value += batch
        time.sleep(max(0, started + written.value / per_second - time.monotonic()))


def watch_memory(server, peak):
    """With a forked child's, of which the pages that both share count once."""
    pid = server.process.pid
    while True:
        with contextlib.suppress(OSError, TypeError):
            family = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
            rollups = (Path(f"/proc/{each}/smaps_rollup").read_text() for each in family)
            total = sum(int(re.search(r"^Pss: +(\d+) kB", rollup, re.MULTILINE)[1]) * 1024 for rollup in rollups)
            peak.value = max(peak.value, total)
        time.sleep(0.05)


@contextlib.contextmanager
def in_background(work, *arguments):
    """Runs it in a process of its own, and yields the number that it keeps up to date."""
    number = multiprocessing.RawValue("q", 0)
    process = multiprocessing.get_context("fork").Process(target=work, args=(*arguments, number))
    process.start()
    try:
        wait_until(lambda: number.value)
        yield number
    finally:
        process.kill()
        process.join()


class Server(Node):
    def run_load(self, template, **options):
        """Sends requests with load.c, whose options these are, and returns the numbers that it prints."""
        options = {"port": self.port} | options
        flags = as_flags({name: () if value is True else value for name, value in options.items()})
        words = template.split() if isinstance(template, str) else template
        return [float(word) for word in subprocess.check_output([LOAD, *map(str, [*flags, "--", *words])]).split()]

    def load(self, template, **options):
        """The CPU nanoseconds that each request costs."""
        before_ns = self.cpu_ns()
        self.run_load(template, **options)
        return (self.cpu_ns() - before_ns) / options["requests"]

    def load_for(self, seconds, template, **options):
        """The same, for as many requests as fit into the time, and without the cost of connecting."""
        milliseconds = math.ceil(1000 * seconds)
        return self.run_load(template, requests=2**62, milliseconds=milliseconds, watch=self.process.pid, **options)[0]

    def insert(self, template, count, first_key=0):
        """Adds exactly so many keys."""
        held = self.call("DBSIZE")
        cost_ns = self.load(template, requests=count, keys=count, first_key=first_key, in_order=True)
        assert self.call("DBSIZE") == held + count
        return cost_ns

    def waits_ms(self, is_done):
        """How long PING takes, sent every half millisecond until is_done()."""
        waits = []
        while not waits or not is_done():
            time.sleep(0.0005)
            asked = time.perf_counter()
            self.call("PING")
            waits.append(1000 * (time.perf_counter() - asked))
        return waits

    def cpu_ns(self):
        """User and kernel time, over all threads."""
        clock = ctypes.c_int()
        assert ctypes.CDLL(None).clock_getcpuclockid(self.process.pid, ctypes.byref(clock)) == 0
        return time.clock_gettime_ns(clock.value)

    def memory_bytes(self):
        """The proportional set size: what the kernel has given, not what the server says that it uses."""
        rollup = Path(f"/proc/{self.process.pid}/smaps_rollup").read_text()
        return int(re.search(r"^Pss: +(\d+) kB", rollup, re.MULTILINE)[1]) * 1024


class Rig:
    """What a scenario is given: the binary to start, and the scale to work at."""

    def __init__(self, binary, scale):
        self.binary, self.scale = binary, scale

    def scaled(self, count):
        return max(1, round(count * self.scale))

    @contextlib.contextmanager
    def server(self, core=SERVER_CORE, **options):
        port = free_port()
        flags = as_flags({"port": port, "bind": LOOPBACK, "save": ""} | options)
        with tempfile.TemporaryDirectory(prefix="lapse-bench-") as directory:
            server = Server(["taskset", "--cpu-list", core, self.binary, *flags], Path(directory), port)
            server.launch()
            try:
                server.wait_until_listening()
                yield server
            finally:
                server.kill()
