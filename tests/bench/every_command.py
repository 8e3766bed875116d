"""Times every command beside the peers, and prints a Markdown table with the worst ratio first.

A figure is the server's CPU time for one request in ns, over all threads. The ratio is the first binary's figure over
the best of the others. A peer that lacks the command or refuses the shape has none. shape.py says how to add a shape.
"""

import argparse
import contextlib
import re
import statistics
import sys

from compare import add_common_arguments, cell, print_table
from rig import Rig
from shape import FAMILIES, Draw, all_shapes
from waves import Bench, ShapeError


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tests/bench/commands", description=__doc__)
    add_common_arguments(parser)
    parser.add_argument("--family", action="append", choices=FAMILIES, help="may be repeated")
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX", help="is searched for in the names")
    parser.add_argument("--milliseconds", type=float, default=8, help="for each shape, binary and round; default: 8")
    parser.add_argument("--rounds", type=int, default=3, help="the figure is their median; default: 3")
    parser.add_argument("--seed", type=int, default=0, help="draws contents, and unless it is 0 also sizes")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes above 1,000")
    parser.add_argument("--verbose", action="store_true", help="print each row to stderr as it is measured")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.scale <= 0 or arguments.milliseconds < 0:
        parser.error("--rounds and --scale must be above zero, and --milliseconds not below")
    return arguments


def measure(arguments):
    """Yields the ratio or None, the row, and whether the first binary failed."""
    draw = Draw(arguments.seed, arguments.scale)
    rigs = [Rig(binary, arguments.scale, arguments.cores) for binary in arguments.binaries]
    with contextlib.closing(Bench(rigs, draw)) as bench:
        for shape in all_shapes(draw, arguments.family or FAMILIES):
            if not arguments.only.search(shape.name):
                continue
            size, results = bench.measure(shape, arguments.milliseconds / 1000, arguments.rounds)
            for binary, result in zip(arguments.binaries, results, strict=True):
                if isinstance(result, ShapeError):
                    print(f"{shape.name}: {binary.name}: {result}", file=sys.stderr)
            first, *others = costs = [None if isinstance(result, ShapeError) else result for result in results]
            best = min(filter(None, others), default=None)
            ratio = first / best if first and best else None
            row = [f"{shape.family}: {shape.name}", str(size), *map(cell, costs), f"{ratio:.2f}" if ratio else "-"]
            if arguments.verbose:
                print(*row, sep=" | ", file=sys.stderr)
            yield ratio, row, first is None


def main():
    arguments = parse_arguments()
    arguments.cores.move_to_load()
    results = sorted(measure(arguments), key=lambda result: -(result[0] or 0))
    if not results:
        sys.exit("No shape has such a name.")
    header = ["Shape (CPU ns)", "Wave", *(binary.name for binary in arguments.binaries), "Ratio"]
    print_table(header, [row for _, row, _ in results])
    if ratios := [ratio for ratio, _, _ in results if ratio]:
        print(
            f"\nGeometric mean of {len(ratios)} ratios: {statistics.geometric_mean(ratios):.3f}.",
            f"Over 1.0: {sum(ratio > 1 for ratio in ratios)}. Over 0.5: {sum(ratio > 0.5 for ratio in ratios)}.",
        )
    if failed := sum(has_failed for _, _, has_failed in results):
        sys.exit(f"{failed} shapes failed on {arguments.binaries[0].name}.")


if __name__ == "__main__":
    main()
