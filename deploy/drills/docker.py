"""Installs and runs Docker's programs."""

import functools
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

DEPLOY = Path(__file__).resolve().parent.parent


class DrillError(Exception):
    """The drill could not be held, which says nothing about the server."""


class InapplicableError(Exception):
    """The drill has no meaning for this server, or in this copy of the source."""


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


def install_packages(*packages: str) -> None:
    """Those of these Debian packages that are missing."""
    run("bash", "-ec", 'source "$0"; install_packages "$@"', f"{DEPLOY}/packages.sh", *packages)


def install_docker() -> None:
    """Leaves alone a Docker that came from elsewhere."""
    if not shutil.which("docker"):
        install_packages("docker.io", "apparmor", "ca-certificates")
    if not shutil.which("docker"):
        install_packages("docker-cli", "docker-buildx")  # packages of their own from Debian 13 on
    if not succeeds("compose", "version") and not shutil.which("docker-compose"):
        install_packages("docker-compose")


@functools.cache
def compose_command() -> tuple[str, ...]:
    return ("docker", "compose") if succeeds("compose", "version") else ("docker-compose",)
