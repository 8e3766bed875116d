"""A server under measurement. It runs on cores of its own, and the load and the observer on the rest."""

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
SETTLING_LIMIT_S = 1
SET = "SET key:{key} {value}"
SET_WITH_TTL = SET + " EX 100000"
GET = "GET key:{key}"


class Cores:
    """The first `count` cores are the server's. If that is all of them, the load shares the last."""

    def __init__(self, count=1):
        self.count, self.load = count, CORES[count:] or [CLIENT_CORE]
        self.server_list, self.load_list = (",".join(map(str, cores)) for cores in (CORES[:count], self.load))

    def move_to_load(self):
        os.sched_setaffinity(0, self.load)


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


def is_running(stat_path):
    try:
        with open(stat_path, "rb", buffering=0) as file:
            return b") R " in file.read(64)
    except (FileNotFoundError, ProcessLookupError):
        return False


class Server(Node):
    other_cpu_ns = 0  # that of other processes which is to count as its own, such as its children's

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
        return time.clock_gettime_ns(clock.value) + self.other_cpu_ns

    def settled_cpu_ns(self):
        """The same once no thread runs, so with what is freed in the background. The clock lags while one does."""
        tasks, give_up = f"/proc/{self.process.pid}/task", time.monotonic() + SETTLING_LIMIT_S
        while True:
            before_ns = self.cpu_ns()
            is_idle = not any(is_running(f"{tasks}/{task}/stat") for task in os.listdir(tasks))
            if (is_idle and self.cpu_ns() == before_ns) or time.monotonic() > give_up:
                return self.cpu_ns()
            os.sched_yield()

    def memory_bytes(self):
        """The proportional set size: what the kernel has given, not what the server says that it uses."""
        rollup = Path(f"/proc/{self.process.pid}/smaps_rollup").read_text()
        return int(re.search(r"^Pss: +(\d+) kB", rollup, re.MULTILINE)[1]) * 1024


class Rig:
    """What a scenario is given: the binary to start, the scale to work at, and the cores."""

    def __init__(self, binary, scale, cores=None):
        self.binary, self.scale, self.cores = binary, scale, cores or Cores()

    def scaled(self, count):
        return max(1, round(count * self.scale))

    @contextlib.contextmanager
    def server(self, core=None, **options):
        if core is None:
            core, options = self.cores.server_list, {"io_threads": self.cores.count} | options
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
