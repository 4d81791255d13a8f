"""Pushing to S3, beside restic."""

import json
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from ..contenders import RESTIC, WARDFS, Wardfs
from ..process import Failure, expect, run
from ..tools import REPOSITORY
from ..trial import Case, Suite, Trial
from .snapshots import append

REPETITIONS = 5
PHASES = ("first-push", "first-sent", "ten-edits", "edits-sent", "pull")


@contextmanager
def s3_server(directory: Path) -> Iterator[str]:
    """Yields the endpoint of a new, empty server."""
    directory.mkdir()
    with ExitStack() as held:
        free = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
        ports = [str(listener.getsockname()[1]) for listener in free]
    words = [str(REPOSITORY / "scripts/s3-server"), *ports]
    with subprocess.Popen(words, cwd=directory, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not server.stdout or server.stdout.readline() != "ready\n":
                raise Failure("SeaweedFS did not start; its message is above")
            yield f"http://127.0.0.1:{ports[0]}"
        finally:
            server.kill()


class WardfsClient:
    def __init__(self, fs: Wardfs, endpoint: str) -> None:
        self.fs = fs
        fs.env |= {"AWS_ENDPOINT_URL": endpoint, "WARDFS_KEY_FILE": str(fs.scratch / "key")}
        fs.command("keygen", fs.scratch / "key")

    def push(self) -> int:
        return int(json.loads(self.fs.command("push", "s3://bucket/bench", "--json"))["bytes"])

    def pull(self, target: Path) -> None:
        env = self.fs.env | {"WARDFS_HOME": f"{target}-store"}
        try:
            run(self.fs.binary, "pull", "s3://bucket/bench", env=env)
            run(self.fs.binary, "export", target, env=env)
        finally:
            run(self.fs.binary, "stop", env=env)


class ResticClient:
    def __init__(self, trial: Trial, endpoint: str) -> None:
        trial.fs.env |= {
            "RESTIC_REPOSITORY": f"s3:{endpoint}/bucket/bench",
            "RESTIC_PASSWORD": "bench",
            "RESTIC_CACHE_DIR": str(trial.fs.scratch / "cache"),
        }
        self.restic = partial(run, "restic", cwd=trial.fs.dir, env=trial.fs.env)
        self.restic("init")

    def push(self) -> int:
        summary = json.loads(self.restic("backup", "--json", "--quiet", ".").splitlines()[-1])
        return int(summary.get("data_added_packed", summary["data_added"]))

    def pull(self, target: Path) -> None:
        self.restic("restore", "latest", "--target", target)


def measure(name: str | int, trial: Trial) -> None:
    fs, tree = trial.fs, trial.tree(name)
    fs.start(tree.path)
    fs.env = {key: value for key, value in fs.env.items() if not key.startswith("AWS_")}
    fs.env |= {"AWS_ACCESS_KEY_ID": "test-id", "AWS_SECRET_ACCESS_KEY": "test-secret"}
    edited = tree.sample(10, ".c")
    with s3_server(fs.scratch / "s3") as endpoint:
        client = (
            WardfsClient(fs, endpoint) if isinstance(fs, Wardfs) else ResticClient(trial, endpoint)
        )
        with trial.phase("first-push"):
            trial.record("first-sent", client.push(), "B")
        for repetition in range(REPETITIONS):
            append([fs.dir / path for path in edited], f"// Edit {repetition}")
            with trial.stopwatch("ten-edits"):
                trial.record("edits-sent", client.push(), "B")
        with trial.phase("pull"):
            client.pull(fs.scratch / "pulled")
    here, pulled = (
        [(top / path).read_bytes() for path in edited] for top in (fs.dir, fs.scratch / "pulled")
    )
    expect("the pulled files", pulled, here)


SUITE = Suite(
    "remote",
    "`wardfs push` with a key, and `restic backup` of the same tree on the disk, each to a new "
    f"SeaweedFS on loopback. `ten-edits` is the push straight after ten appends, {REPETITIONS} "
    "times a round. `pull` is `pull` into an empty store and `export`, or `restic restore`. "
    "restic before 0.17 counts what it sent before compression.",
    rounds=3,
    cases=tuple(
        Case(case, partial(measure, tree), PHASES, (WARDFS, RESTIC), programs=("curl", "weed"))
        for case, tree in (("kernel", "kernel"), ("100k-files", 100_000))
    ),
)
