"""Draws how cost grows, from the table that the benchmarks print. Needs matplotlib.

tests/bench/run BINARY... --only keyspace,connections,values,interests,replicas > table.md
python3 tests/bench/chart.py table.md docs/growth.png
"""

import argparse
import re
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, StrMethodFormatter

# A title, what grows, and the names of its figures, with # for the number.
PANELS = [
    ("GET, pipeline 32", "keys", "GET, # keys (CPU ns)"),
    ("GET, no pipeline", "connections", "GET, # connections (CPU ns)"),
    ("SET on the primary", "replicas", "SET, # replicas (CPU ns)"),
    ("GET, by the kilobyte", "bytes in the value", "GET, # bytes (CPU ns per KB)"),
    ("PUBLISH", "patterns that do not match", "PUBLISH, # patterns (CPU ns)"),
    ("SET", "tracked prefixes that do not match", "SET, # tracked prefixes (CPU ns)"),
]


def number(text):
    return float(text.replace(",", ""))


def curve(rows, name, column):
    pattern = re.escape(name).replace(r"\#", r"([\d,]+)")
    found = [(re.fullmatch(pattern, row[0]), row[column]) for row in rows]
    return sorted((number(match[1]), number(cell)) for match, cell in found if match and cell != "-")


def draw(axes, curves):
    """A scale is logarithmic where a linear one would flatten a curve."""
    for (binary, points), marker in zip(curves.items(), "os^Dx", strict=False):
        axes.plot(*zip(*points, strict=True), marker=marker, markersize=4, label=binary)
    sizes, costs = zip(*(point for points in curves.values() for point in points), strict=True)
    axes.set_xscale("log" if min(sizes) else "linear")
    axes.set_xticks(sorted(set(sizes)))
    axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())
    if max(costs) > 30 * min(costs):
        axes.set_yscale("log")
    else:
        axes.set_ylim(0, 1.1 * max(costs))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.tick_params(which="minor", length=0)
    axes.grid(alpha=0.3)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    lines = [line for line in arguments.table.read_text().splitlines() if line.startswith("|")]
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
    binaries = rows[0][1:-1] if rows else []

    figure = Figure(figsize=(10, 6), layout="constrained")
    for axes, (title, growing, name) in zip(figure.subplots(2, 3).flat, PANELS, strict=True):
        curves = {binary: curve(rows, name, column) for column, binary in enumerate(binaries, 1)}
        if not any(curves.values()):
            parser.error(f'{arguments.table} has no figures named "{name}"')
        draw(axes, curves)
        axes.set(title=title, xlabel=growing, ylabel="CPU ns")
    axes.legend(frameon=False)
    figure.savefig(arguments.picture)


if __name__ == "__main__":
    main()
