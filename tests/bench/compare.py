"""Measures servers side by side, and prints a Markdown table.

Each figure is the median of the rounds, and lower is better. The ratio is the first binary's figure over the best
of the others. Times move from run to run and between machines, so compare only within one run.
"""

import argparse
import collections
import shutil
import statistics
import sys
from pathlib import Path

from rig import CORES, Cores, Rig
from scenarios import SCENARIOS


def executable(text):
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not an executable")
    return Path(found).absolute()


def scenario_names(text):
    if unknown := set(text.split(",")) - SCENARIOS.keys():
        raise argparse.ArgumentTypeError(f"there is no scenario {', '.join(unknown)}")
    return text.split(",")


def cores(text):
    if len(CORES) < 2:
        raise argparse.ArgumentTypeError("the measurements need two cores: one for the server, and one for the load")
    if not 1 <= int(text) <= len(CORES):
        raise argparse.ArgumentTypeError(f"must be from 1 to {len(CORES)}")
    return Cores(int(text))


def add_common_arguments(parser):
    parser.add_argument("binaries", nargs="+", type=executable, metavar="BINARY", help="takes redis-server's flags")
    parser.add_argument("--cores", type=cores, default="1", help="a server's cores, and its io-threads; default: 1")


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description=__doc__,
        epilog="scenarios:\n" + "\n".join(f"  {name:12} {scenario.__doc__}" for name, scenario in SCENARIOS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_common_arguments(parser)
    parser.add_argument("--only", type=scenario_names, default=list(SCENARIOS), metavar="SCENARIO,...")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of keys and requests")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.scale <= 0:
        parser.error("--rounds and --scale must be above zero")
    return arguments


def measure(arguments):
    """{figure: [values, for each binary]}. Binaries take turns, so that a slow spell of the machine hits them all."""
    samples = collections.defaultdict(lambda: [[] for _ in arguments.binaries])
    for name in arguments.only:
        for round_number in range(1, arguments.rounds + 1):
            for column, binary in enumerate(arguments.binaries):
                print(f"{name}, round {round_number} of {arguments.rounds}: {binary}", file=sys.stderr)
                for figure, value in SCENARIOS[name](Rig(binary, arguments.scale, arguments.cores)):
                    samples[figure][column].append(value)
    return samples


def cell(median):
    return "-" if median is None else f"{median:,.0f}" if median >= 100 else f"{median:.1f}"


def row(figure, columns):
    first, *others = medians = [statistics.median(values) if values else None for values in columns]
    best = min((median for median in others if median is not None), default=0)
    return [figure, *map(cell, medians), f"{first / best:.2f}" if best > 0 and first is not None else "-"]


def print_table(header, rows):
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    for figure, *cells in [header, rule, *rows]:
        print("|", " | ".join([figure.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]), "|")


def main():
    arguments = parse_arguments()
    arguments.cores.move_to_load()
    rows = [row(figure, columns) for figure, columns in measure(arguments).items()]
    print_table(["Figure", *(binary.name for binary in arguments.binaries), "Ratio"], rows)


if __name__ == "__main__":
    main()
