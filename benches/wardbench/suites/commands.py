"""The commands that no other suite times, and each MCP tool, on a small and a large workspace."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from .. import mcp
from ..contenders import WARDFS
from ..process import Word, expect, run
from ..trees import file_sizes
from ..trial import Case, Suite, Trial
from .snapshots import append

REPETITIONS = 5
SIZES = {"small": 1_000, "large": 100_000}
FILES_PER_SNAPSHOT = 333
SEARCHES = 3
TOOLS = ("status", "snapshot", "diff", "undo", "rollback", "check", "log", "explain")
# What these have to do is the same in both workspaces.
STEADY = (
    *("init", "schema", "doctor", "keygen", "hooks-install", "hooks-uninstall", "list", "status"),
    *("pin", "unpin", "show", "explain", "log-last", "log-denied", "checkpoint", "green"),
    *("view", "approvals", "approve", "deny", "snapshot-state", "resume"),
    *("task-end", "apply-undo", "redo", "merge", "mount", "unmount", "browse", "mcp-session"),
    *(f"mcp-{tool}" for tool in TOOLS),
)
# These go through every snapshot, every name that a mount has cached, the root or the workspace.
GROWING = (
    *("snapshots", "view-set", "sync", "task-start", "export", "fsck", "gc"),
    *("bundle", "unbundle", "archive", "revive", "destroy", "stop"),
)


@dataclass
class Bench:
    trial: Trial
    root: Path
    names: list[str]

    def time(self, phase: str, *words: Word) -> str:
        with self.trial.stopwatch(phase):
            return self.trial.wardfs.command(*words)

    def json(self, phase: str, *words: Word) -> dict[str, Any]:
        return dict(json.loads(self.time(phase, "--json", *words)))

    def edit(self, top: Path, line: str) -> None:
        append([top / name for name in self.names], line)

    def expect_end(self, top: Path, line: str, is_there: bool = True) -> None:
        ends = {(top / name).read_text().endswith(f"{line}\n") for name in self.names}
        expect(f"whether the files end in {line}", ends, {is_there})

    def configure(self, *hidden: str) -> Path:
        view = {"ask": ["./asked-*"], "hidden": ["./private", *hidden]}
        keys = {"root": "root", "view": view, "required-files": [{"path": self.names[0]}]}
        settings = self.root.with_name("settings.yaml")
        settings.write_text(json.dumps({"workspace": {"name": "bench", **keys}}))
        return settings


def prepare(files: int, trial: Trial) -> Bench:
    fs, tree = trial.wardfs, trial.tree(files)
    bench = Bench(trial, fs.scratch / "root", tree.sample(10))
    run("cp", "-a", tree.path, bench.root)
    fs.command("create", "-c", bench.configure())
    fs.mount()
    for name in tree.sample(len(tree.sizes) // FILES_PER_SNAPSHOT + 1):
        append([fs.dir / name], "// Earlier work")
        fs.snapshot()
    for _ in range(SEARCHES):
        run("grep", "-rc", "value", fs.dir)
    fs.command("apply")
    trial.settle()
    return bench


def host(bench: Bench, number: int) -> None:
    fs, place = bench.trial.wardfs, bench.root.with_name(f"place-{number}")
    place.mkdir()
    bench.time("mount", "mount", place)
    expect("whether it shows the files", (place / bench.names[0]).exists(), True)
    bench.time("unmount", "unmount", place)
    bench.time("browse", "browse", place)
    expect("whether it shows the workspace", (place / "bench").exists(), True)
    fs.command("unmount", place)
    bench.time("init", "init", place)
    bench.time("keygen", "keygen", place / "key")
    for action in ("install", "uninstall"):
        with bench.trial.stopwatch(f"hooks-{action}"):
            run(fs.binary, "hooks", action, "claude", cwd=place, env={"HOME": str(place)})
    expect("whether it is a schema", "$schema" in bench.json("schema", "schema"), True)
    bench.time("doctor", "doctor")


def questions(bench: Bench, _number: int) -> None:
    fs, name = bench.trial.wardfs, bench.names[0]
    expect("whether it is listed", "bench" in bench.time("list", "list"), True)
    snapshot = bench.json("status", "status")["last_snapshot"]["id"]
    expect("whether it is listed", snapshot in bench.time("snapshots", "snapshots"), True)
    for command in ("pin", "unpin"):
        expect("pinned", bench.json(command, command, snapshot)["pinned"], command == "pin")
    expect("the file", bench.time("show", "show", f"base:{name}"), (fs.dir / name).read_text())
    expect("the class", bench.json("explain", "explain", name)["class"], "read_write")
    expect("events", len(bench.time("log-last", "log", "-n", "20").splitlines()), 20)
    expect("refusals", bench.time("log-denied", "log", "--denied"), "")
    bench.time("checkpoint", "checkpoint")
    expect("the contract", bench.json("green", "green")["status"], "green")


def rules(bench: Bench, number: int) -> None:
    settings = bench.configure(f"./hidden-{number}")
    expect("changed", bench.json("view-set", "view", "set", "-c", settings)["changed"], True)
    expect("whether the rule is shown", f"hidden-{number}" in bench.time("view", "view"), True)
    for command, status in (("approve", "once"), ("deny", "denied")):
        with suppress(PermissionError):
            (bench.trial.fs.dir / f"asked-{command}-{number}").touch()
        pending = bench.json("approvals", "approvals")["id"]
        expect("the decision", bench.json(command, command, pending)["status"], status)


def history(bench: Bench, number: int) -> None:
    fs, line = bench.trial.wardfs, f"// In task {number}"
    bench.time("snapshot-state", "snapshot", "--state", bench.root.with_name("settings.yaml"))
    bench.edit(fs.dir, "// Lost")
    bench.time("resume", "resume")
    bench.expect_end(fs.dir, "// Lost", False)
    bench.time("task-start", "task", "start")
    bench.edit(fs.dir, line)
    expect("changed", bench.json("task-end", "task", "end")["changed"], len(bench.names))
    fs.command("undo")
    bench.time("redo", "redo")
    bench.expect_end(fs.dir, line)
    fs.command("apply")
    bench.time("apply-undo", "apply", "--undo")
    bench.expect_end(bench.root, line, False)
    fs.command("apply")


def exchanges(bench: Bench, number: int) -> None:
    fs, fork = bench.trial.wardfs, f"fork-{number}"
    bench.edit(bench.root, f"// The user's {number}")
    bench.time("sync", "sync")
    bench.expect_end(fs.dir, f"// The user's {number}")
    place = bench.root.with_name(fork)
    place.mkdir()
    fs.command("fork", fork)
    fs.command("-w", fork, "mount", place)
    bench.edit(place, f"// In {fork}")
    fs.command("unmount", place)
    bench.time("merge", "merge", fork)
    bench.expect_end(fs.dir, f"// In {fork}")
    fs.command("-w", fork, "destroy", "--force")
    fs.command("apply")


def tools(bench: Bench, number: int) -> None:
    fs, line, count = bench.trial.wardfs, f"// By tool {number}", len(bench.names)
    with bench.trial.stopwatch("mcp-session"), mcp.session(fs) as call:
        call("explain", {"path": "."})
    with mcp.session(fs) as call:

        def timed(tool: str, **arguments: object) -> dict[str, Any]:
            with bench.trial.stopwatch(f"mcp-{tool}"):
                return call(tool, arguments)

        call("explain", {"path": "."})
        fs.command("task", "start")
        bench.edit(fs.dir, line)
        edited = timed("snapshot")["id"]
        expect("the last snapshot", timed("status")["last_snapshot"]["id"], edited)
        expect("changed files", len(timed("diff")["files"]), count)
        expect("writes", len(timed("log", types=["write"], last=count)["events"]), count)
        expect("the contract", timed("check")["status"], "green")
        expect("the class", timed("explain", path="private")["class"], "hidden")
        timed("undo")
        bench.expect_end(fs.dir, line, False)
        timed("rollback", to=edited)
        bench.expect_end(fs.dir, line)
    fs.command("task", "end")
    fs.command("apply")


def whole_workspace(bench: Bench) -> None:
    fs, beside = bench.trial.wardfs, bench.root.with_name
    fs.command("unmount", fs.dir)
    bench.time("export", "export", beside("export"))
    expect("the exported files", file_sizes(beside("export")), file_sizes(bench.root))
    expect("sound", bench.json("fsck", "fsck")["ok"], True)
    bench.time("gc", "gc")
    bench.time("bundle", "bundle", beside("bundle"))
    for command, state in (("archive", "archived"), ("revive", "active")):
        bench.time(command, command)
        expect("the state", fs.status()["state"], state)
    bench.time("destroy", "destroy", "--purge")
    bench.time("unbundle", "unbundle", beside("bundle"))
    last = bench.names[-1]
    restored = fs.command("show", f"@{fs.status()['head_seq']}:{last}")
    expect("an imported file", restored, (bench.root / last).read_text())
    bench.time("stop", "stop")


def measure(files: int, trial: Trial) -> None:
    bench = prepare(files, trial)
    for group in (host, questions, rules, history, exchanges, tools):
        for number in range(REPETITIONS):
            group(bench, number)
    if trial.wants(*GROWING):
        whole_workspace(bench)


SUITE = Suite(
    "commands",
    f"Whole commands, and MCP tools in an open session, {REPETITIONS} times each; from `export` "
    f"on, once. `small` has {SIZES['small']:,} made-up files and `large` {SIZES['large']:,}, with "
    f"a snapshot for every {FILES_PER_SNAPSHOT} files and {SEARCHES} events for each. Those that "
    "move changes move ten edits. `mcp-session` starts a server, makes one call and ends it.",
    rounds=1,
    cases=tuple(
        Case(name, partial(measure, files), (*STEADY, *GROWING), (WARDFS,), programs=("bwrap",))
        for name, files in SIZES.items()
    ),
)
