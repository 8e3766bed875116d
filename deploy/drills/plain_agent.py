"""The program in the plain clients' container: python3 -m drills.plain_agent NETWORK-PREFIX.

It is apart from `agent`, so that its clients can reach both sides of a partition.
"""

import sys
from dataclasses import asdict
from typing import Any

import redis

from drills.layout import NODE_PORT, SINGLE_PORT, Network
from drills.pipe import answer_requests, tell
from drills.plain import PlainClients


class PlainAgent:
    clients: PlainClients

    def __init__(self, network: Network) -> None:
        self.network = network

    def address(self, host: str) -> tuple[str, int]:
        return self.network.address(host), SINGLE_PORT if host == "proxy" else NODE_PORT

    def start(self, hosts: dict[str, str]) -> None:
        self.clients = PlainClients({name: self.address(host) for name, host in hosts.items()}, tell)
        self.clients.start()

    def unserved(self, seconds: float) -> list[str]:
        return self.clients.unserved(seconds)

    def stop(self) -> None:
        self.clients.stop()

    def judge(self, primary: str) -> dict[str, Any] | None:
        try:
            return asdict(self.clients.judge(self.address(primary)))
        except redis.RedisError:
            return None


if __name__ == "__main__":
    agent = PlainAgent(Network(sys.argv[1]))
    answer_requests({"start": agent.start, "unserved": agent.unserved, "stop": agent.stop, "judge": agent.judge})
