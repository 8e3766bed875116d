"""What a drill measured, and whether the promises held."""

from dataclasses import asdict, dataclass
from typing import Any

from drills.timeline import Event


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

    @property
    def broken_promises(self) -> list[str]:
        checks = [
            (self.stuck is not None, f"the stack did not recover: {self.stuck}"),
            (self.writes_lost is None, "the primary could not be read"),
            (bool(self.writes_lost), "acknowledged writes were lost"),
            (self.dead_keys_seen > 0, "dead keys were seen"),
            (not self.nodes_equal, "the nodes ended unequal"),
        ]
        return [text for broken, text in checks if broken]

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
        }

    @property
    def outcome(self) -> str:
        return f"FAILED: {'; '.join(self.broken_promises)}" if self.broken_promises else "passed"

    def as_text(self) -> str:
        lines = [f"  {label:<26}{value}" for label, value in self.figures.items()]
        return "\n".join(["", *lines, "", f"{self.drill} on {self.server} {self.outcome}"])
