"""Builds the images of compose.yaml, also where no registry can be reached."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from drills.docker import DEPLOY, DrillError, InapplicableError, docker, install_packages, run, succeeds

LAPSE = "lapse"
TOOLS = "lapse-tools"
LAST_RELEASE = "lapse-last-release"
# The exit status of tests/releases in an archive or a shallow clone.
NO_HISTORY = 3


def bootstrap_base(release: str, image: str) -> None:
    if os.geteuid() != 0:
        raise DrillError(f"name an image of Debian {release} in LAPSE_BASE, or run this once as root to make one")
    install_packages("debootstrap")
    with tempfile.TemporaryDirectory(prefix="lapse-base.", dir="/var/tmp") as directory:
        run("debootstrap", "--variant=minbase", release, f"{directory}/root")
        run("tar", "-C", f"{directory}/root", "--exclude=*.deb", "-cf", f"{directory}/root.tar", ".")
        docker("import", f"{directory}/root.tar", image)


def find_base(say: Callable[[str], None], release: str = "bookworm") -> str:
    if chosen := os.environ.get("LAPSE_BASE"):
        return chosen
    pulled, bootstrapped = f"debian:{release}-slim", f"lapse-base:{release}"
    for image in (pulled, bootstrapped):
        if succeeds("image", "inspect", image):
            return image
    if succeeds("pull", pulled):
        return pulled
    say(f"{pulled} cannot be pulled: making {bootstrapped} with debootstrap")
    bootstrap_base(release, bootstrapped)
    return bootstrapped


def build(with_lapse: bool, binary: Path | None, say: Callable[[str], None]) -> None:
    options = [f"--file={DEPLOY}/Dockerfile", f"--build-arg=BASE={find_base(say)}"]
    say("Building the images, which takes a few minutes the first time")
    docker("build", *options, "--target=tools", f"--tag={TOOLS}", str(DEPLOY.parent))
    if binary:
        build_around(binary, LAPSE)
    elif with_lapse:
        docker("build", *options, "--target=lapse", f"--tag={LAPSE}", str(DEPLOY.parent))


def build_last_release() -> None:
    built = subprocess.run([DEPLOY.parent / "tests/releases", "0.1.0"], capture_output=True, text=True)
    if built.returncode != 0:
        raise (InapplicableError if built.returncode == NO_HISTORY else DrillError)(built.stderr.strip())
    build_around(Path(built.stdout.strip()), LAST_RELEASE)


def build_around(program: Path, image: str) -> None:
    """An image for a lapsed that was built on this host, which takes the host's libraries and loader with it."""
    libraries = [Path(path) for path in re.findall(r"(/\S+) \(0x", run("ldd", str(program)))]
    loader = next(library.name for library in libraries if library.name.startswith("ld-"))
    with tempfile.TemporaryDirectory(prefix="lapse-image.") as name:
        context = Path(name)
        (context / "release").mkdir()
        shutil.copy(program, context / "release/lapsed")
        for library in libraries:
            shutil.copy(library, context / "release")
        (context / "lapsed").write_text(
            f'#!/bin/sh\nexec /release/{loader} --library-path /release /release/lapsed "$@"\n'
        )
        (context / "lapsed").chmod(0o755)
        (context / "Dockerfile").write_text(
            f"FROM {TOOLS}\nCOPY --chown=lapse release /release\nCOPY lapsed /usr/local/bin/\n"
        )
        docker("build", f"--tag={image}", name)
