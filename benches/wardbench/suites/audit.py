"""An auditor's questions of a long record, and how fast `record` takes events."""

import json
import re
import subprocess
import time
from pathlib import Path
from typing import Any

from ..contenders import WARDFS, Wardfs
from ..process import allocated, expect, run
from ..trees import MIB
from ..trial import Case, Suite, Trial

PIPED_STEPS = 250_000
EVENTS = 10_000_000
EDITS = 50
QUESTIONS = ("blame", "trace-first", "trace-last")
EXPORTS = {
    "export-json": ("log", "--json"),
    "export-csv": ("log", "--csv"),
    "report": ("report", "--format", "html"),
}
PHASES = (*QUESTIONS, *EXPORTS, *(f"{name}-rss" for name in EXPORTS), "record-per-event")


def step_events(step: int) -> list[dict[str, Any]]:
    usage = {"model": "model-1", "tokens": 900 + step % 100, "cost": 0.0021, "latency_ms": 840}
    return [
        {"type": "plan", "payload": {"text": f"Read part {step}, then change its price"}},
        {"type": "model_call", "metadata": usage},
        {"type": "tool_call", "payload": {"tool": "bash", "args": {"command": f"cat part-{step}"}}},
        {"type": "tool_result", "payload": {"output": f"price: {step}\n" * 4}},
    ]


def record(wardfs: Wardfs, lines: Path) -> int:
    """Returns how many stored events were printed."""
    pipeline = 'cat "$1" | "$0" record | wc -l'
    return int(run("bash", "-o", "pipefail", "-c", pipeline, wardfs.binary, lines, env=wardfs.env))


def say(wardfs: Wardfs, kind: str, **payload: str) -> None:
    lines = wardfs.scratch / "event.jsonl"
    lines.write_text(json.dumps({"type": kind, "payload": payload}))
    expect("events printed", record(wardfs, lines), 1)


def pipe(trial: Trial) -> None:
    lines, steps = trial.fs.scratch / "events.jsonl", trial.scaled(PIPED_STEPS)
    with lines.open("w") as file:
        for step in range(steps):
            file.writelines(f"{json.dumps(event)}\n" for event in step_events(step))
    trial.fs.start()
    started = time.perf_counter()
    printed = record(trial.wardfs, lines)
    trial.record("rate", printed / (time.perf_counter() - started), "/s")
    expect("events printed", printed, steps * len(step_events(0)))
    trial.wardfs.command("verify")


def work(trial: Trial) -> None:
    """One task whose steps search a tree, with the edits of one file spread through it."""
    wardfs, quote = trial.wardfs, trial.fs.dir / "quote.md"
    wardfs.start(trial.tree(20_000).path)
    quote.write_text("".join(f"item {number}: 100\n" for number in range(EDITS + 1)))
    wardfs.command("task", "start", "quote")
    say(wardfs, "prompt", text="Lower the prices")
    for edit in range(1, EDITS + 1):
        while wardfs.status()["head_seq"] < trial.scaled(EVENTS) * edit / EDITS:
            say(wardfs, "tool_call", tool="grep")
            run("grep", "-rc", "item", wardfs.dir)
            say(wardfs, "tool_result")
        say(wardfs, "tool_call", tool="sed")
        run("sed", "-i", f"{edit}s/100/90/", quote)
        say(wardfs, "tool_result")
    wardfs.command("task", "end")


def export(trial: Trial, phase: str) -> None:
    wardfs, peak = trial.wardfs, 0
    words = [str(wardfs.binary), *EXPORTS[phase]]
    with (
        trial.stopwatch(phase),
        subprocess.Popen(words, env=wardfs.env, stdout=subprocess.PIPE, bufsize=0) as child,
    ):
        assert child.stdout
        while child.stdout.read(MIB):
            status = Path(f"/proc/{child.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"VmHWM:\s+(\d+)", status))])
    expect(f"the status of {phase}", child.returncode, 0)
    if peak:  # It may have ended before it could be asked.
        trial.record(f"{phase}-rss", peak * 1024, "B")


def questions(trial: Trial) -> None:
    wardfs = trial.wardfs
    work(trial)
    for _ in range(5):
        with trial.stopwatch("blame"):
            printed = wardfs.command("blame", "quote.md", "--json")
        lines = [json.loads(line) for line in printed.splitlines()]
        expect("authors", len({line.get("seq") for line in lines}), EDITS + 1)
        for phase, line in (("trace-first", lines[0]), ("trace-last", lines[EDITS - 1])):
            with trial.stopwatch(phase):
                printed = wardfs.command("trace", str(line["seq"]), "--json")
            chain = [link["type"] for link in json.loads(printed)["chain"]]
            expect("the chain", chain, ["prompt", "tool_call"])
    for phase in EXPORTS:
        export(trial, phase)
    events = wardfs.status()["head_seq"]
    wardfs.stop()
    trial.record("record-per-event", allocated(wardfs.home / "records") / events, "B")


SUITE = Suite(
    "audit",
    f"`record` takes {4 * PIPED_STEPS:,} plans, model calls, tool calls and results from a pipe, "
    f"and prints them. Then one task makes {EVENTS:,} events by searching a tree, and edits a file "
    f"{EDITS} times on the way; `blame` is asked about that file, and `trace` about the first and "
    "the last edit. `rss` is the peak memory of a command that exports all of it.",
    rounds=1,
    cases=(
        Case("pipe", pipe, ("rate",), (WARDFS,)),
        Case("questions", questions, PHASES, (WARDFS,)),
    ),
)
