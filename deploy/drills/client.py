"""The host's end of the client's container, whose program is `agent`."""

import json
import queue
import subprocess
import threading
from typing import Any

from drills import images
from drills.docker import DrillError
from drills.stack import Stack
from drills.timeline import Timeline


class Client:
    def __init__(self, stack: Stack, timeline: Timeline) -> None:
        options = [
            "--interactive",
            f"--name={stack.containers['client']}",
            f"--network={stack.project}_default",
            f"--ip={stack.network.address('client')}",
            "--workdir=/opt",
        ]
        self.process = subprocess.Popen(
            ["docker", "run", *options, images.TOOLS, "python3", "-m", "drills.agent", stack.network.prefix],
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
                timeline.add("client", message["event"])
            else:
                self.replies.put(message)
        self.replies.put({})
        self.process.wait()

    def ask(self, *request: str) -> Any:
        assert self.process.stdin
        print(json.dumps(request), file=self.process.stdin, flush=True)
        message = self.replies.get()
        if "reply" not in message:
            raise DrillError(f"the client ended during `{request[0]}`")
        return message["reply"]
