"""The program in the Sentinel client's container: python3 -m drills.agent NETWORK-PREFIX."""

import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from drills.audit import Audit
from drills.layout import Network
from drills.move import forget_replicas, take_over
from drills.pipe import answer_requests, tell
from drills.recorder import Recorder
from drills.workload import Workload


def main() -> None:
    network = Network(sys.argv[1])
    recorder = Recorder(network)
    workload = Workload(network, recorder, tell)
    audit = Audit(network)

    def start() -> None:
        recorder.start()
        workload.start()

    def stop() -> dict[str, Any]:
        workload.stop()
        return asdict(recorder.stop())

    def judge(primary: str) -> dict[str, Any]:
        workload.wait_for_fleeting_keys()
        return {
            "seconds_without_writes": round(workload.longest_gap_s, 2),
            "writes_acknowledged": len(workload.acknowledged),
            "writes_lost": audit.count_lost(primary, workload.acknowledged),
            "dead_keys_read": workload.reads,
            "dead_keys_seen": len(workload.dead_keys_seen),
            "nodes_equal": audit.nodes_equal(),
        }

    requests: dict[str, Callable[..., Any]] = {
        "start": start,
        "seconds_since_write": lambda: time.monotonic() - workload.last_write_at,
        "add_ballast": workload.add_ballast,
        "brew_storm": workload.brew_storm,
        "info": audit.info,
        "is_ready": audit.is_ready,
        "survey": audit.survey,
        "order_switch": audit.order_switch,
        "set_down_after": audit.set_down_after,
        "forget_replicas": lambda: forget_replicas(network),
        "take_over": lambda old, new: take_over(network, old, new),
        "stop": stop,
        "judge": judge,
    }
    answer_requests(requests)


if __name__ == "__main__":
    main()
