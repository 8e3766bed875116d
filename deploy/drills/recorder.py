"""Takes a drill's `Trace`, in the client's container."""

import re
import threading
import time
from collections import Counter, defaultdict
from typing import Any

import redis

from drills.layout import NODE_PORT, NODES, READ_PORT, Network
from drills.trace import SLOT_S, Points, Trace

PERIOD_S = 0.1
TIMEOUT_S = 0.5

# For each replica, the highest value in each slot.
Peaks = defaultdict[str, dict[int, float]]


def as_points(peaks: Peaks) -> dict[str, Points]:
    return {host: [[(slot + 0.5) * SLOT_S, peak] for slot, peak in sorted(peaks[host].items())] for host in peaks}


class Recorder:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.began_at = time.monotonic()
        self.trace = Trace()
        self.lag_s: Peaks = defaultdict(dict)
        self.staleness_s: Peaks = defaultdict(dict)
        self.writes: Counter[int] = Counter()
        self.stopping = threading.Event()
        # A thread for each node, so that one that is silent does not leave holes in the others' lines.
        self.threads = [threading.Thread(target=self.watch, args=[host], daemon=True) for host in NODES]
        self.threads.append(threading.Thread(target=self.read, daemon=True))

    def start(self) -> None:
        self.began_at = time.monotonic()
        for thread in self.threads:
            thread.start()

    def stop(self) -> Trace:
        self.trace.length_s = self.now_s()
        whole_slots = range(self.slot())
        self.stopping.set()
        for thread in self.threads:
            thread.join()
        self.trace.lag_s = as_points(self.lag_s)
        self.trace.staleness_s = as_points(self.staleness_s)
        self.trace.writes_per_second = [[(slot + 0.5) * SLOT_S, self.writes[slot] / SLOT_S] for slot in whole_slots]
        return self.trace

    def now_s(self) -> float:
        return time.monotonic() - self.began_at

    def slot(self) -> int:
        return int(self.now_s() / SLOT_S)

    def note_write(self) -> None:
        self.writes[self.slot()] += 1

    def note_gap(self, gap_s: float) -> None:
        """No write was acknowledged for this long, until now."""
        self.trace.without_writes.append([self.now_s() - gap_s, self.now_s()])

    def note_peak(self, peaks: Peaks, host: str, value: float) -> None:
        slot = self.slot()
        peaks[host][slot] = max(value, peaks[host].get(slot, 0))

    def note_info(self, host: str, info: dict[str, Any]) -> None:
        if info["role"] == "master":
            for replica in (value for name, value in info.items() if re.fullmatch(r"slave\d+", name)):
                lag_s = replica["lag_ms"] / 1000 if "lag_ms" in replica else replica["lag"]
                self.note_peak(self.lag_s, self.network.host(replica["ip"]), lag_s)
        elif "staleness_ms" in info:
            self.note_peak(self.staleness_s, host, info["staleness_ms"] / 1000)

    def connect(self, host: str, port: int) -> Any:
        return redis.Redis(self.network.address(host), port, socket_timeout=TIMEOUT_S)

    def watch(self, host: str) -> None:
        node = self.connect(host, NODE_PORT)
        while not self.stopping.wait(PERIOD_S):
            try:
                self.note_info(host, node.info("replication"))
            except redis.RedisError:
                continue

    def read(self) -> None:
        proxy = self.connect("proxy", READ_PORT)
        failing = False
        while not self.stopping.wait(PERIOD_S):
            asked_s = self.now_s()
            try:
                proxy.get("key:1")
                failing = False
            except redis.RedisError:
                if not failing:
                    self.trace.without_reads.append([asked_s, asked_s])
                self.trace.without_reads[-1][1] = self.now_s()
                failing = True
