"""Everyday tools on a real tree."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from ..contenders import FILESYSTEMS, LOGGEDFS, OVERLAY, PLAIN
from ..process import expect, run
from ..trees import REAL, Tree, commit_all, file_sizes, search, unpack
from ..trial import Case, Suite, Trial

SMALL_WRITES = 25_000
COMMITS = 500
SOURCE_SUFFIXES = (".c", ".js", ".rs")
HEADER = "// Edited"


def untar(trial: Trial, tree: Tree, top: Path) -> None:
    archive = tree.archive()
    top.mkdir()
    with trial.phase("untar"):
        unpack(archive, top)
    tree.spot_check(top)


def find(trial: Trial, tree: Tree, top: Path) -> None:
    with trial.phase("find"):
        found = run("find", top, "-type", "f", "-size", "+8192c")
    expect("large files", found.count("\n"), sum(size > 8192 for size in tree.sizes.values()))


def grep(phase: str, trial: Trial, tree: Tree, top: Path) -> None:
    with trial.phase(phase):
        matches = search(top)
    expect("matches", matches, tree.matches)


def copy(trial: Trial, tree: Tree, top: Path) -> None:
    target = top.with_name("copy")
    with trial.phase("cp"):
        run("cp", "-a", top, target)
    expect("copied files", file_sizes(target), tree.sizes)
    tree.spot_check(target)


def git_commit(trial: Trial, tree: Tree, top: Path) -> None:
    with trial.phase("git-commit"):
        commit_all(top)
    ask = partial(run, "git", "rev-parse", "HEAD^{tree}")
    expect("committed tree", ask(cwd=top), ask(cwd=tree.repository()))


def git_status(trial: Trial, top: Path) -> None:
    (top / "untracked").touch()
    with trial.phase("git-status"):
        status = run("git", "status", "--porcelain", cwd=top)
    expect("status", status, "?? untracked\n")
    (top / "untracked").unlink()


def small_writes(trial: Trial, _tree: Tree, top: Path) -> None:
    path = top.with_name("small-writes")
    blocks = [os.urandom(4096) for _ in range(SMALL_WRITES)]
    with trial.phase("small-writes"), path.open("wb", buffering=0) as file:
        file.writelines(blocks)
    expect("the file is as written", path.read_bytes() == b"".join(blocks), True)


def sed(trial: Trial, tree: Tree, top: Path) -> None:
    sources = {name for name, size in tree.sizes.items() if size and name.endswith(SOURCE_SUFFIXES)}
    listing = trial.fs.scratch / "sources"
    listing.write_text("\0".join(sorted(sources)))
    with trial.phase("sed"):
        run("xargs", "-0a", listing, "sed", "-i", f"1i {HEADER}", cwd=top)
    added = len(HEADER) + 1
    sizes = {name: size + added * (name in sources) for name, size in tree.sizes.items()}
    expect("edited files", file_sizes(top), sizes)


def sqlite(trial: Trial, _tree: Tree, top: Path) -> None:
    connect = partial(sqlite3.connect, top.with_name("rows.db"), isolation_level=None)
    with trial.phase("sqlite"), closing(connect()) as database:
        database.execute("CREATE TABLE rows (number, text)")
        for number in range(COMMITS):
            database.execute("INSERT INTO rows VALUES (?, hex(randomblob(100)))", (number,))
    with closing(connect()) as database:
        expect("rows", database.execute("SELECT count(*) FROM rows").fetchone(), (COMMITS,))


def remove(trial: Trial, _tree: Tree, top: Path) -> None:
    with trial.phase("rm"):
        run("rm", "-rf", top)
    expect("the tree is left", top.name in os.listdir(top.parent), False)


# In order: each phase, and those that must have run for it to find the same files and caches.
PHASES: dict[str, tuple[Callable[[Trial, Tree, Path], None], tuple[str, ...]]] = {
    # First, since each fsync in sandfs takes longer the more files have changed.
    "sqlite": (sqlite, ()),
    "untar": (untar, ()),
    "find": (find, ("untar",)),
    "grep-first": (partial(grep, "grep-first"), ("untar", "find")),
    "grep-warm": (partial(grep, "grep-warm"), ("untar", "grep-first")),
    "cp": (copy, ("untar", "grep-first")),
    "git-commit": (git_commit, ("untar", "grep-first")),
    "git-status": (lambda trial, _tree, top: git_status(trial, top), ("untar", "git-commit")),
    "small-writes": (small_writes, ()),
    "sed": (sed, ("untar", "grep-first")),
    "rm": (remove, ("untar", "git-commit")),
}


def measure(name: str, trial: Trial) -> None:
    tree = trial.tree(name)
    needed = {earlier for phase in trial.phases for earlier in PHASES[phase][1]}
    trial.fs.start()
    for phase, (step, _) in PHASES.items():
        if trial.wants(phase) or phase in needed:
            step(trial, tree, trial.fs.dir / "tree")


SUITE = Suite(
    "files",
    f"One phase after another, in a mount that starts empty: {COMMITS} SQLite commits with the "
    "default journal, `tar -x`, `find -size`, `grep -r` twice, `cp -a`, `git add` and `commit`, "
    f"`git status`, {SMALL_WRITES:,} writes of 4 KiB, `sed -i` on the source files, and `rm -rf`. "
    f"{PLAIN} is wardfs as an ordinary user has it, without `CAP_SYS_NICE`. To save time, "
    "fuse-overlayfs runs two rounds, and loggedfs one, on the kernel tree only.",
    rounds=3,
    cases=tuple(
        Case(
            name,
            partial(measure, name),
            tuple(PHASES),
            (*FILESYSTEMS, PLAIN),
            capped_rounds=((OVERLAY, 2), (LOGGEDFS, 1 if name == "kernel" else 0)),
        )
        for name in REAL
    ),
)
