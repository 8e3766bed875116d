"""Runs Docker's programs."""

import functools
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

DEPLOY = Path(__file__).resolve().parent.parent


class DrillError(Exception):
    """The drill could not be held, which says nothing about the server."""


def run(*command: str, environment: Mapping[str, str] | None = None) -> str:
    """Returns the command's output, or raises DrillError with it."""
    done = subprocess.run(
        command,
        env={**os.environ, **(environment or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        raise DrillError(f"{' '.join(command)} failed:\n{done.stdout.rstrip()}")
    return done.stdout


def docker(*arguments: str) -> str:
    return run("docker", *arguments)


def succeeds(*arguments: str) -> bool:
    return subprocess.run(["docker", *arguments], capture_output=True).returncode == 0


@functools.cache
def compose_command() -> tuple[str, ...]:
    if not shutil.which("docker"):
        raise DrillError("Docker is not installed. On Debian: apt-get install docker.io docker-compose")
    if succeeds("compose", "version"):
        return ("docker", "compose")
    if shutil.which("docker-compose"):
        return ("docker-compose",)
    raise DrillError("neither `docker compose` nor `docker-compose` is installed")
