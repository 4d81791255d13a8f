"""Where the processor's time goes, in the work that misses a target."""

import re
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ..contenders import PLAIN, WARDFS
from ..process import expect, run
from ..trees import unpack
from ..trial import Case, Suite, Trial
from . import builds, files, footprint, large

SAMPLES_A_SECOND = 2000
PARTS = ("programs", "fuse", "journal", "worker", "hashing", "storing")
HASHING = ("sha2", "lz4", "crc32")
# The time of entering and leaving the kernel is sampled in libc's wrapper of the call.
SYSTEM_CALL = re.compile(r"[ _](read|writev|pread|pwrite)(64)?$")
STORE_CALL = re.compile(r"[ _](pread|pwrite)(64)?$")
TOTAL = "total"


def part_of(sample: str, daemon: int) -> str | None:
    """`sample` is a thread's name and process id, then its stack, innermost first."""
    head, *stack = sample.strip().splitlines()
    thread, pid = head.rsplit(maxsplit=1)
    if not stack or pid == "0" or thread == "perf":
        return None
    if "ring_core" in stack[0] and not thread.startswith("fuser"):
        return "hashing"
    if int(pid) != daemon:
        return "storing" if thread.startswith("kworker") else "programs"
    if thread == "courier":
        return "fuse"
    if not thread.startswith("fuser"):
        return "hashing" if any(name in stack[0] for name in HASHING) else "storing"
    if not stack[0].strip().startswith("ffff") and not SYSTEM_CALL.search(stack[0]):
        return "worker"
    return "journal" if any(STORE_CALL.search(at) for at in stack) else "fuse"


@contextmanager
def sampling(output: Path) -> Iterator[None]:
    record = ("perf", "record", "-qagN", "-F", str(SAMPLES_A_SECOND), "-o", str(output))
    pipe = subprocess.PIPE
    # It samples for as long as this shell waits.
    with subprocess.Popen((*record, "sh", "-c", "echo; cat"), stdin=pipe, stdout=pipe) as perf:
        expect("perf has started", perf.stdout and perf.stdout.readline(), b"\n")
        yield


@dataclass
class SampledTrial(Trial):
    """Counts samples where a plain trial takes the time."""

    counts: Counter[tuple[str, str | None]] = field(default_factory=Counter)

    @contextmanager
    def stopwatch(self, phase: str) -> Iterator[None]:
        output = self.fs.scratch / "perf.data"
        with sampling(output):
            yield
        daemon = self.wardfs.status()["daemon_pid"]
        samples = run("perf", "script", "-i", output, "-F", "comm,pid,ip,sym").split("\n\n")
        for part in (part_of(sample, daemon) for sample in samples if sample.strip()):
            self.counts.update([(phase, part), (TOTAL, part)])

    def record(self, phase: str, value: float, unit: str = "s") -> None:
        """Figures that were taken under the profiler are not reported."""


def case(name: str, work: Callable[[Trial], None], phases: tuple[str, ...], *shown: str) -> Case:
    rows = {f"{phase}-{part}": (phase, part) for phase in shown for part in PARTS}

    def measure(trial: Trial) -> None:
        sampled = SampledTrial(trial.fs, trial.outcome, trial.results, trial.tree_cache, phases)
        work(sampled)
        for row, key in rows.items():
            if sampled.counts[key]:
                trial.record(row, sampled.counts[key] / SAMPLES_A_SECOND)

    return Case(name, measure, tuple(rows), (WARDFS,), programs=("perf",))


def verify(trial: Trial) -> None:
    trial.fs.start()
    unpack(trial.tree("kernel").archive(), trial.fs.dir)
    with trial.phase("verify"):
        trial.wardfs.command("verify")


def files_case(tree: str, *shown: str) -> Case:
    return case(f"files-{tree}", partial(files.measure, tree), tuple(files.PHASES), *shown)


SUITE = Suite(
    "profile",
    "Processor time on all cores, sampled by `perf` during the work of other suites. `programs` is "
    "the tools themselves, with their time in the kernel. The next three are the thread that answers "
    "requests: `fuse` in the kernel, taking requests and answering them, with the courier; "
    "`journal` in the kernel, "
    "writing and reading the store; `worker` in wardfs's own code. The other threads run beside "
    "it: `hashing` is SHA-256, LZ4 and CRC-32, and `storing` is the rest.",
    rounds=1,
    cases=(
        replace(
            files_case("kernel", TOTAL, "grep-first", "cp", "git-status"),
            contenders=(WARDFS, PLAIN),
        ),
        files_case("rust", TOTAL),
        case("large", large.stream, ("write", "read-warm"), "write", "read-warm"),
        case("verify", verify, (), "verify"),
        case("cargo", builds.cargo, (), "cargo-build"),
        *(
            case(f"create-{t}", partial(footprint.create, t), (), "create")
            for t in ("kernel", "rust")
        ),
    ),
)
