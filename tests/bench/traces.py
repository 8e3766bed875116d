"""Traces for the replay tool: lists of (key, value size), read from a file or generated."""

import codecs
import gzip
import itertools
import lzma
import random
import zlib

MAX_VALUE_BYTES = 512 << 20
OPENERS = {".gz": gzip.open, ".xz": lzma.open}


class TraceError(Exception):
    pass


def parse(lines, value_bytes):
    known = {}  # so that a repeated request costs one pointer
    for number, line in enumerate(lines, 1):
        if not (words := (line.removeprefix(codecs.BOM_UTF8) if number == 1 else line).split()):
            continue
        key, size = words[0], words[1] if len(words) > 1 else b"%d" % value_bytes
        if len(words) > 2 or not size.isdigit() or len(size) > 20 or int(size) > MAX_VALUE_BYTES:
            raise TraceError(f"line {number} is not a key with an optional size of 0 to {MAX_VALUE_BYTES} bytes")
        request = key, int(size)
        yield known.setdefault(request, request)


def read(path, value_bytes, limit):
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as lines:
            requests = list(itertools.islice(parse(lines, value_bytes), limit))
    except (OSError, EOFError, lzma.LZMAError, zlib.error, TraceError) as error:
        raise TraceError(f"{path}: {error}") from None
    if not requests:
        raise TraceError(f"{path}: there are no requests in it")
    return requests


def zipf(generator, count):
    """popularity falls with rank^0.9, over a key for every ten requests"""
    weights = [rank**-0.9 for rank in range(1, count // 10 + 2)]
    return generator.choices(range(len(weights)), weights, k=count)


def scan(generator, count):
    """the same, but a tenth of the requests are five long runs of keys that never come again"""
    period = max(10, count // 5)
    return [-1 - i if i % period >= period * 0.9 else key for i, key in enumerate(zipf(generator, count))]


def loop(generator, count):
    """the same keys in the same order, ten times over"""
    keys = list(range(count // 10 + 1))
    generator.shuffle(keys)
    return itertools.islice(itertools.cycle(keys), count)


SYNTHETIC = {kind.__name__: kind for kind in (zipf, scan, loop)}


def generate(kind, seed, value_bytes, count):
    return [(b"%d" % key, value_bytes) for key in SYNTHETIC[kind](random.Random(seed), count)]
