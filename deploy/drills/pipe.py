"""A container's end of the pipes to the host's `client`. Pipes go on working when the container is cut off.

Each line of input is a request, [name, argument...] in JSON. Each line of output is {"reply": ...} to one of them, or
{"event": text}.
"""

import json
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

output_lock = threading.Lock()


def send(**message: Any) -> None:
    with output_lock:
        print(json.dumps(message), flush=True)


def tell(text: str) -> None:
    send(event=text)


def answer_requests(handlers: Mapping[str, Callable[..., Any]]) -> None:
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        send(reply=handlers[name](*arguments))
