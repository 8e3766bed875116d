"""The benchmark of every command leaves none out, and its shapes work. Nothing here is judged by its speed."""

import contextlib
import os

import pytest

from nodes import LAPSED
from rig import Cores, Rig
from shape import FAMILIES, Draw, Shape, all_shapes
from waves import Bench, ShapeError


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    """Waiting for a server's threads to sleep serves only the figures, and spins on a loaded machine."""
    monkeypatch.setattr("rig.SETTLING_LIMIT_S", 0)


def small_draw():
    return Draw(seed=1, scale=0.001)


@contextlib.contextmanager
def bench(draw):
    """On any core, since other tests run too."""
    cores = Cores()
    cores.server_list = cores.load_list = ",".join(map(str, os.sched_getaffinity(0)))
    with contextlib.closing(Bench([Rig(LAPSED, 1, cores)], draw)) as opened:
        yield lambda shape: opened.measure(shape, seconds=0, rounds=1, most=4)[1][0]


def test_every_command_has_a_shape(primary):
    names = {name.decode() for name in primary.call("COMMAND", "LIST")}
    parents = {name.split("|")[0] for name in names if "|" in name}
    needing_a_subcommand = {name for name in parents if primary.call("COMMAND", "INFO", name)[0][1] != -1}
    shapes = [(shape.family, shape.name, shape.command_names(names)) for shape in all_shapes(small_draw())]
    missing = names - needing_a_subcommand - set().union(*(timed for *_, timed in shapes))
    assert not missing, f"add shapes to tests/bench/shapes for: {' '.join(sorted(missing))}"
    assert len({shape[:2] for shape in shapes}) == len(shapes), "two shapes of a family have one name"


@pytest.mark.parametrize("family", FAMILIES)
def test_every_shape_runs(family):
    draw = small_draw()
    with bench(draw) as measure:
        results = {shape.name: measure(shape) for shape in all_shapes(draw, [family])}
    assert results
    assert {name: result for name, result in results.items() if isinstance(result, ShapeError)} == {}


def test_a_reply_that_is_not_expected_fails_the_shape():
    with bench(small_draw()) as measure:
        assert "WRONGTYPE" in str(measure(Shape("", ["MULTI", "LLEN key", "EXEC"], "SET key value")))
        assert "$-1" in str(measure(Shape("", "GET absent")))
        assert "no command" in str(measure(Shape("", "GOT key")))
        assert isinstance(measure(Shape("", "GET absent", null=True)), float)
        assert isinstance(measure(Shape("", "LPOP list", before="RPUSH list {n}")), float)
