"""What the client measured over the course of a drill. Times are seconds since it began to write."""

from dataclasses import dataclass, field

# A time and a value. Lists, because they travel as JSON.
Points = list[list[float]]
# Each a beginning and an end.
Spans = list[list[float]]

# Writes are counted, and the worst lag is kept, for each slot of this length.
SLOT_S = 0.2


@dataclass
class Trace:
    length_s: float = 0
    lag_s: dict[str, Points] = field(default_factory=dict)  # of each replica, by its primary's INFO
    staleness_s: dict[str, Points] = field(default_factory=dict)  # by its own INFO. Redis has none.
    writes_per_second: Points = field(default_factory=list)
    without_writes: Spans = field(default_factory=list)
    without_reads: Spans = field(default_factory=list)  # at HAProxy's read port
