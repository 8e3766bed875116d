"""Whether a node's memory and descriptors stay flat.

The first quarter of the samples is the warm-up. The median of the last quarter is held against that of the second, so
that a passing peak, as during a sync, does not count.
"""

import os
import statistics

KB, MB = 1 << 10, 1 << 20
UNACCOUNTED = "allocated outside used_memory"

# How much each figure may grow.
ALLOWED = {
    "used_memory_rss": 6 * MB,
    "used_memory": 2 * MB,
    "mem_loading": 0,
    "mem_clients_normal": 256 * KB,
    "mem_replication_backlog": 1 * MB,
    "mem_clients_slaves": 1 * MB,  # a link keeps its buffers at the size that it has needed
    "used_memory_scripts": 1 * MB,
    UNACCOUNTED: 512 * KB,
    "descriptors": 2,
}


def sample(node):
    figures = node.info("memory") | {"descriptors": len(os.listdir(f"/proc/{node.process.pid}/fd"))}
    if figures["allocator_allocated"]:
        figures[UNACCOUNTED] = figures["allocator_allocated"] + figures["used_memory_lua"] - figures["used_memory"]
    else:
        del figures["used_memory_rss"]  # a sanitizer's allocator holds on to what is freed
    return {name: figures[name] for name in ALLOWED if name in figures}


def trends(samples):
    """{figure: (early, late)}"""
    quarter = len(samples) // 4
    spans = samples[quarter : 2 * quarter], samples[-quarter:]
    return {name: tuple(statistics.median_low(each[name] for each in span) for span in spans) for name in samples[0]}


def grown(samples):
    return [name for name, (early, late) in trends(samples).items() if late - early > ALLOWED[name]]
