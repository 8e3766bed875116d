"""The soak in tests/soak, for long enough to do everything once."""

import runpy
import subprocess

import pytest

from nodes import LAPSED, ROOT

flatness = runpy.run_path(ROOT / "tests/soak/flatness.py")


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--compression"]], ids=["plain", "compressed"])
def test_short_soak_passes(options):
    command = [ROOT / "tests/soak/run", "--minutes", "0.25", "--cores", "1", "--seed", "4", *options, LAPSED]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "The nodes are equal" in result.stdout


@pytest.mark.parametrize(
    ("descriptors", "grown"),
    [
        pytest.param(range(20, 32), ["descriptors"], id="leak"),
        pytest.param([5, 10, 15] + [20] * 9, [], id="warm-up"),
        pytest.param([20] * 11 + [90], [], id="passing peak"),
    ],
)
def test_only_lasting_growth_counts(descriptors, grown):
    assert flatness["grown"]([{"descriptors": count} for count in descriptors]) == grown
