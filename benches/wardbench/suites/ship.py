"""How fast the record leaves for each kind of destination, and what following costs."""

import json
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from ..contenders import WARDFS, Wardfs
from ..process import Failure, cpu_seconds, expect, run
from ..trial import Case, Suite, Trial

EVENTS = 1_000_000
WORKSPACES = 10_000
WATCH_SECONDS = 20
PATHS = {"loki": "/loki/api/v1/push", "elasticsearch": "/_bulk", "otlp": "/v1/logs"}
DESTINATIONS = (*PATHS, "directory")
# Once in each event, and in no checkpoint.
MARK = b"prev_hash"


@contextmanager
def sink() -> Iterator[tuple[str, Counter[str]]]:
    """Accepts everything, and counts the events that came to each path."""
    events: Counter[str] = Counter()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            events[self.path] += self.rfile.read(int(self.headers["Content-Length"])).count(MARK)
            body = b'{"errors":false}' if self.path == PATHS["elasticsearch"] else b""
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", events
        finally:
            server.shutdown()


def rates(trial: Trial) -> None:
    wardfs, directory = trial.wardfs, trial.fs.scratch / "shipped"
    wardfs.start(trial.tree(20_000).path)
    while wardfs.status()["head_seq"] < trial.scaled(EVENTS):
        run("grep", "-rc", "", wardfs.dir)
    events = wardfs.status()["head_seq"]
    with sink() as (base, received):
        urls = {name: base + path for name, path in PATHS.items()}
        for name, url in (urls | {"directory": directory.as_uri()}).items():
            trial.settle()
            started = time.perf_counter()
            shipped = json.loads(wardfs.command("ship", url, "--json"))
            trial.record(name, events / (time.perf_counter() - started), "/s")
            expect(f"events shipped to {name}", shipped["events"], events)
    expect("events received", dict(received), dict.fromkeys(PATHS.values(), events))
    [lines], [checkpoint] = directory.glob("*.jsonl"), directory.glob("*.checkpoint")
    wardfs.command("verify", "--file", lines, "--checkpoint", checkpoint)


def await_events(received: Counter[str], count: int) -> None:
    deadline = time.monotonic() + 600
    while received.total() < count:
        if time.monotonic() > deadline:
            raise Failure(f"only {received.total()} of {count} events were shipped")
        time.sleep(0.01)


@contextmanager
def following(wardfs: Wardfs, url: str) -> Iterator[int]:
    """A process of its own, so that its time is not mixed with the daemon's."""
    words = [str(wardfs.binary), "ship", url, "--all", "--follow"]
    with subprocess.Popen(words, env=wardfs.env, stdout=subprocess.DEVNULL) as follower:
        try:
            yield follower.pid
        finally:
            follower.kill()


def follow(trial: Trial) -> None:
    wardfs, seconds = trial.wardfs, trial.scaled(WATCH_SECONDS, least=2)
    wardfs.start()
    for number in range(idle := trial.scaled(WORKSPACES)):
        wardfs.create(f"idle-{number}", None)
    trial.settle()
    with sink() as (base, received), following(wardfs, base + PATHS["otlp"]) as pid:
        with trial.stopwatch("catch-up"):
            await_events(received, idle + wardfs.status()["head_seq"])
        for phase in ("idle-cpu", "one-busy-cpu"):
            before = cpu_seconds(pid)
            for tick in range(seconds * 10):
                if phase == "one-busy-cpu":
                    (wardfs.dir / "note").write_text(str(tick))
                time.sleep(0.1)
            trial.record(phase, 100 * (cpu_seconds(pid) - before) / seconds, "%")
        await_events(received, idle + wardfs.status()["head_seq"])


SUITE = Suite(
    "ship",
    f"`ship` sends the {EVENTS:,} events of searching a tree to a directory, and in each protocol "
    "to a server on loopback that only counts them. Then `ship --all --follow` watches "
    f"{WORKSPACES:,} workspaces; `cpu` is its share of one core while none changes, and while one "
    "does.",
    rounds=1,
    cases=(
        Case("rate", rates, DESTINATIONS, (WARDFS,)),
        Case("follow", follow, ("catch-up", "idle-cpu", "one-busy-cpu"), (WARDFS,)),
    ),
)
