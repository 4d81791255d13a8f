"""Snapshots and rollbacks of ten edits."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..contenders import CHECKPOINTERS, Wardfs
from ..process import expect, run
from ..trees import unpack
from ..trial import Case, Suite, Trial

REPETITIONS = 15
PHASES = ("snapshot", "status-after", "rollback", "true")


def append(paths: Sequence[Path], line: str) -> None:
    for path in paths:
        with path.open("a") as file:
            file.write(f"{line}\n")


def snapshot_and_roll_back(trial: Trial, names: Sequence[str]) -> None:
    paths = [trial.fs.dir / name for name in names]
    trial.fs.snapshot()
    trial.settle()
    for repetition in range(REPETITIONS):
        append(paths, f"// Kept {repetition}")
        kept = [path.read_bytes() for path in paths]
        with trial.stopwatch("snapshot"):
            snapshot = trial.fs.snapshot()
        if isinstance(trial.fs, Wardfs):
            with trial.stopwatch("status-after"):
                trial.fs.drain()
            with trial.stopwatch("true"):
                run("true")
        # A snapshot is only checked by going back to it, so the last one always is.
        if trial.wants("rollback") or repetition == REPETITIONS - 1:
            append(paths, "// Taken back")
            with trial.stopwatch("rollback"):
                trial.fs.rollback(snapshot)
            expect("restored files", [path.read_bytes() for path in paths], kept)


def imported(name: str | int, trial: Trial) -> None:
    tree = trial.tree(name)
    trial.fs.start(tree.path)
    snapshot_and_roll_back(trial, tree.sample(10, ".c"))


def changed(trial: Trial) -> None:
    tree = trial.tree("kernel")
    trial.fs.start()
    unpack(tree.archive(), trial.fs.dir)
    with trial.stopwatch("first-snapshot"):
        trial.fs.snapshot()
    snapshot_and_roll_back(trial, tree.sample(10, ".c"))


SUITE = Suite(
    "snapshots",
    f"The whole command straight after ten edits, {REPETITIONS} times a round. In `changed`, the "
    "kernel tree is first written through the mount. `status-after` is the `wardfs status` that "
    "follows a snapshot, and so bounds the work that it left for later. sandfs rolls back by "
    "unmounting, and mounting a fork of the snapshot; shadow git by `reset --hard` and `clean`. "
    "`true` is that program, and so the least that any command takes.",
    rounds=3,
    cases=(
        Case("kernel", partial(imported, "kernel"), PHASES, CHECKPOINTERS),
        Case("1k-files", partial(imported, 1_000), PHASES, CHECKPOINTERS),
        Case("100k-files", partial(imported, 100_000), PHASES, CHECKPOINTERS),
        Case("changed", changed, ("first-snapshot", *PHASES), CHECKPOINTERS),
    ),
)
