"""Builds the images of compose.yaml, also where no registry can be reached."""

import os
import shutil
import tempfile
from collections.abc import Callable

from drills.docker import DEPLOY, DrillError, docker, run, succeeds

LAPSE = "lapse"
TOOLS = "lapse-tools"
PULLED_BASE = "debian:bookworm-slim"
BOOTSTRAPPED_BASE = "lapse-base:bookworm"


def bootstrap_base() -> None:
    if not shutil.which("debootstrap") or os.geteuid() != 0:
        raise DrillError(
            f"{PULLED_BASE} cannot be pulled. Name another Debian 12 image in LAPSE_BASE, "
            "or install debootstrap and run the drill once as root"
        )
    with tempfile.TemporaryDirectory(prefix="lapse-base.", dir="/var/tmp") as directory:
        run("debootstrap", "--variant=minbase", "bookworm", f"{directory}/root")
        run("tar", "-C", f"{directory}/root", "--exclude=*.deb", "-cf", f"{directory}/root.tar", ".")
        docker("import", f"{directory}/root.tar", BOOTSTRAPPED_BASE)


def find_base(say: Callable[[str], None]) -> str:
    if chosen := os.environ.get("LAPSE_BASE"):
        return chosen
    for image in (PULLED_BASE, BOOTSTRAPPED_BASE):
        if succeeds("image", "inspect", image):
            return image
    if succeeds("pull", PULLED_BASE):
        return PULLED_BASE
    say(f"{PULLED_BASE} cannot be pulled: making {BOOTSTRAPPED_BASE} with debootstrap")
    bootstrap_base()
    return BOOTSTRAPPED_BASE


def build(with_lapse: bool, say: Callable[[str], None]) -> None:
    options = [f"--file={DEPLOY}/Dockerfile", f"--build-arg=BASE={find_base(say)}"]
    say("Building the images, which takes a few minutes the first time")
    docker("build", *options, "--target=tools", f"--tag={TOOLS}", str(DEPLOY.parent))
    if with_lapse:
        docker("build", *options, "--target=lapse", f"--tag={LAPSE}", str(DEPLOY.parent))
