"""Each kind of load at its usual size, and at ten times that."""

import os
import random
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial

from ..contenders import EXT4, WARDFS, Wardfs
from ..process import expect, run
from ..trees import GIB
from ..trial import Case, Suite, Trial
from . import footprint, large, snapshots

DATABASE_ROWS = 50_000


def files(count: int, trial: Trial) -> None:
    tree = trial.tree(count)
    run("grep", "-rc", "", tree.path)  # Into the page cache, as far as the host keeps it there.
    with trial.stopwatch("time"):
        trial.fs.start(tree.path)
    record_space(trial)
    if isinstance(trial.fs, Wardfs):
        footprint.cold_mounts(trial, tree)
        snapshots.snapshot_and_roll_back(trial, tree.sample(10))


def directory(count: int, trial: Trial) -> None:
    names = [f"entry-{index}" for index in range(trial.scaled(count))]
    wide = trial.fs.dir / "wide"
    trial.fs.start()
    wide.mkdir()
    with trial.phase("time"):
        for name in names:
            (wide / name).write_text(name)
    with trial.phase("list"):
        listed = run("find", wide, "-type", "f", "-size", "+0", "-printf", "%f\n").split()
    expect("entries", sorted(listed), sorted(names))
    record_space(trial)
    with trial.phase("remove"):
        run("rm", "-r", wide)
    expect("left over", os.listdir(trial.fs.dir), [])


def big_file(size: int, trial: Trial) -> None:
    trial.fs.start()
    path = large.write(trial, "time", large.scaled_size(trial, size))
    record_space(trial)
    if isinstance(trial.fs, Wardfs):
        large.edit_one_byte(trial, path)


def many_snapshots(count: int, trial: Trial) -> None:
    tree = trial.tree(1_000)
    names = tree.sample(1_000)
    trial.fs.start(tree.path)
    first = trial.fs.snapshot()
    with trial.phase("time"):
        for index in range(trial.scaled(count)):
            snapshots.append([trial.fs.dir / names[index % len(names)]], f"// {index}")
            trial.fs.snapshot()
    record_space(trial)
    snapshots.snapshot_and_roll_back(trial, tree.sample(10))
    trial.fs.rollback(first)
    footprint.cold_mounts(trial, tree)


def appended_log(count: int, trial: Trial) -> None:
    lines = [f"{index} {os.urandom(40).hex()}" for index in range(trial.scaled(count))]
    path = trial.fs.dir / "app.log"
    trial.fs.start()
    with trial.phase("time"):
        for line in lines:
            snapshots.append([path], line)
    expect("lines", path.read_text().splitlines(), lines)
    record_space(trial)


def database(count: int, trial: Trial) -> None:
    connect = partial(sqlite3.connect, trial.fs.dir / "rows.db")
    rows, commits = range(1, trial.scaled(DATABASE_ROWS) + 1), trial.scaled(count)
    generator = random.Random(0)
    trial.fs.start()
    with closing(connect()) as db:
        with db:
            db.execute("CREATE TABLE rows (id INTEGER PRIMARY KEY, updates, data)")
            db.executemany("INSERT INTO rows VALUES (?, 0, randomblob(1000))", zip(rows))
        update = "UPDATE rows SET updates = updates + 1, data = randomblob(1000) WHERE id = ?"
        with trial.phase("time"):
            for _ in range(commits):
                with db:
                    db.executemany(update, zip(generator.sample(rows, 5)))
    with closing(connect()) as db:
        expect("updates", db.execute("SELECT sum(updates) FROM rows").fetchone(), (5 * commits,))
    record_space(trial)


def events(count: int, trial: Trial) -> None:
    with trial.stopwatch("time"):
        footprint.record(count, trial)
    trial.record("space", trial.fs.stored(), "B")


def record_space(trial: Trial) -> None:
    trial.settle()
    trial.record("space", trial.fs.stored(), "B")
    if isinstance(trial.fs, Wardfs) and trial.wants("space-after-gc"):
        trial.wardfs.command("gc")
        trial.record("space-after-gc", trial.fs.stored(), "B")


BOTH = (EXT4, WARDFS)
LATENCIES = ("snapshot", "rollback", "cold-mount")
# Each load's usual size, what it measures besides time and space, and who runs it.
LOADS: dict[str, tuple[Callable[[int, Trial], None], int, tuple[str, ...], tuple[str, ...]]] = {
    "files": (files, 100_000, LATENCIES, BOTH),
    "directory": (directory, 20_000, ("list", "remove"), BOTH),
    "big-file": (big_file, GIB, large.EDIT_PHASES, BOTH),
    "snapshots": (many_snapshots, 1_000, LATENCIES, (WARDFS,)),
    "appends": (appended_log, 10_000, (), BOTH),
    "database": (database, 4_000, ("space-after-gc",), BOTH),
    "events": (events, 1_000_000, footprint.RECORD_PHASES, (WARDFS,)),
}
SUITE = Suite(
    "growth",
    "At 10x: 1,000,000 files imported, or copied by `cp -a`; "
    "200,000 files written to one directory; a file of 10 GiB; "
    "10,000 snapshots of one edit each; a log opened, appended to and closed 100,000 times; "
    "40,000 commits that each rewrite five rows of a 50 MB database; and a record of 10,000,000 "
    "events. `space` is the whole store.",
    rounds=1,
    cases=tuple(
        Case(f"{name}-{times}x", partial(load, size * times), ("time", "space", *phases), who)
        for name, (load, size, phases, who) in LOADS.items()
        for times in (1, 10)
    ),
)
