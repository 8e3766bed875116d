"""Runs a primary and three replicas under mixed commands, TTLs, eviction, scripts, saves and replica restarts.

It fails if a node crashes or trips a sanitizer, a reply is wrong, some kind of event never happens, the nodes come to
differ, or memory grows on the primary or on the replica that is never restarted. Memory is judged only in a run of
three minutes or more. After a failure, the nodes' logs and files are kept.
"""

import argparse
import itertools
import math
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import flatness
from compressible import compressed_count
from group import Group
from nodes import LAPSED
from traffic import Traffic

ROUND_S, LEAST_ROUNDS, MOST_COMPARISONS = 20, 4, 4
SAMPLES_PER_CHORE = 4
JUDGED_MINUTES = 3
POLICIES = ["allkeys-lru", "allkeys-lfu", "allkeys-density", "allkeys-random"]

# What must have happened: by the primary's INFO, and by the clients' count.
COUNTERS = {
    "evictions": "evicted_keys",
    "expiries": "expired_keys",
    "resumes": "sync_partial_ok",
    "full syncs": "sync_full",
    "saves": "rdb_saves",
    "rewrites": "aof_rewrites",
    "killed scripts": "scripts_killed",
    "scripts over budget": "scripts_over_budget",
}
CLIENT_EVENTS = [
    *["blocking pops", "transactions", "aborted transactions", "messages", "invalidations", "awaited writes"],
    *["visitors", "scrapes"],
]


class Soak:
    """A run is cut into rounds, each of which does every chore once, with traffic in between."""

    def __init__(self, group, arguments):
        self.group, self.arguments = group, arguments
        self.traffic = Traffic(group, arguments.seed)
        self.samples = {"primary": [], "steady": []}
        self.restarts = itertools.cycle(itertools.product(group.restless, [True, False], [True, False]))
        self.at_start = group.primary.info()
        self.traffic.warm_up()
        self.started, self.cpu_at_start = time.monotonic(), group.cpu_seconds()
        self.minutes_reported = self.most_compressed = 0

    def elapsed_s(self):
        return time.monotonic() - self.started

    def cpu_s(self):
        return self.group.cpu_seconds() - self.cpu_at_start

    def counts(self):
        info = self.group.primary.info()
        return {name: info[field] - self.at_start[field] for name, field in COUNTERS.items()}

    def report(self):
        info, counts = self.group.primary.info(), self.counts()
        print(
            f"{self.elapsed_s() / 60:4.1f} min: {info['total_commands_processed']} commands,",
            *(f"{counts[name]} {name}," for name in list(counts)[:6]),
            f"{info['used_memory_human']} used, {info['used_memory_rss_human']} resident,",
            f"{self.cpu_s() / self.elapsed_s():.2f} cores",
            flush=True,
        )

    def burst(self):
        for _ in range(20):
            self.traffic.step()

    def run_traffic(self, until_s):
        """One burst at least, however late it is."""
        self.burst()
        while (left_s := until_s - self.elapsed_s()) > 0:
            if (ahead_s := self.cpu_s() / self.arguments.cores - self.elapsed_s()) > 0:
                time.sleep(min(ahead_s, left_s))
            else:
                self.burst()

    def observe(self):
        self.group.check_alive()
        self.group.check_files()
        if self.group.compresses:
            self.most_compressed = max(self.most_compressed, compressed_count(self.group.steady))
        for name, samples in self.samples.items():
            samples.append(flatness.sample(self.group.nodes[name]))
        if self.elapsed_s() // 60 > self.minutes_reported:
            self.minutes_reported += 1
            self.report()

    def restart_replica(self):
        self.group.restart(*next(self.restarts), meanwhile=self.burst)

    def compare(self):
        self.traffic.settle()
        print(f"The nodes are equal in {self.group.check_equal()} keys", flush=True)

    def run(self):
        traffic, length_s = self.traffic, self.arguments.minutes * 60
        chores = [self.restart_replica, self.restart_replica, traffic.stop_scripts, traffic.shuffle_databases]
        chores += [partial(traffic.write_file, command) for command in ["BGSAVE", "BGREWRITEAOF"]]
        if self.group.compresses:
            chores.append(traffic.pause_compression)
        rounds = max(LEAST_ROUNDS, round(length_s / ROUND_S))
        plan = [chore for _ in range(rounds) for chore in traffic.chance.sample(chores, len(chores))]
        comparisons = min(MOST_COMPARISONS, math.ceil(self.arguments.minutes))
        for part in range(comparisons, 0, -1):
            plan.insert(rounds * len(chores) * part // comparisons, self.compare)
        slots = len(plan) * SAMPLES_PER_CHORE
        for slot in range(1, slots + 1):
            self.run_traffic(until_s=length_s * slot / slots)
            self.observe()
            if slot % SAMPLES_PER_CHORE == 0:
                plan.pop(0)()

    def judge(self):
        counts = self.counts() | {name: self.traffic.events[name] for name in CLIENT_EVENTS}
        if self.group.compresses:
            counts["compressed values at most"] = self.most_compressed
        print("In all:", ", ".join(f"{count} {name}" for name, count in counts.items()))
        faults = [f"there were no {name}" for name, count in counts.items() if not count]
        for node, samples in self.samples.items():
            print(f"\n{node:30} {'early':>12} {'late':>12} {'may grow by':>12}")
            for name, (early, late) in flatness.trends(samples).items():
                print(f"{name:30} {early:12,} {late:12,} {flatness.ALLOWED[name]:12,}")
            if self.arguments.minutes >= JUDGED_MINUTES:
                faults += [f"{name} grew on {node}" for name in flatness.grown(samples)]
        assert not faults, "; ".join(faults)


def positive(text):
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not above zero and finite")
    return float(text)


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="tests/soak/run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", nargs="?", type=Path, default=LAPSED, metavar="BINARY", help="default: build/lapsed")
    parser.add_argument("--minutes", type=positive, default=30, metavar="N", help="default: 30")
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**6), metavar="N", help="picks the traffic and eviction policy"
    )
    parser.add_argument(
        "--cores", type=positive, default=1 / 3, metavar="N", help="the CPU to use, nodes included; default: 0.33"
    )
    parser.add_argument("--compression", action="store_true", help="with value-compression, and values that shrink")
    arguments = parser.parse_args()
    if not (arguments.binary.is_file() and os.access(arguments.binary, os.X_OK)):
        parser.error(f"{arguments.binary} is not an executable")
    return arguments


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("UBSAN_OPTIONS", "halt_on_error=1:print_stacktrace=1")
    directory, policy = Path(tempfile.mkdtemp(prefix="lapse-soak-")), POLICIES[arguments.seed % len(POLICIES)]
    print(f"Seed {arguments.seed}, {policy}, {arguments.minutes:g} minutes, in {directory}", flush=True)
    group = Group(arguments.binary.absolute(), directory, policy, arguments.compression)
    try:
        group.start()
        soak = Soak(group, arguments)
        soak.run()
        soak.judge()
        group.check_empties()
        group.stop()
    except OSError:
        time.sleep(1)  # a node that is dying has closed its sockets, but may still be writing why
        group.check_alive()
        raise
    finally:
        group.kill()
    shutil.rmtree(directory)
    print("\nPassed" if arguments.minutes >= JUDGED_MINUTES else "\nPassed, but too short to judge memory")


if __name__ == "__main__":
    try:
        main()
    except AssertionError as failure:
        sys.exit(f"Failed: {failure}")
    except KeyboardInterrupt:
        sys.exit("Interrupted")
