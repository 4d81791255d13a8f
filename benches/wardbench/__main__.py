"""Measures wardfs beside its peers, and prints medians, ratios and each target as met or missed.

examples:
  benches/run                                          everything but growth
  benches/run -s files -t kernel -p untar -c wardfs -r 1        one phase
  benches/run -s growth -t directory --json all.json            add to all.json
  benches/run --render all.json --markdown tables.md --svg chart.svg

The exit status is 1 if a contender failed or gave a wrong result, and 2 if the run could not be
made. A missed target is only reported.
"""

import argparse
import copy
import fcntl
import signal
import sys
import time
from pathlib import Path

from . import chart, contenders, report, runner, suites, tools
from .process import Failure, clear, say
from .results import Results

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def comma_list(text: str) -> list[str]:
    return text.split(",")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "benches/run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    for flags, meaning in (
        (("-s", "--suites"), f"of {', '.join(suites.ALL)} (default: {', '.join(suites.DEFAULT)})"),
        (("-t", "--cases", "--trees"), "trees and other cases (default: all)"),
        (("-p", "--phases"), "the phases that these need also run, unrecorded (default: all)"),
        (("-c", "--contenders"), f"of {', '.join(contenders.ALL)} (default: all)"),
    ):
        add(*flags, type=comma_list, action="extend", default=[], metavar="A,B", help=meaning)
    add("-r", "--rounds", type=int, help="default: each suite's own; with -c, for the slow too")
    add("--list", action="store_true", help="show the chosen cases, their phases and rounds")
    add("--wardfs", type=Path, metavar="BINARY", help="default: a release build of this checkout")
    add("--dir", type=Path, default=tools.REPOSITORY / "target/bench", help="default: target/bench")
    add("--scale", type=float, default=1, help="shrink made-up loads for a trial run, such as 0.01")
    add("--timeout", type=float, default=1800, help="seconds that a mount may live (default: 1800)")
    add("--json", type=Path, help="file to write or merge into (default: a new one in DIR/results)")
    add("--render", type=Path, metavar="JSON", help="report on these results, and run nothing")
    add("--markdown", type=Path, metavar="FILE", help="write the report here too")
    add("--svg", type=Path, metavar="FILE", help="write a chart")
    options = parser.parse_args()
    if unknown := set(options.suites) - suites.ALL.keys():
        parser.error(f"no suite {', '.join(unknown)}; there are {', '.join(suites.ALL)}")
    if min(options.scale, options.timeout, 1 if options.rounds is None else options.rounds) <= 0:
        parser.error("--rounds, --scale and --timeout must be above 0")
    return options


def measure(options: argparse.Namespace, jobs: list[runner.Job]) -> tuple[Results, bool]:
    """Returns the contents of the JSON file, and whether all of this run's turns passed."""
    work = options.dir.resolve()
    work.mkdir(parents=True, exist_ok=True)
    path = options.json or work / time.strftime("results/%Y%m%d-%H%M%S.json")
    results = Results(tools.describe_machine(work), options.scale)
    earlier = Results.load(path) if path.exists() else copy.deepcopy(results)
    earlier.merge(results)  # Refuses a mismatch now, and not after the run.

    names = {name for job in jobs for name in job.rounds}
    wardfs = None
    if contenders.OURS.keys() & names:
        wardfs = (options.wardfs or tools.build_wardfs()).resolve(strict=True)
    tools.isolate_environment()
    programs = {"git", "fusermount3", *(name for job in jobs for name in job.case.programs)}
    programs |= names & {
        contenders.SANDFS,
        contenders.OVERLAY,
        contenders.LOGGEDFS,
        contenders.RESTIC,
    }
    tools.require(programs)
    results.versions = tools.versions(wardfs, sorted(programs - tools.UNREPORTED))
    chosen = ("suites", "cases", "phases", "contenders")
    flags = "".join(f" --{key} {','.join(v)}" for key in chosen if (v := getattr(options, key)))
    results.runs = [f"{time.strftime('%Y-%m-%d')}: benches/run{flags}"]

    with (work / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(f"another run is using {work}; wait, or give another --dir") from None
        clear(work / runner.SCRATCH)  # A run that was killed leaves one.
        for turn in runner.schedule(jobs):
            runner.perform(turn, results, work, wardfs, options.timeout)
            earlier.merge(results)
            earlier.save(path)
    say(f"raw results: {path}")
    return earlier, not any(o.failure for case in results.cases.values() for o in case.values())


def unwind(received: int, _frame: object) -> None:
    # `timeout` signals twice, and the second must not cut the clean-up short.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + received)


def main() -> int:
    options = parse_arguments()
    # Unwinding is what removes the mounts.
    for number in STOP_SIGNALS:
        signal.signal(number, unwind)
    if options.render:
        results, passed = Results.load(options.render), True
    else:
        names = options.suites or (list(suites.ALL) if options.list else suites.DEFAULT)
        jobs = runner.plan(names, options.cases, options.phases, options.contenders, options.rounds)
        if options.list:
            for job in jobs:
                rounds = ", ".join(f"{name} {count}" for name, count in job.rounds.items())
                print(f"{job.key}\n  phases: {', '.join(job.phases)}\n  rounds: {rounds}")
            return 0
        results, passed = measure(options, jobs)
    print(report.markdown(results), end="")
    if options.markdown:
        options.markdown.write_text(report.markdown(results))
    if options.svg:
        options.svg.write_text(chart.svg(results))
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, OSError) as problem:
        say(f"error: {problem}")
        sys.exit(2)
