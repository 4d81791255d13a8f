"""What a contract costs: its checks over a large index, and ordinary work under it."""

import json
import socket
import struct
from functools import partial
from typing import Any

from ..contenders import CONTRACT, WARDFS
from ..process import expect, run
from ..trial import Case, Suite, Trial
from . import files

SIZES = {"12k-files": 12_000, "1m-files": 1_000_000}
REPETITIONS = 15
PHASES = ("find", "check-first", "check", "check-command", "step-untouched", "step-touched")
HEADER = struct.Struct("<cI")


def call(daemon: socket.socket, version: str, name: str) -> dict[str, Any]:
    """One call on the daemon's socket, which leaves out the start of a process."""
    request = {"call": name, "target": {"workspace": "bench"}}
    body = json.dumps({"version": version, "request": request}).encode()
    daemon.sendall(HEADER.pack(b"Q", len(body)) + body)
    tag, length = HEADER.unpack(daemon.recv(HEADER.size, socket.MSG_WAITALL))
    reply = json.loads(daemon.recv(length, socket.MSG_WAITALL))
    expect(f"the answer to {name}, {reply}", tag, b"R")
    return reply or {}


def measure(size: int, trial: Trial) -> None:
    fs, tree = trial.wardfs, trial.tree(size)
    index = {"path": ".", "min-entries": len(tree.sizes)}
    workspace = {"name": "bench", "root": str(tree.path), "required-indexes": [index]}
    settings = fs.scratch / "contract.yaml"
    settings.write_text(json.dumps({"workspace": workspace | {"drift-grace": "1h"}}))
    fs.command("create", "-c", settings)
    fs.stop()
    with trial.stopwatch("check-first"):
        fs.command("check")
    fs.mount()
    fs.command("task", "start")
    trial.settle()

    paths, version = [fs.dir / name for name in tree.sample(10)], fs.command("-V").split()[1]
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(fs.home / "daemon.sock"))
        ask = partial(call, connection, version)
        for repetition in range(REPETITIONS):
            with trial.stopwatch("find"):
                found = run("sh", "-c", 'find "$0" -type f | wc -l', tree.path)
            expect("the files", int(found), len(tree.sizes))
            for path in paths:
                path.write_text(f"{repetition}\n")
            for phase in ("step-touched", "step-untouched"):
                with trial.stopwatch(phase):
                    red = ask("red_now")
                expect("a reason to block", red, {})
            with trial.stopwatch("check"):
                verdict = ask("check")
            expect("the status", verdict["status"], "green")
            with trial.stopwatch("check-command"):
                fs.command("check")
        paths[0].unlink()
        expect("the count", ask("red_now")["violations"][0]["found"], str(len(tree.sizes) - 1))
    fs.command("task", "end", "--failed")


SUITE = Suite(
    "contracts",
    "A whole workspace is one index. `find` is `find -type f | wc -l` on its warm root. `check` is "
    "a full check, and `step-touched` the check between steps after ten of the index's files were "
    "rewritten; they are calls on the daemon's socket. `check-command` is `wardfs check`, and "
    "`check-first` the same with the daemon stopped. `overhead` is the `files` suite on the kernel "
    f"tree, where {CONTRACT} has a contract on ten paths that the work does not touch.",
    rounds=3,
    cases=(
        *(
            Case(name, partial(measure, size), PHASES, (WARDFS,), capped_rounds=((WARDFS, 1),))
            for name, size in SIZES.items()
        ),
        Case("overhead", partial(files.measure, "kernel"), tuple(files.PHASES), (WARDFS, CONTRACT)),
    ),
)
