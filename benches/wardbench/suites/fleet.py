"""Many workspaces in one store: their turnover, their number, and how they disturb each other."""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from ..contenders import WARDFS, Wardfs
from ..process import expect, run
from ..trial import Case, Suite, Trial
from .footprint import memory

CYCLES = 50
MOUNTED = 200
STORED = 10_000
REPETITIONS = 15
COMMANDS = ("create", "mount", "status", "snapshot", "gc", "unmount", "destroy")
NEIGHBOURS = ("alone", "large-writes", "small-files", "gc")
PROBE_PAUSE_SECONDS = 0.001
FEW_TIMEOUT_SECONDS = 300

T = TypeVar("T")


def turnover(trial: Trial) -> None:
    fs = trial.wardfs
    fs.create("bench", None)
    fs.drain()
    for number in range(trial.scaled(CYCLES)):
        name = f"brief{number}"
        with trial.stopwatch("cycle"):
            fs.create(name, None)
            fs.command("-w", name, "mount", fs.dir)
            fs.command("unmount", fs.dir)
            fs.command("-w", name, "destroy")
    expect("workspaces left", len(fs.command("list", "--json").splitlines()), 1)


def mount_new(fs: Wardfs, name: str) -> Path:
    point = fs.scratch / name
    point.mkdir()
    fs.create(name, None)
    fs.command("-w", name, "mount", point)
    return point


def mounted(trial: Trial) -> None:
    fs = trial.wardfs
    fs.start()
    points = [mount_new(fs, f"busy{number}") for number in range(trial.scaled(MOUNTED) - 1)]
    for point in points:
        (point / "large").write_bytes(os.urandom(2 << 20))
        for number in range(50):
            (point / f"note{number}").write_text(f"{point.name} {number}")
    for point in points:
        expect("a note", (point / "note7").read_text(), f"{point.name} 7")
    trial.record("rss", memory(fs.status()["daemon_pid"])[1], "B")


def time_commands(trial: Trial, stores: dict[str, Wardfs]) -> None:
    """The stores take turns, since the host's pace drifts by more than they differ."""
    trial.settle()
    for number in range(REPETITIONS):
        for suffix, fs in stores.items():
            name = f"{suffix}{number}"
            words: dict[str, str | Path] = {
                "create": name,
                "mount": fs.dir,
                "unmount": fs.dir,
                "destroy": "--force",
            }
            for command in COMMANDS:
                with trial.stopwatch(f"{command}-{suffix}"):
                    fs.command("-w", name, command, *([words[command]] if command in words else []))
                if command == "mount":
                    (fs.dir / "reply").write_text(name)
            fs.drain()


def stored(trial: Trial) -> None:
    fs = trial.wardfs
    fs.create("bench", None)
    source, count = fs.scratch / "source", trial.scaled(STORED)
    source.mkdir()
    for number in range(count):
        for name in ("question", "answer", "notes"):
            (source / name).write_text(f"{name} {number}")
        fs.create(f"stored{number}", source)
    expect("workspaces", len(fs.command("list", "--json").splitlines()), count + 1)
    with closing(Wardfs(fs.scratch / "few", FEW_TIMEOUT_SECONDS, fs.binary)) as few:
        few.create("bench", None)
        time_commands(trial, {"few": few, "many": fs})


@contextmanager
def probing(trial: Trial, phase: str) -> Iterator[None]:
    """Records the 99th percentile of one workspace's calls while the block runs."""
    delays: list[float] = []
    is_over = False

    def timed(call: Callable[[], T]) -> T:
        time.sleep(PROBE_PAUSE_SECONDS)
        started = time.perf_counter()
        result = call()
        delays.append(time.perf_counter() - started)
        return result

    def probe() -> None:
        path = trial.fs.dir / "probe"
        while not is_over:
            file = timed(partial(os.open, path, os.O_CREAT | os.O_RDWR))
            timed(partial(os.write, file, b"x" * 1000))
            timed(partial(os.close, file))
            expect("the probe", len(timed(path.read_bytes)), 1000)
            timed(path.unlink)

    with ThreadPoolExecutor() as pool:
        prober = pool.submit(probe)
        try:
            yield
        finally:
            is_over = True
        prober.result()
    trial.record(phase, statistics.quantiles(delays, n=100, method="inclusive")[98])


def neighbours(trial: Trial) -> None:
    fs = trial.wardfs
    fs.start()
    loud = mount_new(fs, "loud")
    with probing(trial, "alone"):
        time.sleep(1)
    with probing(trial, "large-writes"):
        blocks = f"count={trial.scaled(2000)}"
        run("dd", "if=/dev/urandom", f"of={loud}/large", "bs=1M", "iflag=fullblock", blocks)
    with probing(trial, "small-files"):
        pieces = f"head -c {trial.scaled(200_000) * 1000} /dev/urandom | split -b 1000 -a 6"
        run("sh", "-c", pieces, cwd=loud)
    run("find", loud, "-mindepth", "1", "-delete")
    fs.drain()
    with probing(trial, "gc"):
        fs.command("gc")


SUITE = Suite(
    "fleet",
    "`cycle` is four whole commands: create, mount, unmount and destroy of an empty workspace. "
    f"`rss` is the daemon's with {MOUNTED} mounts, each just given 50 small files and one of "
    f"2 MiB. `stored` times each command on a workspace with one file, beside one other (`few`) "
    f"and beside {STORED:,} (`many`), in turn. `neighbours` is the 99th percentile of one workspace's "
    "create, write, close, read and unlink, while another takes 2 GB in large writes, then 200,000 "
    "small files, and while `gc` reclaims both.",
    rounds=1,
    cases=(
        Case("turnover", turnover, ("cycle",), (WARDFS,)),
        Case("mounted", mounted, ("rss",), (WARDFS,)),
        Case(
            "stored",
            stored,
            tuple(f"{command}-{suffix}" for command in COMMANDS for suffix in ("few", "many")),
            (WARDFS,),
        ),
        Case("neighbours", neighbours, NEIGHBOURS, (WARDFS,)),
    ),
)
