"""Faults of the network between a stack's containers. The host's own network is never touched."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from drills.stack import Stack


def configure_together(stack: Stack, hosts: list[str], script: str) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda host: stack.configure_network(host, script), hosts))


def cut_off(stack: Stack, island: list[str], spared: Sequence[str] = ()) -> None:
    """The island's hosts reach only each other and the spared, until they end. Other packets vanish."""
    members = ", ".join(["127.0.0.1", *map(stack.network.address, [*island, *spared])])
    rules = f"""table ip cut {{
        chain arriving {{ type filter hook input priority 0; ip saddr != {{ {members} }} drop; }}
        chain leaving {{ type filter hook output priority 0; ip daddr != {{ {members} }} drop; }}
    }}"""
    configure_together(stack, island, f"nft '{rules}'")


@contextmanager
def partition(stack: Stack, island: list[str]) -> Iterator[None]:
    """Plain clients reach both sides, so that they read on one what they have written on the other."""
    cut_off(stack, island, spared=["plain"])
    yield
    configure_together(stack, island, "nft delete table ip cut")


def throttle(stack: Stack, source: str, target: str, kbit_per_second: int) -> None:
    """Slows what the source sends to the target, until `unthrottle` or the end of the source."""
    stack.configure_network(
        source,
        f"""tc qdisc add dev eth0 root handle 1: htb
        tc class add dev eth0 parent 1: classid 1:1 htb rate {kbit_per_second}kbit
        tc filter add dev eth0 parent 1: protocol ip u32 match ip dst {stack.network.address(target)} flowid 1:1""",
    )


def unthrottle(stack: Stack, source: str) -> None:
    stack.configure_network(source, "tc qdisc delete dev eth0 root")
