"""Looks at a stack from inside its network: what state it is in, and what its nodes hold."""

import time
import urllib.request
from collections.abc import Callable
from typing import Any

import redis

from drills.layout import GROUP, HTTP_PORT, NODE_PORT, NODES, READ_PORT, SENTINEL_PORT, SENTINELS, WRITE_PORT, Network

CONVERGENCE_S = 10
BATCH_KEYS = 500

# How many keys are held, dead or alive, and a digest of the living with their values and deadlines.
DIGEST_SCRIPT = """
local keys, digest = redis.call('KEYS', '*'), ''
table.sort(keys)
for _, key in ipairs(keys) do
    digest = redis.sha1hex(table.concat({digest, key, redis.call('GET', key), redis.call('PEXPIRETIME', key)}, ' '))
end
return {redis.call('DBSIZE'), digest}
"""
CONTENT_SCRIPT = """
local found = {}
for i, key in ipairs(KEYS) do found[i] = {redis.call('GET', key), redis.call('PEXPIRETIME', key)} end
return found
"""


def ask(address: str, port: int, question: Callable[[Any], Any], timeout_s: float = 0.5) -> Any:
    """Returns None if there is no answer, or an error."""
    try:
        with redis.Redis(address, port, socket_timeout=timeout_s, decode_responses=True) as connection:
            return question(connection)
    except redis.RedisError:
        return None


def sentinel_view(sentinel: Any) -> dict[str, Any]:
    return {"primary": sentinel.sentinel_master(GROUP), "replicas": sentinel.sentinel_slaves(GROUP)}


class Audit:
    def __init__(self, network: Network) -> None:
        self.network = network

    def info(self, host: str) -> Any:
        return ask(self.network.address(host), NODE_PORT, lambda node: node.info())

    def is_ready(self, host: str) -> bool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://{self.network.address(host)}:{HTTP_PORT}/readyz", timeout=0.5):
                return True
        except OSError:
            return False

    def survey(self) -> dict[str, Any]:
        def role_behind(port: int) -> Any:
            return ask(self.network.address("proxy"), port, lambda node: node.info("replication")["role"])

        return {
            "nodes": {host: self.info(host) for host in NODES},
            "sentinels": {host: ask(self.network.address(host), SENTINEL_PORT, sentinel_view) for host in SENTINELS},
            "proxy": [role_behind(WRITE_PORT), role_behind(READ_PORT)],
        }

    def order_switch(self) -> bool:
        address = self.network.address(next(iter(SENTINELS)))
        return bool(ask(address, SENTINEL_PORT, lambda sentinel: sentinel.sentinel_failover(GROUP), timeout_s=5))

    def set_down_after(self, milliseconds: str) -> bool:
        def configure(sentinel: Any) -> Any:
            return sentinel.sentinel_set(GROUP, "down-after-milliseconds", milliseconds)

        return all(ask(self.network.address(host), SENTINEL_PORT, configure) for host in SENTINELS)

    def nodes_equal(self) -> bool:
        def digest(host: str) -> Any:
            # A replica would forward EVAL, and every digest would be the primary's.
            return ask(self.network.address(host), NODE_PORT, lambda node: node.eval_ro(DIGEST_SCRIPT, 0), timeout_s=10)

        give_up = time.monotonic() + CONVERGENCE_S
        while time.monotonic() < give_up:
            first, *others = map(digest, NODES)
            if first is not None and all(other == first for other in others):
                return True
            time.sleep(0.5)
        return False

    def count_lost(self, host: str, acknowledged: dict[str, tuple[str, int]]) -> int | None:
        """How many of these keys the node lacks, or holds with another value or deadline."""

        def compare(node: Any) -> int:
            keys, lost = list(acknowledged), 0
            for first in range(0, len(keys), BATCH_KEYS):
                batch = keys[first : first + BATCH_KEYS]
                found = node.eval(CONTENT_SCRIPT, len(batch), *batch)
                lost += sum(tuple(held) != acknowledged[key] for key, held in zip(batch, found, strict=True))
            return lost

        count: int | None = ask(self.network.address(host), NODE_PORT, compare, timeout_s=10)
        return count
