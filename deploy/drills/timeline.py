"""What happened in a drill and when, printed as it goes."""

import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from drills.layout import Network


@dataclass(frozen=True)
class Event:
    seconds: float
    source: str
    text: str
    fault: bool = False  # whether the drill did harm with it


class Timeline:
    def __init__(self, network: Network, say: Callable[[str], None]) -> None:
        self.network = network
        self.say = say
        self.events: list[Event] = []
        self.began_at = time.monotonic()
        self.open = True
        self.lock = threading.Lock()

    def now_s(self) -> float:
        return time.monotonic() - self.began_at

    def add(self, source: str, text: str, fault: bool = False) -> None:
        address = re.escape(self.network.prefix) + r"\.\d+"
        text = re.sub(rf"({address})([: ]6379)?", lambda match: self.network.host(match[1]), text)
        with self.lock:
            if self.open:
                event = Event(round(self.now_s(), 2), source, text, fault)
                self.events.append(event)
                self.say(f"{event.seconds:7.2f} s  {source:<9}  {text}")

    def close(self) -> None:
        """Taking the stack down is no part of the story."""
        with self.lock:
            self.open = False
