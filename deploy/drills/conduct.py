"""Holds one drill, from an empty Docker to a verdict and back."""

import time
from collections.abc import Callable
from pathlib import Path

from drills import report
from drills.docker import DrillError
from drills.rehearsal import Rehearsal, StuckError
from drills.scenarios import SCENARIOS, SETUPS
from drills.stack import Setup, Stack
from drills.timeline import Timeline
from drills.trace import Trace
from drills.verdict import PlainFigures, Verdict

# The client runs undisturbed for this long before the fault, and after the recovery.
CALM_S = 1


def rehearse(name: str, drill: Rehearsal, report_file: Path) -> Verdict:
    try:
        drill.wait_until_whole()
        drill.start_clients()
        start_s = drill.timeline.now_s()
        drill.wait_for_writes()
    except StuckError as error:
        raise DrillError(f"the stack did not come up: {error}") from error
    first_syncs = drill.full_syncs
    time.sleep(CALM_S)

    stuck = None
    try:
        SCENARIOS[name](drill)
        drill.wait_until_whole()
        whole_at = time.monotonic()
        drill.wait_for_writes()
        time.sleep(CALM_S)
        drill.wait_for_plain_clients(whole_at)
    except StuckError as error:
        stuck = str(error)
    trace = Trace(**drill.client.ask("stop"))
    plain = None
    if drill.plain:
        drill.plain.ask("stop")
        if figures := drill.plain.ask("judge", drill.primary):
            plain = PlainFigures(**figures)
        else:
            stuck = stuck or "the primary serves no fresh read"
    verdict = Verdict(
        drill=name,
        server=drill.stack.server,
        full_syncs=drill.full_syncs - first_syncs,
        stuck=stuck,
        plain=plain,
        must_go_unnoticed=drill.stack.setup.must_go_unnoticed,
        timeline=drill.timeline.events,
        **drill.client.ask("judge", drill.primary),
    )
    report_file.write_text(report.render(verdict, SCENARIOS[name].__doc__ or "", trace, start_s), encoding="utf-8")
    return verdict


def conduct(name: str, server: str, report_file: Path, logs: Path | None, say: Callable[[str], None]) -> Verdict:
    stack = Stack(server, SETUPS.get(name, Setup()))
    try:
        stack.up()
        timeline = Timeline(stack.network, say)
        try:
            return rehearse(name, Rehearsal(stack, timeline), report_file)
        finally:
            timeline.close()
            if logs:
                stack.save_logs(logs / name)
    finally:
        try:
            stack.down()
        except DrillError as error:
            say(f"Parts of {stack.project} are left in Docker, because {error}")
