"""The commands around an agent's run, beside the git commands that do the nearest thing."""

import os
from functools import partial

from ..contenders import WARDFS
from ..process import expect, run
from ..trial import Case, Suite, Trial

REPETITIONS = 10
WORKTREES = 3
SIZES = {"17k-files": 17_000, "200k-files": 200_000}
PHASES = ("git-status", "run", "diff", "undo", "apply", "git-worktree", "fork", "fork-stored")
EDIT = 'line=$1; shift; for file; do echo "$line" >> "$file"; done'


def measure(files: int, trial: Trial) -> None:
    fs, tree = trial.wardfs, trial.tree(files)
    root, names = fs.scratch / "root", tree.sample(10)
    run("cp", "-a", tree.repository(), root)
    fs.create("bench", root)
    # The first of each learns the copy's inode numbers and times.
    run("git", "status", "--porcelain", cwd=root)
    fs.command("run", "--", "true")
    trial.settle()
    for _ in range(REPETITIONS):
        with trial.stopwatch("git-status"):
            expect("git's status", run("git", "status", "--porcelain", cwd=root), "")
        with trial.stopwatch("run"):
            fs.command("run", "--", "true")

    for repetition in range(REPETITIONS):
        kept = f"// Kept {repetition}"
        for line in (kept, "// Taken back"):
            fs.command("run", "--", "sh", "-c", EDIT, "sh", line, *names)
        with trial.stopwatch("undo"):
            fs.command("undo")
        with trial.stopwatch("diff"):
            patch = fs.command("diff")
        expect("added lines", patch.count(f"\n+{kept}\n"), len(names))
        with trial.stopwatch("apply"):
            fs.command("apply")
        ends = {(root / name).read_text().splitlines()[-1] for name in names}
        expect("the root's last lines", ends, {kept})

    stored = fs.contents_stored()
    for repetition in range(REPETITIONS):
        with trial.stopwatch("fork"):
            fs.command("fork", f"fork-{repetition}")
    trial.record("fork-stored", fs.contents_stored() - stored, "B")
    forked = fs.command("-w", "fork-0", "show", f"@1:{names[0]}")
    expect("a fork's file", forked, (root / names[0]).read_text())
    for repetition in range(WORKTREES if trial.wants("git-worktree") else 0):
        worktree = fs.scratch / f"worktree-{repetition}"
        with trial.stopwatch("git-worktree"):
            run("git", "worktree", "add", "-q", "--detach", worktree, cwd=root)
        expect("a worktree's top", sorted(os.listdir(worktree)), sorted(os.listdir(root)))


SUITE = Suite(
    "workflow",
    f"Whole commands on a made-up repository, {REPETITIONS} times a round. `run` is a warm "
    "`run -- true` in the default sandbox, with its sync. `diff`, `undo` and `apply` follow ten "
    "edits. `git-status` and `git-worktree` (add) are git's own, on the same root.",
    rounds=1,
    cases=tuple(
        Case(name, partial(measure, files), PHASES, (WARDFS,), programs=("bwrap",))
        for name, files in SIZES.items()
    ),
)
