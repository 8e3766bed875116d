"""Follows the Sentinels' logs, for the timeline and to learn whom they promoted."""

import re
import subprocess
import threading

from drills.layout import GROUP, SENTINELS
from drills.stack import Stack
from drills.timeline import Timeline

EVENT = re.compile(r" [#*] ([+-][a-z-]+) \S+ (\S+)(.*)")
# Each of these is followed by the node that it is about.
TOLD = {
    "+odown": "agrees with another Sentinel on the loss of",
    "+selected-slave": "chooses",
    "+promoted-slave": "sees the promotion of",
    "+convert-to-slave": "demotes",
    "+fix-slave-config": "redirects",
    "-failover-abort-not-elected": "is not elected to replace",
    "-failover-abort-no-good-slave": "finds no replica to replace",
    "-failover-abort-slave-timeout": "gives up its attempt to replace",
}


class Sentinels:
    """Its threads end with the containers."""

    def __init__(self, stack: Stack, timeline: Timeline) -> None:
        self.stack = stack
        self.timeline = timeline
        self.primary = "node1"  # the last that any Sentinel switched to
        for host in SENTINELS:
            threading.Thread(target=self.follow, args=[host], daemon=True).start()

    def follow(self, host: str) -> None:
        command = ["docker", "logs", "--follow", self.stack.containers[host]]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as log:
            assert log.stdout
            for match in filter(None, map(EVENT.search, log.stdout)):
                event, subject, rest = match.groups()
                if event in TOLD:
                    self.timeline.add(host, f"{TOLD[event]} {rest.split()[0] if subject == GROUP else subject}")
                elif event == "+switch-master":
                    self.primary = self.stack.network.host(rest.split()[1])
                    self.timeline.add(host, f"sends clients to {self.primary}")
