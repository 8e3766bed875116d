"""One private copy of compose.yaml, and the things that can be done to its containers."""

import secrets
from pathlib import Path

from drills import images
from drills.docker import DEPLOY, DrillError, compose_command, docker, run, succeeds
from drills.layout import NODES, SENTINELS, Network

SERVERS = {"lapse": (images.LAPSE, "lapsed"), "redis": (images.TOOLS, "redis-server")}
# Prometheus has no part in a drill.
SERVICES = (*NODES, *SENTINELS, "proxy")
SUBNET_ATTEMPTS = 20


def random_network() -> Network:
    return Network(f"10.213.{1 + secrets.randbelow(255)}")


class Stack:
    def __init__(self, server: str) -> None:
        self.server = server
        self.project = f"lapse-drill-{secrets.token_hex(4)}"
        self.network = random_network()
        self.containers = {"client": f"{self.project}-client"}

    def compose(self, *arguments: str) -> str:
        image, program = SERVERS[self.server]
        environment = {
            "LAPSE_NET": self.network.prefix,
            "LAPSE_IMAGE": image,
            "LAPSE_SERVER": program,
            # Docker then picks free ones.
            "LAPSE_WRITE_PORT": "",
            "LAPSE_READ_PORT": "",
            **{f"LAPSE_{host.upper()}_PAGE_PORT": "" for host in NODES},
        }
        options = ["--file", f"{DEPLOY}/compose.yaml", "--project-name", self.project]
        return run(*compose_command(), *options, *arguments, environment=environment)

    def up(self) -> None:
        # Only Docker can tell without a race whether a subnet is free.
        for attempts_left in reversed(range(SUBNET_ATTEMPTS)):
            try:
                self.compose("up", "--detach", "--no-build", *SERVICES)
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

    def configure_network(self, host: str, script: str) -> None:
        """Runs a shell script on the host's network, from another container that has the privilege to change it."""
        options = ["--rm", "--user=root", "--cap-add=NET_ADMIN", f"--network=container:{self.containers[host]}"]
        docker("run", *options, images.TOOLS, "sh", "-ec", script)

    def save_logs(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        for host in SERVICES:
            (directory / f"{host}.log").write_text(docker("logs", self.containers[host]))
