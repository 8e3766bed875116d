"""A drill in progress: the steps that scenarios are written in."""

import time
from collections.abc import Callable
from typing import Any

from drills import health
from drills.client import Client
from drills.layout import NODES
from drills.sentinels import Sentinels
from drills.stack import Stack
from drills.timeline import Timeline

PATIENCE_S = 40
POLL_S = 0.25


class StuckError(Exception):
    """The stack did not get where it should have."""


class Rehearsal:
    def __init__(self, stack: Stack, timeline: Timeline) -> None:
        self.stack = stack
        self.timeline = timeline
        self.sentinels = Sentinels(stack, timeline)
        self.client = Client(stack, timeline, "client")
        self.plain = Client(stack, timeline, "plain") if stack.forwards_writes else None
        self.nodes: dict[str, Any] = {}  # each node's INFO at the last survey
        self.syncs_by_process: dict[str, int] = {}

    @property
    def primary(self) -> str:
        return self.sentinels.primary

    @property
    def replicas(self) -> list[str]:
        """Voters first. Redis has none."""
        voters = str(self.nodes[self.primary].get("voters"))
        replicas = [host for host in NODES if host != self.primary]
        return sorted(replicas, key=lambda host: self.stack.network.address(host) not in voters)

    @property
    def full_syncs(self) -> int:
        return sum(self.syncs_by_process.values())

    def tell(self, text: str, fault: bool = False) -> None:
        self.timeline.add("drill", text, fault)

    def do(self, verb: str, host: str) -> None:
        self.tell(f"{verb} {host}", fault=verb in ("kill", "stop", "pause"))
        self.stack.control(verb, host)

    def info(self, host: str) -> Any:
        return self.count_syncs(self.client.ask("info", host))

    def count_syncs(self, info: Any) -> Any:
        if info:
            self.syncs_by_process[info["run_id"]] = info["sync_full"]
        return info

    def wait(self, complaint: Callable[[], str | None]) -> None:
        give_up = time.monotonic() + PATIENCE_S
        while found := complaint():
            if time.monotonic() > give_up:
                raise StuckError(f"after {PATIENCE_S} s, {found}")
            time.sleep(POLL_S)

    def wait_for_successor(self, old: str) -> None:
        self.wait(lambda: f"nobody has replaced {old}" if self.primary == old else None)

    def wait_for_writes(self) -> None:
        since = time.monotonic()

        def complaint() -> str | None:
            waited_s = time.monotonic() - since
            return "no write is acknowledged" if self.client.ask("seconds_since_write") >= waited_s else None

        self.wait(complaint)

    def start_clients(self) -> None:
        if self.plain and self.stack.setup.single_port_only:
            self.plain.ask("start", {f"proxy{number}": "proxy" for number in range(1, len(NODES) + 1)})
        elif self.plain:
            self.plain.ask("start", {host: host for host in (*NODES, "proxy")})
        self.client.ask("start")

    def wait_for_plain_clients(self, since: float) -> None:
        """Until each has been served after that moment of time.monotonic()."""

        def complaint() -> str | None:
            unserved = self.plain.ask("unserved", time.monotonic() - since) if self.plain else []
            return f"the plain {unserved[0]} is not served" if unserved else None

        self.wait(complaint)

    def wait_until_whole(self) -> None:
        def complaint() -> str | None:
            survey = self.client.ask("survey")
            self.nodes = {host: self.count_syncs(info) for host, info in survey["nodes"].items()}
            return health.complaint(survey, self.primary, self.stack.network)

        self.wait(complaint)
        info = self.nodes[self.primary]
        term = f" in term {info['failover_term']}" if "failover_term" in info else ""
        self.tell(f"all replicas follow {self.primary}{term}")

    def replace(self, host: str, keeps_volume: bool) -> None:
        """Returns as soon as an operator may go on to the next node."""
        self.info(host)  # its count of syncs ends with it
        self.do("stop", host)
        self.tell(f"start a new {host} with {'the old' if keeps_volume else 'an empty'} volume")
        self.stack.replace(host, keeps_volume)
        if self.stack.server == "lapse":
            self.wait(lambda: None if self.client.ask("is_ready", host) else f"{host} is not ready")
            self.tell(f"{host} is ready")
        else:
            self.wait_until_whole()

    def make_sentinels_patient(self) -> None:
        self.tell("give the Sentinels their default timeout of 30 s")
        self.wait(lambda: None if self.client.ask("set_down_after", "30000") else "a Sentinel does not answer")

    def switch(self) -> None:
        old = self.primary
        self.tell("SENTINEL FAILOVER", fault=True)
        self.wait(lambda: None if self.client.ask("order_switch") else "Sentinel refuses to switch")
        self.wait_for_successor(old)
