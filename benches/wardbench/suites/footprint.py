"""What a workspace costs: to create and mount, on disk, and in the daemon."""

import itertools
import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ..contenders import EXT4, WARDFS, Wardfs
from ..process import cpu_seconds, expect, run
from ..trees import MIB, REAL, Tree, file_sizes, noise, search, unpack
from ..trial import Case, Suite, Trial

PAGE_LINES = 50
IDLE_SECONDS = 3
FLOOD_SECONDS = {"flood-start": 10, "flood-short": 30, "flood-long": 90}
LOG_FILTERS = {
    "log-rare-path": ("--path", "needle"),
    "log-scattered-path": ("--path", "tree/mm/slab.c"),
    "log-rare-type": ("--type", "truncate"),
    "log-common-type": ("--type", "open"),
}
RECORD_PHASES = ("events", "record-per-event", "verify-rate", *LOG_FILTERS)
IDLE_PHASES = ("idle-anon", "idle-rss", "idle-cpu")
PER_FILE_PHASES = ("per-file-anon", "per-file-rss")


def create(name: str, trial: Trial) -> None:
    tree = trial.tree(name)
    search(tree.path)  # Every contender reads it from the page cache.
    run("sync", "--file-system", trial.fs.scratch)
    if not isinstance(trial.fs, Wardfs):
        with trial.stopwatch("create"):
            trial.fs.start(tree.path)
    else:
        with trial.stopwatch("create"):
            trial.fs.create("bench", tree.path)
            trial.fs.drain()
        first = trial.fs.contents_stored()
        trial.record("contents", first, "B")
        trial.fs.create("second", tree.path)
        trial.record("second-workspace", 100 * (trial.fs.contents_stored() / first - 1), "%")
        trial.fs.mount()
    tree.spot_check(trial.fs.dir)


def cold_mounts(trial: Trial, tree: Tree) -> None:
    for _ in range(5):
        trial.wardfs.stop()
        with trial.stopwatch("cold-mount"):
            trial.wardfs.mount()
        trial.wardfs.drain()
        tree.spot_check(trial.fs.dir)


def memory(pid: int) -> tuple[int, int]:
    """The anonymous and the whole resident bytes."""
    sizes = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
    return int(sizes["RssAnon"]) * 1024, int(sizes["VmRSS"]) * 1024


def daemon(trial: Trial) -> None:
    tree = trial.tree(100_000)
    trial.fs.start(tree.path)
    cold_mounts(trial, tree)
    pid = trial.wardfs.status()["daemon_pid"]
    if trial.wants(*IDLE_PHASES):
        time.sleep(2)  # The last periodic sync is not idling.
        before = cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        trial.record("idle-cpu", 100 * (cpu_seconds(pid) - before) / IDLE_SECONDS, "%")
    idle = memory(pid)
    expect("files", file_sizes(trial.fs.dir), tree.sizes)
    trial.fs.drain()
    for kind, empty, loaded in zip(("anon", "rss"), idle, memory(pid), strict=True):
        trial.record(f"idle-{kind}", empty, "B")
        trial.record(f"per-file-{kind}", (loaded - empty) / len(tree.sizes), "B")


def flood(trial: Trial) -> None:
    def rewrite_large(until: float) -> None:
        while time.monotonic() < until:
            with (trial.fs.dir / "large").open("wb", buffering=0) as file:
                file.writelines(noise(64 * MIB, shift=next(shifts)))

    def rewrite_small(until: float) -> None:
        while time.monotonic() < until:
            (trial.fs.dir / f"small-{next(names) % 1000}").write_bytes(os.urandom(2000))

    shifts, names = itertools.count(), itertools.count()
    trial.fs.start()
    pid = trial.wardfs.status()["daemon_pid"]
    for phase, seconds in FLOOD_SECONDS.items():
        until = time.monotonic() + seconds
        with ThreadPoolExecutor() as pool:
            writers = [pool.submit(writer, until) for writer in (rewrite_large, rewrite_small)]
            samples = [memory(pid)]
            while not all(writer.done() for writer in writers):
                time.sleep(0.02)
                samples.append(memory(pid))
            for writer in writers:
                writer.result()
        trial.record(f"{phase}-anon", max(anon for anon, _ in samples), "B")
        trial.record(f"{phase}-rss", max(rss for _, rss in samples), "B")


def first_page(wardfs: Wardfs, *filters: str) -> list[str]:
    pipeline = f'"$0" log --json "$@" | head -n {PAGE_LINES}'
    page = run("sh", "-c", pipeline, wardfs.binary, *filters, cwd=wardfs.scratch, env=wardfs.env)
    return page.splitlines()


def record(events: int, trial: Trial) -> None:
    wardfs, top = trial.wardfs, trial.fs.dir / "tree"
    archive = trial.tree("kernel").archive()
    wardfs.start()
    while wardfs.status()["head_seq"] < trial.scaled(events):
        top.mkdir()
        unpack(archive, top)
        search(top)
        run("rm", "-rf", top)
    # The rare events come last, where a scan finds them latest.
    top.with_name("needle").write_text("needle")
    os.truncate(top.with_name("needle"), 1)
    status = wardfs.status()
    for phase, (flag, value) in LOG_FILTERS.items():
        for _ in range(5):
            with trial.stopwatch(phase):
                lines = first_page(wardfs, flag, value)
            page = [json.loads(line) for line in lines]
            found = {(event | event["payload"])[flag.removeprefix("--")] for event in page}
            expect(f"log {flag}", found, {value})
    started = time.perf_counter()
    report = json.loads(wardfs.command("verify", "--json"))
    trial.record("verify-rate", report["events"] / (time.perf_counter() - started), "/s")
    expect("all verified", report["ok"] and report["events"] >= status["head_seq"], True)
    wardfs.stop()
    database = Path(status["audit_db"])
    size = sum(path.stat().st_blocks * 512 for path in database.parent.glob(f"{database.name}*"))
    trial.record("events", report["events"], "")
    trial.record("record-per-event", size / report["events"], "B")


FLOOD_PHASES = tuple(f"{phase}-{kind}" for kind in ("anon", "rss") for phase in FLOOD_SECONDS)
CREATE_PHASES = ("create", "contents", "second-workspace")
ONCE = ((WARDFS, 1),)
SUITE = Suite(
    "footprint",
    "`create --from`, starting the daemon included, against `cp -a`. Then, in one round each: the "
    "daemon with 100,000 files (`anon` is RssAnon, and `rss` adds mapped files); its peak memory "
    "under two writers, for {flood-start} s, {flood-short} s more and {flood-long} s more; and a "
    "record made by unpacking, searching and removing the kernel tree. A page of the log is "
    "{lines} lines.".format(**FLOOD_SECONDS, lines=PAGE_LINES),
    rounds=3,
    cases=(
        *(Case(name, partial(create, name), CREATE_PHASES, (EXT4, WARDFS)) for name in REAL),
        Case("daemon", daemon, ("cold-mount", *IDLE_PHASES, *PER_FILE_PHASES), (WARDFS,), ONCE),
        Case("flood", flood, FLOOD_PHASES, (WARDFS,), ONCE),
        Case("record", partial(record, 300_000), RECORD_PHASES, (WARDFS,), ONCE),
    ),
)
