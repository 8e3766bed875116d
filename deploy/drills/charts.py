"""Charts in SVG, on one axis of time. Their colours are classes of report.css."""

import math
from collections.abc import Iterator
from html import escape

from drills.timeline import Event
from drills.trace import SLOT_S, Points, Spans

WIDTH = 960
LEFT = 64
RIGHT = WIDTH - 16
TOP = 22
PLOT_HEIGHT = 130
STRIP_HEIGHT = 24
AXIS_HEIGHT = 22
# A line is broken where there was no measurement for longer.
HOLE_S = 3.5 * SLOT_S
# An event's number is left out if it would be nearer than this to another's.
NUMBER_WIDTH = 16


def round_step(span: float, most_steps: int) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(span / most_steps))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power * most_steps >= span)


def unbroken_runs(points: Points) -> Iterator[Points]:
    first = 0
    for end in range(1, len(points) + 1):
        if end == len(points) or points[end][0] - points[end - 1][0] > HOLE_S:
            yield points[first:end]
            first = end


def label(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" class="{style}">{escape(text)}</text>'


class Charts:
    """The axis shows the timeline's seconds. Points and spans count from `start_s` on it."""

    def __init__(self, events: list[Event], start_s: float, length_s: float) -> None:
        self.events = events
        self.start_s = start_s
        self.length_s = max(length_s, SLOT_S)

    def x(self, since_start_s: float) -> float:
        return LEFT + (RIGHT - LEFT) * min(max(since_start_s / self.length_s, 0), 1)

    def time_axis(self, bottom: float) -> Iterator[str]:
        step = round_step(self.length_s, 12)
        for i in range(math.ceil(self.start_s / step), math.floor((self.start_s + self.length_s) / step) + 1):
            yield label(self.x(i * step - self.start_s), bottom + 16, f"{i * step:g} s", "middle")

    def marks(self, bottom: float) -> Iterator[str]:
        numbered: list[float] = []
        for number, event in sorted(enumerate(self.events, 1), key=lambda each: not each[1].fault):
            if not 0 <= event.seconds - self.start_s <= self.length_s:
                continue
            x = self.x(event.seconds - self.start_s)
            yield f'<g class="{"fault" if event.fault else "event"}">'
            yield f"<title>{number}. {escape(event.source)}: {escape(event.text)}</title>"
            yield f'<line x1="{x:.1f}" x2="{x:.1f}" y1="{TOP - 6}" y2="{bottom}"/>'
            if all(abs(x - other) >= NUMBER_WIDTH for other in numbered):
                numbered.append(x)
                yield label(x, TOP - 10, str(number), "middle")
            yield "</g>"

    def frame(self, title: str, bottom: float, shapes: list[str]) -> str:
        opening = f'<svg viewBox="0 0 {WIDTH} {bottom + AXIS_HEIGHT}" role="img" aria-label="{escape(title)}">'
        return "\n".join([opening, *self.time_axis(bottom), *shapes, *self.marks(bottom), "</svg>"])

    def lines(self, title: str, series: dict[str, Points], unit: str, least_top: float) -> str:
        """A line for each name, which is also its class. `least_top` keeps noise from filling the chart."""
        highest = max([least_top, *(value for points in series.values() for _, value in points)])
        step = round_step(highest, 4)
        steps = math.ceil(highest / step)
        bottom = TOP + PLOT_HEIGHT

        def y(value: float) -> float:
            return bottom - PLOT_HEIGHT * value / (steps * step)

        shapes = []
        for value in (i * step for i in range(steps + 1)):
            shapes.append(f'<line class="grid" x1="{LEFT}" x2="{RIGHT}" y1="{y(value):.1f}" y2="{y(value):.1f}"/>')
            shapes.append(label(LEFT - 8, y(value) + 4, f"{value:g}{unit}", "end"))
        for name, points in sorted(series.items()):
            for run in unbroken_runs(points):
                # The first corner comes twice, so that a run of one point shows as a dot.
                corners = " ".join(f"{self.x(seconds):.1f},{y(value):.1f}" for seconds, value in [run[0], *run])
                shapes.append(f'<polyline class="{escape(name)}" points="{corners}"/>')
        return self.frame(title, bottom, shapes)

    def strips(self, title: str, outages: dict[str, Spans]) -> str:
        """A bar for each name, in the colour of failure during its spans."""
        shapes = []
        for row, (name, spans) in enumerate(outages.items()):
            top = TOP + row * STRIP_HEIGHT
            shapes.append(label(LEFT - 8, top + 13, name, "end"))
            for style, (begin_s, end_s) in [("served", [0, self.length_s]), *(("outage", span) for span in spans)]:
                x, width = self.x(begin_s), max(self.x(end_s) - self.x(begin_s), 2)
                shapes.append(f'<rect class="{style}" x="{x:.1f}" y="{top}" width="{width:.1f}" height="18"/>')
        return self.frame(title, TOP + len(outages) * STRIP_HEIGHT, shapes)
