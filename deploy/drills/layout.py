"""The names and addresses of compose.yaml."""

from dataclasses import dataclass

GROUP = "cache"
NODE_PORT = 6379
HTTP_PORT = 9480
SENTINEL_PORT = 26379
WRITE_PORT = 6379
READ_PORT = 6380
SINGLE_PORT = 6381

NODES = {"node1": 11, "node2": 12, "node3": 13, "node4": 14}
SENTINELS = {"sentinel1": 21, "sentinel2": 22, "sentinel3": 23}
HOSTS = NODES | SENTINELS | {"proxy": 30, "client": 40, "plain": 41}


@dataclass(frozen=True)
class Network:
    prefix: str  # the first three numbers of every address

    def address(self, host: str) -> str:
        return f"{self.prefix}.{HOSTS[host]}"

    def host(self, address: str) -> str:
        return next(host for host in HOSTS if self.address(host) == address)
