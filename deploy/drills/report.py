"""A drill as one HTML page, which has no script and loads nothing."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from drills.charts import Charts
from drills.trace import Points, Trace
from drills.verdict import Verdict

LAG_NOTES = {
    "lapse": "The age of the oldest write that each replica has not acknowledged, by its primary's INFO.",
    "redis": "Redis's INFO gives only whole seconds since a replica's last acknowledgement, however far behind it is.",
}
HOLE_NOTE = "A line breaks where the client could get no figure."
LEAST_LAG_S = 0.1


def row(cells: Iterable[str], style: str = "") -> str:
    return f'<tr class="{style}">{"".join(f"<td>{escape(cell)}</td>" for cell in cells)}</tr>'


def section(title: str, note: str, chart: str, legend: str = "") -> str:
    return f'<h2>{escape(title)}</h2>\n<p class="note">{escape(note)}</p>\n{legend}<figure>{chart}</figure>'


def replica_section(charts: Charts, title: str, note: str, series: dict[str, Points]) -> str:
    entries = (
        f'<span class="{escape(host)}">━ {escape(host)}, at most {max(value for _, value in points):g} s</span>'
        for host, points in sorted(series.items())
    )
    legend = f'<p class="legend">{" ".join(entries)}</p>'
    return section(title, f"{note} {HOLE_NOTE}", charts.lines(title, series, " s", LEAST_LAG_S), legend)


def render(verdict: Verdict, purpose: str, trace: Trace, start_s: float) -> str:
    """`start_s` is the moment of the timeline at which the trace begins."""
    charts = Charts(verdict.timeline, start_s, trace.length_s)
    sections = [
        section(
            "Availability",
            "Red is time without an acknowledged write, or in which HAProxy's read port failed the client. "
            "Upright lines are the events of the timeline, and solid ones are faults.",
            charts.strips("Availability", {"writes": trace.without_writes, "reads": trace.without_reads}),
        ),
        section(
            "Writes",
            "Acknowledged writes a second.",
            charts.lines("Writes", {"writes": trace.writes_per_second}, "", least_top=100),
        ),
        replica_section(charts, "Lag", LAG_NOTES[verdict.server], trace.lag_s),
    ]
    if trace.staleness_s:
        note = "The age of the newest state that each replica can vouch for, by its own INFO."
        sections.append(replica_section(charts, "Staleness", note, trace.staleness_s))
    events = (
        row([str(number), f"{event.seconds:.2f} s", event.source, event.text], "fault" if event.fault else "")
        for number, event in enumerate(verdict.timeline, 1)
    )
    title = escape(f"{verdict.drill} on {verdict.server}")
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title>",
            f"<style>\n{Path(__file__).with_suffix('.css').read_text()}</style>",
            f'<h1>{title}</h1>\n<p class="note">{escape(purpose)}</p>',
            f'<p class="{"failed" if verdict.broken_promises else "passed"}">{escape(verdict.outcome)}</p>',
            f"<table>{''.join(map(row, verdict.figures.items()))}</table>",
            *sections,
            "<h2>Timeline</h2>\n<table>",
            *events,
            "</table>\n</html>\n",
        ]
    )
