"""How soon one agent sees what another has changed."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from ..contenders import WARDFS
from ..process import Failure, expect
from ..trial import Case, Suite, Trial

CHANGES = 200
GIVE_UP_SECONDS = 10
PHASES = ("new-name", "listing", "open-handle", "removal", "slowest")
TEAM = """
workspace:
  name: bench
  view: {hidden: ["**/*.key"]}
  agents:
    executor: {view: {read_write: [./src]}}
    reviewer: {view: {default: read_only}}
"""


def seconds_until(what: str, is_seen: Callable[[], bool]) -> float:
    started = time.perf_counter()
    while not is_seen():
        if time.perf_counter() - started > GIVE_UP_SECONDS:
            raise Failure(f"the reviewer never saw the change: {what}")
        os.sched_yield()
    return time.perf_counter() - started


def change_and_watch(mine: Path, theirs: Path) -> dict[str, float]:
    """Each change meets a cache that has just been told the opposite."""
    expect("a name before it is made", theirs.exists(), False)
    mine.write_bytes(b"old")
    delays = {"new-name": seconds_until("a new name", theirs.exists)}

    expect("the listing", os.listdir(theirs.parent), [theirs.name])
    twin = mine.with_suffix(".twin")
    twin.touch()
    delays["listing"] = seconds_until("a listing", lambda: twin.name in os.listdir(theirs.parent))
    twin.unlink()

    with theirs.open("rb", buffering=0) as reader:
        expect("the old contents", reader.read(), b"old")
        mine.write_bytes(b"newer")
        delays["open-handle"] = seconds_until(
            "new contents", lambda: os.pread(reader.fileno(), 9, 0) == b"newer"
        )

    mine.unlink()
    delays["removal"] = seconds_until("a removal", lambda: not theirs.exists())
    return delays


def measure(trial: Trial) -> None:
    fs = trial.wardfs
    settings, reviewer = fs.scratch / "team.yaml", fs.scratch / "reviewer"
    settings.write_text(TEAM)
    reviewer.mkdir()
    fs.command("create", "-c", settings)
    fs.command("mount", fs.dir, "--agent", "executor")
    (fs.dir / "src").mkdir()
    fs.command("mount", reviewer, "--agent", "reviewer")
    fs.drain()
    slowest = 0.0
    for number in range(trial.scaled(CHANGES)):
        delays = change_and_watch(fs.dir / f"src/{number}", reviewer / f"src/{number}")
        for phase, delay in delays.items():
            trial.record(phase, delay)
        slowest = max(slowest, *delays.values())
    trial.record("slowest", slowest)
    fs.command("unmount", reviewer)


SUITE = Suite(
    "teams",
    f"An executor makes, rewrites and removes {CHANGES} files. Each figure is the time from the "
    "return of its call until a reviewer, whose mount had cached the opposite, sees the change. "
    "`slowest` is the worst of them all in a round.",
    rounds=3,
    cases=(Case("coherence", measure, PHASES, (WARDFS,)),),
)
