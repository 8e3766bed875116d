"""Replays a trace against lapsed under each eviction policy and at several sizes, and prints the share of misses.

The client is a cache-aside one: it reads 32 keys, and then sets those that were missing. A trace file has a key on
each line, and optionally its value's size in bytes after a space or tab. It may be compressed, as .gz or .xz.
"""

import argparse
import contextlib
import functools
import importlib.util
import sys
import time
import zlib
from pathlib import Path

import corpora
import traces
from compare import executable, print_table
from nodes import LAPSED, wait_until
from resp import Error
from rig import CLIENT_CORE, Rig

BATCH = 32
PROGRESS_REQUESTS = 512 * BATCH
SYNTHETIC_REQUESTS = 200_000
PREDICTION_RATE = 50_000
VALUE_BYTES = 900  # entries are then of one size class, with and without exact LRU's 24 bytes
KEY_OVERHEAD_BYTES = 32  # roughly, for the header and the table
PICTURE_TYPES = (".svg", ".png", ".pdf")
POLICIES = {
    "allkeys-density": {"maxmemory_policy": "allkeys-density"},
    "allkeys-lru, exact": {"maxmemory_policy": "allkeys-lru", "lru_exact": "yes"},
    "allkeys-lru": {"maxmemory_policy": "allkeys-lru"},
    "allkeys-lfu": {"maxmemory_policy": "allkeys-lfu"},
    "allkeys-random": {"maxmemory_policy": "allkeys-random"},
}
COMPRESSION = {
    f"value-compression {choice}": POLICIES["allkeys-density"] | {"value_compression": choice}
    for choice in ("no", "yes")
}


def percentages(text):
    shares = sorted({float(word) for word in text.split(",")})
    if not all(0 < share <= 1000 for share in shares):
        raise argparse.ArgumentTypeError("each must be above 0 and at most 1000")
    return shares


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="tests/bench/replay",
        description=__doc__,
        epilog="synthetic traces:\n"
        + "\n".join(f"  {name}  {kind.__doc__}" for name, kind in traces.SYNTHETIC.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("trace", nargs="?", type=Path, metavar="TRACE")
    source.add_argument("--synthetic", choices=traces.SYNTHETIC, help="generate a trace instead")
    add = parser.add_argument
    add("--seed", type=int, default=1, help="of a synthetic trace; default: 1")
    add("--requests", type=int, help=f"default: all of a file, or {SYNTHETIC_REQUESTS} synthetic ones")
    add("--value-bytes", type=int, default=VALUE_BYTES, help=f"where the trace gives no size; default: {VALUE_BYTES}")
    add(
        "--memory",
        type=percentages,
        default="5,10,20,40",
        metavar="PERCENT,...",
        help="of all data; default: 5,10,20,40",
    )
    add("--compression", choices=corpora.KINDS, help="compare value-compression instead, on values of this kind")
    add("--predictions", action="store_true", help="check LAPSE MISSES instead, at half and twice each size")
    add(
        "--rate", type=int, default=PREDICTION_RATE, help=f"requests a second of that check; default: {PREDICTION_RATE}"
    )
    add("--replica", action="store_true", help="in that check, read from a replica")
    add("--plot", type=Path, metavar="PICTURE", help="draw to this .svg, .png or .pdf file; needs matplotlib")
    add("--binary", type=executable, default=str(LAPSED), help="default: build/lapsed")
    arguments = parser.parse_args()
    if arguments.requests is not None and arguments.requests < 1:
        parser.error("--requests must be above zero")
    if arguments.rate < 1:
        parser.error("--rate must be above zero")
    if arguments.replica and not arguments.predictions:
        parser.error("--replica needs --predictions")
    if not 0 <= arguments.value_bytes <= traces.MAX_VALUE_BYTES:
        parser.error(f"--value-bytes must be from 0 to {traces.MAX_VALUE_BYTES}")
    if picture := arguments.plot:
        if picture.suffix.lower() not in PICTURE_TYPES or not picture.parent.is_dir():
            parser.error(f"--plot needs a name that ends in {' or '.join(PICTURE_TYPES)}, in a directory that exists")
        if not importlib.util.find_spec("matplotlib"):
            parser.error("--plot needs matplotlib: apt install python3-matplotlib")
    return arguments


def value_maker(kind):
    """A function of a key and the trace's size for it. Values of a kind have sizes of their own."""
    if not kind:
        return lambda _, size: bytes(size)
    values = corpora.values_of(kind)
    return lambda key, _: values[zlib.crc32(key) % len(values)]


def percent_missed(server, requests, value_of, label, reader=None, rate=None):
    """A key that is missing twice in one batch is one miss. A value that cannot fit is missed every time."""
    missed, due = 0, time.monotonic()
    for start in range(0, len(requests), BATCH):
        if rate:  # it does not catch up after a stall, since that would be a burst
            time.sleep(max(0, due - (now := time.monotonic())))
            due = max(due, now) + BATCH / rate
        if sys.stderr.isatty() and start % PROGRESS_REQUESTS == 0:
            print(f"{label}: {start / len(requests):.0%} done", end="\r", file=sys.stderr)
        batch = requests[start : start + BATCH]
        # TOUCH is a read to the policies, and spares sending the value.
        found = (reader or server).pipeline(("TOUCH", key) for key, _ in batch)
        absent = {key: size for (key, size), is_held in zip(batch, found, strict=True) if not is_held}
        missed += len(absent)
        for reply in server.pipeline(("SET", key, value_of(key, size)) for key, size in absent.items()):
            if isinstance(reply, Error) and reply.code != "OOM":
                sys.exit(f"The server refused a write: {reply}")
    return 100 * missed / len(requests)


def measure(binary, requests, value_of, setups, limits_bytes):
    """{policy: [the percentage missed, for each limit]}"""
    curves = {policy: [] for policy in setups}
    runs = [(policy, limit) for policy in setups for limit in limits_bytes]
    for number, (policy, limit) in enumerate(runs, 1):
        label = f"{number} of {len(runs)}, {policy} in {megabytes(limit)}"
        with Rig(binary, 1).server(maxmemory=limit, **setups[policy]) as server:
            curves[policy].append(percent_missed(server, requests, value_of, label))
        print(f"{label}: {curves[policy][-1]:.1f}% missed", file=sys.stderr)
    return curves


@contextlib.contextmanager
def reporting_replica(rig, primary):
    with rig.server(core=CLIENT_CORE) as replica:
        replica.call("REPLICAOF", *primary.address)

        def is_reporting():
            replica.call("TOUCH", "")
            return primary.info()["replica_samples_received"]

        wait_until(is_reporting, "the replica's reports")
        for node in replica, primary:
            node.call("CONFIG", "RESETSTAT")
        yield replica


def check_predictions(arguments, requests, value_of, limits_bytes):
    """The real misses are those that the server counts, which include a key that is missing twice in one batch.

    Every size gets the requests at the same rate. LRU cannot order uses within 4 ms, so its misses in a small cache
    depend on the rate, and a client that ran flat out would be slower where it misses more.
    """
    rig = Rig(arguments.binary, 1)

    @functools.cache
    def replay(policy, limit):
        with (
            rig.server(maxmemory=limit, **POLICIES[policy]) as server,
            reporting_replica(rig, server) if arguments.replica else contextlib.nullcontext(server) as reader,
        ):
            percent_missed(server, requests, value_of, f"{policy} in {megabytes(limit)}", reader, arguments.rate)
            return reader.info()["keyspace_misses"] / len(requests), dict(server.call("LAPSE", "MISSES"))

    rows = []
    for policy in "allkeys-lru", "allkeys-density":
        for limit in limits_bytes:
            _, predicted = replay(policy, limit)
            shares = [each for size in (limit // 2, limit * 2) for each in (predicted[size], replay(policy, size)[0])]
            rows.append([f"{policy}, {megabytes(limit)}", *(f"{100 * float(share):.1f}" for share in shares)])
    print_table(["Misses (%)", "Half, predicted", "Half, real", "Twice, predicted", "Twice, real"], rows)


def megabytes(size):
    return f"{size / 2**20:,.2f} MB"


def plot(path, title, limits_bytes, curves):
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "text.parse_math": False})
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for (policy, misses), marker in zip(curves.items(), "os^Dx", strict=False):
        axes.plot([limit / 2**20 for limit in limits_bytes], misses, marker=marker, markersize=4, label=policy)
    axes.set(title=title, xlabel="maxmemory (MB)", ylabel="Requests that miss (%)", xlim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path)


def main():
    arguments = parse_arguments()
    if arguments.synthetic:
        name, count = f"Synthetic {arguments.synthetic}", arguments.requests or SYNTHETIC_REQUESTS
        requests = traces.generate(arguments.synthetic, arguments.seed, arguments.value_bytes, count)
    else:
        name, requests = arguments.trace.name, traces.read(arguments.trace, arguments.value_bytes, arguments.requests)
    value_of = value_maker(arguments.compression)
    sizes = dict(requests)
    if arguments.compression:
        sizes = {key: len(value_of(key, size)) for key, size in sizes.items()}
    all_bytes = sum(len(key) + size + KEY_OVERHEAD_BYTES for key, size in sizes.items())
    limits_bytes = [max(1, round(all_bytes * percent / 100)) for percent in arguments.memory]

    if arguments.predictions:
        check_predictions(arguments, requests, value_of, limits_bytes)
        return
    setups = COMPRESSION if arguments.compression else POLICIES
    curves = measure(arguments.binary, requests, value_of, setups, limits_bytes)
    rows = [[policy, *(f"{missed:.1f}" for missed in misses)] for policy, misses in curves.items()]
    print_table(["Misses (%)", *map(megabytes, limits_bytes)], rows)
    if arguments.plot:
        plot(arguments.plot, f"{name}: {len(requests):,} requests for {len(sizes):,} keys", limits_bytes, curves)


if __name__ == "__main__":
    try:
        main()
    except (traces.TraceError, OSError) as error:
        sys.exit(str(error))
