"""The host's end of a container of clients."""

import json
import queue
import subprocess
import threading
from typing import Any

from drills import images
from drills.docker import DrillError
from drills.stack import Stack
from drills.timeline import Timeline

PROGRAMS = {"client": "drills.agent", "plain": "drills.plain_agent"}


class Client:
    def __init__(self, stack: Stack, timeline: Timeline, host: str) -> None:
        self.host = host
        options = [
            "--interactive",
            f"--name={stack.containers[host]}",
            f"--network={stack.project}_default",
            f"--ip={stack.network.address(host)}",
            "--workdir=/opt",
        ]
        self.process = subprocess.Popen(
            ["docker", "run", *options, images.TOOLS, "python3", "-m", PROGRAMS[host], stack.network.prefix],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.replies: queue.Queue[dict[str, Any]] = queue.Queue()
        threading.Thread(target=self.listen, args=[timeline], daemon=True).start()

    def listen(self, timeline: Timeline) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            message = json.loads(line)
            if "event" in message:
                timeline.add(self.host, message["event"])
            else:
                self.replies.put(message)
        self.replies.put({})
        self.process.wait()

    def ask(self, *request: Any) -> Any:
        assert self.process.stdin
        print(json.dumps(request), file=self.process.stdin, flush=True)
        message = self.replies.get()
        if "reply" not in message:
            raise DrillError(f"the container `{self.host}` ended during `{request[0]}`")
        return message["reply"]
