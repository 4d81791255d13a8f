"""How long the console's pages and `browse` take on a long record and on many workspaces."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any

from ..contenders import WARDFS, Wardfs
from ..process import expect, run
from ..trial import Case, Suite, Trial
from . import audit

WORKSPACES = 10_000
Calls = dict[str, dict[str, Any]]


def timeline(**query: list[str]) -> Calls:
    return {"timeline": {"query": query}, "activity": {"query": query}}


def pages(head: int, edit: int) -> dict[str, Calls]:
    """The calls that each page makes side by side, after `describe`."""
    quote = {"path": "quote.md", "at": f"@{head}"}
    return {
        "timeline": timeline(),
        "timeline-older": timeline() | {"timeline": {"before": head // 2}},
        "timeline-task": timeline(tasks=["quote"]),
        "timeline-tool": timeline(tools=["sed"]),
        "timeline-error": timeline(errors=[""]),
        "timeline-path": timeline(paths=["quote.md"]),
        "decision-tree": {"trace": {"event": str(edit)}},
        "file": {"snapshots": {}, "show": quote, "blame": quote},
        "changes": {"snapshots": {}, "diff": {"to": f"@{head}"}},
        "snapshots": {"snapshots": {}},
        "approvals": {"approvals": {}},
        "proof": {"verify": {}},
    }


PAGES = tuple(pages(0, 0))


@dataclass(frozen=True)
class Console:
    port: int
    token: str

    def call(self, name: str, ask: dict[str, Any]) -> dict[str, Any]:
        connection = HTTPConnection("127.0.0.1", self.port)
        body = json.dumps({"target": {"workspace": "bench"}} | ask)
        connection.request("POST", f"/api/{name}", body, {"Authorization": f"Bearer {self.token}"})
        response = connection.getresponse()
        answer: dict[str, Any] = json.load(response)
        connection.close()
        expect(f"the status of {name}", response.status, 200)
        return answer


@contextmanager
def console_of(wardfs: Wardfs) -> Iterator[Console]:
    words = [str(wardfs.binary), "ui", "--json"]
    with subprocess.Popen(words, env=wardfs.env, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            address = json.loads(server.stdout.readline())
            yield Console(address["port"], address["token"])
        finally:
            server.terminate()


@contextmanager
def browsed(wardfs: Wardfs) -> Iterator[str]:
    top = wardfs.scratch / "audit"
    top.mkdir()
    wardfs.command("browse", top)
    yield str(top)
    wardfs.command("unmount", top)


def long_record(trial: Trial) -> None:
    wardfs = trial.wardfs
    audit.work(trial)
    head = wardfs.status()["head_seq"]
    edit = json.loads(wardfs.command("blame", "quote.md", "--json").splitlines()[-2])["seq"]
    with console_of(wardfs) as console, ThreadPoolExecutor() as pool:
        for _ in range(5):
            for page, calls in pages(head, edit).items():
                with trial.stopwatch(page):
                    console.call("describe", {})
                    list(pool.map(console.call, calls, calls.values()))
        expect("the page has steps", bool(console.call("timeline", {})["rows"]), True)
    with browsed(wardfs) as top:
        with trial.stopwatch("browse-list"):
            run("ls", "-l", f"{top}/bench")
        started = time.perf_counter()
        expect("lines", int(run("grep", "-c", "", f"{top}/bench/log.jsonl")), head)
        trial.record("browse-grep", head / (time.perf_counter() - started), "/s")


def many_workspaces(trial: Trial) -> None:
    wardfs, count = trial.wardfs, trial.scaled(WORKSPACES)
    wardfs.start()
    for number in range(1, count):
        wardfs.create(f"w{number}", None)
    with console_of(wardfs) as console, browsed(wardfs) as top:
        for _ in range(5):
            with trial.stopwatch("workspaces"):
                counts = console.call("workspaces", {})["counts"]
            with trial.stopwatch("browse-list"):
                names = os.listdir(top)
            expect("workspaces", (counts["active"], len(names)), (count, count))


SUITE = Suite(
    "console",
    f"On the record of {audit.EVENTS:,} events from the `audit` suite, the time from a page's first "
    "request to its last answer, without drawing, while the chain is checked in the background; "
    "then `ls -l` of that workspace under `browse`, and the events a second that `grep` reads "
    f"there. Then the list of {WORKSPACES:,} workspaces, in both.",
    rounds=1,
    cases=(
        Case("record", long_record, (*PAGES, "browse-list", "browse-grep"), (WARDFS,)),
        Case("workspaces", many_workspaces, ("workspaces", "browse-list"), (WARDFS,)),
    ),
)
