"""An agent at work: search, edit, test and snapshot, with a rollback now and then."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..contenders import CHECKPOINTERS, PLAIN
from ..process import expect, run
from ..trial import Case, Suite, Trial
from .snapshots import append

STEPS = 50
ROLLBACK_EVERY = 10
WIDE_SEARCH_EVERY = 5
LIBRARY = "tools/lib/subcmd"
PARTS = ("searching", "editing", "testing", "snapshotting", "rolling-back")


def measure(trial: Trial) -> None:
    top = trial.fs.dir
    source = f"{LIBRARY}/sigchain.c"
    spent = dict.fromkeys(PARTS, 0.0)

    @contextmanager
    def part(name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        spent[name] += time.perf_counter() - started

    trial.fs.start(trial.tree("kernel").path)
    run("make", "-C", top / LIBRARY)
    append([top / source], "int step_0;")
    history = [(0, trial.fs.snapshot())]
    with trial.phase("session"):
        for step in range(1, trial.scaled(STEPS) + 1):
            with part("searching"):
                scope = "." if step % WIDE_SEARCH_EVERY == 0 else "./tools/lib"
                found = run("grep", "-rlF", f"int step_{history[-1][0]};", scope, cwd=top)
            expect("the last edit", found, f"./{source}\n")
            with part("editing"):
                run("sed", "-i", f"$a int step_{step};", top / source)
            with part("testing"):
                run("make", "-C", top / LIBRARY)
                symbols = run("nm", top / LIBRARY / "libsubcmd.a").split()
            built = {symbol for symbol in symbols if symbol.startswith("step_")}
            expect("edits built", built, {f"step_{kept}" for kept, _ in [*history, (step, "")]})
            with part("snapshotting"):
                history.append((step, trial.fs.snapshot()))
            if step % ROLLBACK_EVERY == 0:
                del history[-2:]
                with part("rolling-back"):
                    trial.fs.rollback(history[-1][1])
                last_line = (top / source).read_text().splitlines()[-1]
                expect("restored source", last_line, f"int step_{history[-1][0]};")
    for name in PARTS:
        trial.record(name, spent[name])


SUITE = Suite(
    "session",
    f"{STEPS} steps in the kernel tree. Each searches (`grep -r` in `tools/lib`, and every "
    f"{WIDE_SEARCH_EVERY}th time in the whole tree), edits a C file, rebuilds and checks its "
    f"library, and takes a snapshot. Every {ROLLBACK_EVERY}th step is rolled back, with the one "
    "before it. The later rows are the parts of the first.",
    rounds=2,
    cases=(
        Case("kernel", measure, ("session", *PARTS), (*CHECKPOINTERS, PLAIN), (), ("gcc", "make")),
    ),
)
