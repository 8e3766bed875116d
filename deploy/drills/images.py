"""Builds the images of compose.yaml, also where no registry can be reached."""

import os
import tempfile
from collections.abc import Callable

from drills.docker import DEPLOY, DrillError, docker, install_packages, run, succeeds

LAPSE = "lapse"
TOOLS = "lapse-tools"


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


def build(with_lapse: bool, say: Callable[[str], None]) -> None:
    options = [f"--file={DEPLOY}/Dockerfile", f"--build-arg=BASE={find_base(say)}"]
    say("Building the images, which takes a few minutes the first time")
    docker("build", *options, "--target=tools", f"--tag={TOOLS}", str(DEPLOY.parent))
    if with_lapse:
        docker("build", *options, "--target=lapse", f"--tag={LAPSE}", str(DEPLOY.parent))
