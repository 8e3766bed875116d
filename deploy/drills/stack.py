"""One private copy of compose.yaml, and the things that can be done to its containers."""

import os
import secrets
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from drills import images
from drills.docker import DEPLOY, DrillError, InapplicableError, compose_command, docker, run, succeeds
from drills.layout import NODE_PORT, NODES, SENTINELS, Network

SERVERS = {"lapse": (images.LAPSE, "lapsed"), "redis": (images.TOOLS, "redis-server")}
# Prometheus has no part in a drill.
SERVICES = (*NODES, *SENTINELS, "proxy")
SUBNET_ATTEMPTS = 20
# More than a volume of small_disks.yaml holds.
FILLER_BYTES = 8 << 20


@dataclass(frozen=True)
class Setup:
    """How a stack differs from compose.yaml at its start, and what its plain clients do."""

    small_disks: bool = False
    last_release: bool = False
    begins_on_redis: bool = False
    single_port_only: bool = False  # they use no node's own address
    must_go_unnoticed: bool = False  # an error or a closed connection fails the drill


def random_network() -> Network:
    return Network(f"10.213.{1 + secrets.randbelow(255)}")


class Stack:
    def __init__(self, server: str, setup: Setup) -> None:
        if setup.last_release and server != "lapse":
            raise InapplicableError("it is about Lapse's releases")
        if setup.begins_on_redis and server != "lapse":
            raise InapplicableError("it is about the move to Lapse")
        flags = os.environ.get("LAPSE_FLAGS")  # without it, compose.yaml turns forwarding on
        self.forwards_writes = server == "lapse" and (flags is None or "forward" in flags.lower().split())
        if setup.single_port_only and not self.forwards_writes:
            raise InapplicableError("these replicas take no writes")
        self.server = server
        self.setup = setup
        self.project = f"lapse-drill-{secrets.token_hex(4)}"
        self.network = random_network()
        self.containers = {host: f"{self.project}-{host}" for host in ("client", "plain")}
        self.removed_logs: defaultdict[str, str] = defaultdict(str)  # of each host's earlier containers

    def compose(self, *arguments: str, is_first: bool = False) -> str:
        image, program = SERVERS["redis" if is_first and self.setup.begins_on_redis else self.server]
        environment = {
            "LAPSE_NET": self.network.prefix,
            "LAPSE_IMAGE": images.LAST_RELEASE if is_first and self.setup.last_release else image,
            "LAPSE_SERVER": program,
            # Docker then picks free ones.
            "LAPSE_WRITE_PORT": "",
            "LAPSE_READ_PORT": "",
            "LAPSE_SINGLE_PORT": "",
            **{f"LAPSE_{host.upper()}_PAGE_PORT": "" for host in NODES},
        }
        if is_first and self.setup.last_release:
            environment["LAPSE_FLAGS"] = ""  # it does not know them
        if self.setup.begins_on_redis:
            environment["LAPSE_MAX_STALENESS_MS"] = "0"  # behind a Redis it is unknown, and a bound would refuse reads
        options = ["--file", f"{DEPLOY}/compose.yaml", "--project-name", self.project]
        if self.setup.small_disks:
            options += ["--file", f"{DEPLOY}/drills/small_disks.yaml"]
        return run(*compose_command(), *options, *arguments, environment=environment)

    def up(self) -> None:
        if self.setup.last_release:
            images.build_last_release()
        # Only Docker can tell without a race whether a subnet is free.
        for attempts_left in reversed(range(SUBNET_ATTEMPTS)):
            try:
                self.compose("up", "--detach", "--no-build", *SERVICES, is_first=True)
                break
            except DrillError as error:
                if "overlaps" not in str(error) or not attempts_left:
                    raise
                self.network = random_network()
        listing = docker(
            "ps",
            "--all",
            f"--filter=label=com.docker.compose.project={self.project}",
            '--format={{.Label "com.docker.compose.service"}} {{.Names}}',
        )
        for service, name in map(str.split, listing.splitlines()):
            self.containers[service] = name

    def down(self) -> None:
        # One at a time: when several leave at once, Docker can miscount a network's members and then never remove it.
        for container in self.containers.values():
            succeeds("rm", "--force", container)
        self.compose("down", "--volumes", "--timeout=0")

    def control(self, verb: str, host: str) -> None:
        """The verb is Docker's: kill, stop, start, pause or unpause."""
        docker(verb, self.containers[host])

    def replace(self, host: str, keeps_volume: bool) -> None:
        """Starts a new container of the current image, in place of one that has stopped."""
        self.removed_logs[host] += docker("logs", self.containers[host])
        docker("rm", self.containers[host])
        if not keeps_volume:
            docker("volume", "rm", f"{self.project}_{host}")
        self.compose("up", "--detach", "--no-build", "--no-deps", host)

    def set_replicaof(self, host: str, followed: str) -> None:
        """In the host's file, for its next start."""
        edit = f"s/^replicaof .*/replicaof {self.network.address(followed)} {NODE_PORT}/"
        docker("exec", self.containers[host], "sed", "-i", edit, "node.conf")

    def fill_disk(self, host: str) -> None:
        script = f"head -c {FILLER_BYTES} /dev/zero 2>&1 >filler | grep 'No space left'"
        docker("exec", self.containers[host], "sh", "-c", script)

    def free_disk(self, host: str) -> None:
        docker("exec", self.containers[host], "rm", "filler")

    def configure_network(self, host: str, script: str) -> None:
        """Runs a shell script on the host's network, from another container that has the privilege to change it."""
        options = ["--rm", "--user=root", "--cap-add=NET_ADMIN", f"--network=container:{self.containers[host]}"]
        docker("run", *options, images.TOOLS, "sh", "-ec", script)

    def save_logs(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        for host in SERVICES:
            (directory / f"{host}.log").write_text(self.removed_logs[host] + docker("logs", self.containers[host]))
