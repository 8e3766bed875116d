"""The replay tool in tests/bench."""

import gzip
import lzma
import subprocess

import pytest

from nodes import ROOT


def replay(*arguments):
    command = [ROOT / "tests/bench/replay", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def misses(*arguments):
    result = replay(*arguments)
    assert result.returncode == 0 and "5 of 5" in result.stderr, result.stderr
    rows = (line.split("|") for line in result.stdout.splitlines()[2:])
    return {row[1].strip(): float(row[2]) for row in rows}


@pytest.mark.parametrize(("name", "pack"), [("a.txt", bytes), ("a.gz", gzip.compress), ("A.XZ", lzma.compress)])
def test_with_room_for_all_only_first_requests_miss(tmp_path, name, pack):
    lines = b"".join(b"key%d\t500\r\nother%d\r\n\r\n" % (i, i) for i in range(25))
    (tmp_path / name).write_bytes(pack(b"\xef\xbb\xbf" + lines * 4))
    assert set(misses(tmp_path / name, "--memory", 200).values()) == {25}


@pytest.mark.parametrize(("kind", "percent"), [("zipf", 10), ("scan", 10), ("loop", 70)])
def test_density_misses_less_than_exact_lru(kind, percent):
    missed = misses("--synthetic", kind, "--requests", 20000, "--memory", percent)
    assert missed["allkeys-density"] < missed["allkeys-lru, exact"] - 1


@pytest.mark.parametrize(
    ("name", "content", "cause"), [("a", b"k\nk -1\n", "line 2"), ("a", b"\n", "no requests"), ("a.gz", b"k\n", "gzip")]
)
def test_bad_trace_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    result = replay(tmp_path / name)
    assert result.returncode == 1 and cause in result.stderr and "Traceback" not in result.stderr
