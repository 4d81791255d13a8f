"""What a Python program waits for in the SDK's calls."""

import json
import os
import sys
from functools import partial
from pathlib import Path
from unittest import mock

from ..contenders import WARDFS
from ..process import expect, mounts_under
from ..trial import Case, Suite, Trial

SIZES = {"1k-files": 1_000, "100k-files": 100_000}
CALLS = 500
TASKS = 20
QUICK = ("snapshot", "empty-step", "resolve")
PHASES = (*QUICK, "edit-and-snapshot", "check", "enter-and-leave")


def measure(size: int, trial: Trial) -> None:
    fs, tree, calls = trial.wardfs, trial.tree(size), trial.scaled(CALLS)
    index = {"path": ".", "min-entries": len(tree.sizes)}
    workspace = {"name": "bench", "root": str(tree.path), "required-indexes": [index]}
    settings, (name,) = fs.scratch / "sdk.yaml", tree.sample(1)
    settings.write_text(json.dumps({"workspace": workspace}))
    fs.command("create", "-c", settings)
    trial.settle()

    with mock.patch.object(sys, "path", [str(Path(__file__).parents[3] / "python"), *sys.path]):
        from wardfs import Client
    with mock.patch.dict(os.environ, fs.env), Client(binary=fs.binary) as client:
        with client.mount("bench") as ws:
            for _ in range(calls):
                with trial.stopwatch("snapshot"):
                    ws.snapshot()
                with trial.stopwatch("empty-step"), ws.step("nothing"):
                    pass
                with trial.stopwatch("resolve"):
                    path = ws.resolve(name)
            for number in range(calls):
                with trial.stopwatch("edit-and-snapshot"):
                    path.write_text(f"{number}\n")
                    last = ws.snapshot()
            expect("the steps", len(ws.log(type="tool_result")), calls)
        expect("the last snapshot", fs.command("show", f"{last}:{name}"), f"{calls - 1}\n")
        for _ in range(trial.scaled(TASKS, least=3)):
            with trial.stopwatch("check"):
                report = client.check("bench")
            expect("the contract", report.status, "green")
            with trial.stopwatch("enter-and-leave"), client.mount("bench"):
                pass
    expect("the mounts that are left", list(mounts_under(fs.scratch)), [])


SUITE = Suite(
    "sdk",
    f"The Python SDK, under a contract that counts every file: {CALLS} of each call in one task, "
    f"then {TASKS} of `check` and of an empty task, which includes its sync with the root.",
    rounds=1,
    cases=tuple(
        Case(name, partial(measure, size), PHASES, (WARDFS,)) for name, size in SIZES.items()
    ),
)
