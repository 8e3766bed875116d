"""Runs the programs that stand for users' applications."""

import os
import subprocess
from pathlib import Path

from resp import TIMEOUT_S

PROGRAMS = Path(__file__).parent / "programs"


def run(*command, stdin=b"", **environment):
    """Returns the output of a command that must succeed without complaint."""
    result = subprocess.run(
        list(map(str, command)), input=stdin, capture_output=True, timeout=3 * TIMEOUT_S, env=os.environ | environment
    )
    assert (result.returncode, result.stderr) == (0, b""), result
    return result.stdout.decode()


def url(node, database=0):
    return f"redis://{node.address[0]}:{node.port}/{database}"
