"""What it costs when the reply to a write waits for a second voter."""

import time

from nodes import wait_until
from rig import CLIENT_CORE

SET = "SET key:{key} {value}"


def quorum(rig):
    """Wall time per SET from 50 connections, with two replicas on the load's core. Only Lapse waits for one of them."""
    keys = rig.scaled(2_000_000)
    # Peers drop a replica that falls 256 MB behind, and would then have less to do.
    with (
        rig.server(client_output_buffer_limit="replica 0 0 0", repl_diskless_sync_delay=0) as primary,
        rig.server(core=CLIENT_CORE, replicaof=primary.address) as first,
        rig.server(core=CLIENT_CORE, replicaof=primary.address) as second,
    ):
        for replica in [first, second]:
            replica.wait_until_synced()
        if "write_acks" in primary.info():
            for node in [primary, first, second]:
                node.call("PUBLISH", "__sentinel__:hello", "hello")
            wait_until(lambda: primary.info()["write_acks"] == "quorum", "the voters to agree")
        primary.insert(SET, keys)
        assert primary.call("SET", "last", 1) == "OK" and primary.call("WAIT", 2, 0) == 2

        started_ns = time.perf_counter_ns()
        cpu_ns = primary.load(SET, keys=keys, requests=keys)
        yield "SET with two replicas, pipeline 32 (wall ns)", (time.perf_counter_ns() - started_ns) / keys
        yield "the same on the primary (CPU ns)", cpu_ns
        assert primary.info()["sync_full"] == 2
