"""What a drill measured, and whether the promises held."""

from dataclasses import asdict, dataclass
from typing import Any

from drills.timeline import Event


@dataclass(frozen=True)
class PlainFigures:
    """What the clients of plain.py met."""

    writes_acknowledged: int
    writes_lost: int  # of those that were acknowledged, or that a read showed
    writes_run_twice: int
    refused_writes_run: int
    reads: int
    stale_reads: int
    errors: int
    closed_connections: int  # by the node, or by a client that had waited too long
    longest_wait_ms: int

    def broken_promises(self, must_go_unnoticed: bool) -> list[str]:
        checks = [
            (self.writes_lost > 0, "plain clients' writes were lost"),
            (self.writes_run_twice > 0, "writes ran twice"),
            (self.refused_writes_run > 0, "refused writes ran"),
            (self.stale_reads > 0, "fresh reads were stale"),
            (must_go_unnoticed and self.errors + self.closed_connections > 0, "plain clients noticed a planned switch"),
        ]
        return [text for broken, text in checks if broken]

    @property
    def figures(self) -> dict[str, str]:
        return {
            "plain: writes lost": f"{self.writes_lost:,} of {self.writes_acknowledged:,}",
            "plain: writes run twice": f"{self.writes_run_twice:,}",
            "plain: refused writes run": f"{self.refused_writes_run:,}",
            "plain: stale reads": f"{self.stale_reads:,} of {self.reads:,}",
            "plain: errors": f"{self.errors:,}",
            "plain: closed connections": f"{self.closed_connections:,}",
            "plain: longest wait": f"{self.longest_wait_ms:,} ms",
        }


@dataclass(frozen=True)
class Verdict:
    drill: str
    server: str
    seconds_without_writes: float  # the longest wait from one acknowledgement to the next
    writes_acknowledged: int
    writes_lost: int | None  # None if the primary could not be read
    dead_keys_read: int
    dead_keys_seen: int
    full_syncs: int
    nodes_equal: bool
    stuck: str | None  # why the stack never became whole again
    timeline: list[Event]
    plain: PlainFigures | None = None  # without forwarding there are no plain clients
    must_go_unnoticed: bool = False

    @property
    def broken_promises(self) -> list[str]:
        checks = [
            (self.stuck is not None, f"the stack did not recover: {self.stuck}"),
            (self.writes_lost is None, "the primary could not be read"),
            (bool(self.writes_lost), "acknowledged writes were lost"),
            (self.dead_keys_seen > 0, "dead keys were seen"),
            (not self.nodes_equal, "the nodes ended unequal"),
        ]
        of_plain_clients = self.plain.broken_promises(self.must_go_unnoticed) if self.plain else []
        return [text for broken, text in checks if broken] + of_plain_clients

    def as_json(self) -> dict[str, Any]:
        return {"passed": not self.broken_promises, "broken_promises": self.broken_promises, **asdict(self)}

    @property
    def figures(self) -> dict[str, str]:
        lost = "unknown" if self.writes_lost is None else f"{self.writes_lost:,}"
        return {
            "time without writes": f"{self.seconds_without_writes:.2f} s",
            "acknowledged writes lost": f"{lost} of {self.writes_acknowledged:,}",
            "dead keys seen": f"{self.dead_keys_seen:,} in {self.dead_keys_read:,} reads",
            "full syncs": str(self.full_syncs),
            "all nodes ended equal": "yes" if self.nodes_equal else "no",
            **(self.plain.figures if self.plain else {}),
        }

    @property
    def outcome(self) -> str:
        return f"FAILED: {'; '.join(self.broken_promises)}" if self.broken_promises else "passed"

    def as_text(self) -> str:
        lines = [f"  {label:<28}{value}" for label, value in self.figures.items()]
        return "\n".join(["", *lines, "", f"{self.drill} on {self.server} {self.outcome}"])
