"""The commands of docs/migrating.md that move a group from Redis to Lapse, sent from inside the stack's network."""

from typing import Any

import redis

from drills.audit import ask
from drills.layout import GROUP, NODE_PORT, SENTINEL_PORT, SENTINELS, Network

TIMEOUT_S = 15
# SENTINEL REMOVE forgets these.
KEPT_OPTIONS = ("down-after-milliseconds", "failover-timeout", "parallel-syncs")


def forget_replicas(network: Network) -> bool:
    def reset(sentinel: Any) -> Any:
        return sentinel.execute_command("SENTINEL", "RESET", GROUP)

    return all(ask(network.address(host), SENTINEL_PORT, reset, TIMEOUT_S) for host in SENTINELS)


def take_over(network: Network, old: str, new: str) -> str | None:
    """Returns the error, if a step fails."""

    def connect(host: str, port: int) -> Any:
        return redis.Redis(network.address(host), port, socket_timeout=TIMEOUT_S, decode_responses=True)

    sentinels = [connect(host, SENTINEL_PORT) for host in SENTINELS]
    try:
        watched = sentinels[0].sentinel_master(GROUP)
        for sentinel in sentinels:
            sentinel.execute_command("SENTINEL", "REMOVE", GROUP)
        connect(new, NODE_PORT).execute_command("LAPSE", "TAKEOVER")
        for sentinel in sentinels:
            sentinel.execute_command("SENTINEL", "MONITOR", GROUP, network.address(new), NODE_PORT, watched["quorum"])
            for name in KEPT_OPTIONS:
                sentinel.execute_command("SENTINEL", "SET", GROUP, name, watched[name])
        connect(old, NODE_PORT).execute_command("CLIENT", "KILL", "TYPE", "normal")
    except redis.RedisError as error:
        return str(error)
    return None
