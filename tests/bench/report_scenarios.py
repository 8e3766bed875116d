"""What it costs when replicas report the keys that they serve."""

from nodes import wait_until
from rig import CLIENT_CORE, GET, SET


def reports(rig):
    """CPU per GET on a replica with two million keys, as its primary's policy does and does not want reads reported."""
    keys = rig.scaled(2_000_000)
    with rig.server(core=CLIENT_CORE, maxmemory="4gb") as primary, rig.server() as replica:
        primary.insert(SET, keys)
        replica.call("REPLICAOF", *primary.address)
        wait_until(lambda: replica.info()["master_link_status"] == "up", "the sync", timeout_s=120)

        def cost_ns(policy):
            primary.configure(maxmemory_policy=policy)
            return replica.load(GET, keys=keys, requests=keys)

        # Turns even out a slow spell of the machine.
        turns = [(cost_ns("allkeys-random"), cost_ns("allkeys-lru")) for _ in range(3)]
        without_ns, with_ns = map(min, zip(*turns, strict=True))
        yield "GET on a replica, pipeline 32 (CPU ns)", without_ns
        yield "the same with read reports (CPU ns)", with_ns
        yield "cost of read reports (%)", 100 * (with_ns / without_ns - 1)
        yield "reads left out of reports (%)", 100 * replica.info().get("read_reports_dropped", 0) / (len(turns) * keys)
