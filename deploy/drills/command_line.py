"""The arguments, output and exit status of deploy/drill."""

import argparse
import json
import signal
import sys
from pathlib import Path

from drills import images
from drills.conduct import conduct
from drills.docker import DrillError, InapplicableError, docker, install_docker
from drills.scenarios import SCENARIOS
from drills.stack import SERVERS


def parse_arguments() -> argparse.Namespace:
    drills = "\n".join(f"  {name:<17}{scenario.__doc__}" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        prog="deploy/drill",
        description="Brings up deploy/compose.yaml, injects a fault under load, heals it, and says what was lost.",
        epilog=f"drills:\n{drills}\n\nThe exit status is 1 if a promise broke, and 2 if a drill could not be held.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("drills", nargs="+", choices=[*SCENARIOS, "all"], metavar="DRILL", help="one below, or all")
    parser.add_argument("--server", choices=SERVERS, default="lapse", help="what the nodes run (default: lapse)")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each drill; the rest to stderr")
    parser.add_argument("--logs", type=Path, metavar="DIR", help="keep the containers' logs in DIR/DRILL")
    parser.add_argument(
        "--reports",
        type=Path,
        default="drill-reports",
        metavar="DIR",
        help="write each drill's report to DIR/DRILL-on-SERVER.html (default: %(default)s)",
    )
    built = parser.add_mutually_exclusive_group()
    built.add_argument("--binary", type=Path, metavar="FILE", help="run this lapsed, and compile none in Docker")
    built.add_argument("--no-build", action="store_true", help="use the images of an earlier run as they are")
    return parser.parse_args()


def hold_drills(arguments: argparse.Namespace) -> bool:
    def say(text: str) -> None:
        print(text, file=sys.stderr if arguments.json else sys.stdout, flush=True)

    install_docker()
    docker("version")  # fails if the daemon is out of reach
    arguments.reports.mkdir(parents=True, exist_ok=True)
    if not arguments.no_build:
        images.build(arguments.server == "lapse", arguments.binary, say)

    names = list(SCENARIOS) if "all" in arguments.drills else arguments.drills
    failed, held = [], 0
    for name in names:
        say(f"\n== {name}: {SCENARIOS[name].__doc__}")
        report_file = arguments.reports / f"{name}-on-{arguments.server}.html"
        try:
            verdict = conduct(name, arguments.server, report_file, arguments.logs, say)
        except InapplicableError as error:
            say(f"{name} is skipped, because {error}")
            continue
        held += 1
        say(verdict.as_text())
        say(f"The report is {report_file}")
        if arguments.json:
            print(json.dumps(verdict.as_json()), flush=True)
        if verdict.broken_promises:
            failed.append(name)
    if held > 1:
        say(f"\nFailed: {', '.join(failed)}" if failed else f"\nAll {held} drills passed")
    return not failed


def main() -> int:
    arguments = parse_arguments()
    # These then take the stack down, as Ctrl-C does.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        return 0 if hold_drills(arguments) else 1
    except (DrillError, OSError) as error:
        print(f"drill: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
