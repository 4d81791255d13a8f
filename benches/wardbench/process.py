"""Child processes and mounts, with time limits that add no delay to what is being timed."""

import os
import re
import select
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

Word = str | Path
COMMAND_TIMEOUT = 1800


class Failure(Exception):
    """A command failed, or gave a wrong result."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def expect(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        wanted, got = (
            repr(sorted(v.items()) if isinstance(v, dict) else v) for v in (expected, actual)
        )
        start = max(0, len(os.path.commonprefix([wanted, got])) - 80)
        raise Failure(f"{what}: expected {wanted[start:]:.160}, got {got[start:]:.160}")


def exits_within(pidfd: int, seconds: float) -> bool:
    # Popen.wait polls when it has a timeout, which would blur commands of a few milliseconds.
    return bool(select.select([pidfd], [], [], seconds)[0])


def run(
    *words: Word,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: IO[bytes] | None = None,
) -> str:
    """Runs a command without a shell and returns its output. Any status but 0 is a Failure."""
    argv = [str(word) for word in words]
    # Not pipes: a daemon that the command starts could hold them open.
    with (
        open(os.memfd_create("stdout"), errors="replace") as out,
        open(os.memfd_create("stderr"), errors="replace") as err,
    ):
        child = subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=stdin or subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            process_group=0,
        )
        pidfd = os.pidfd_open(child.pid)
        finished = False
        try:
            finished = exits_within(pidfd, COMMAND_TIMEOUT)
        finally:
            os.close(pidfd)
            if not finished:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
        if not finished:
            raise Failure(f"`{shlex.join(argv):.200}` took over {COMMAND_TIMEOUT} s")
        out.seek(0)
        if child.wait() != 0:
            err.seek(0)
            said = (err.read() or out.read())[-400:].strip()
            raise Failure(f"`{shlex.join(argv):.200}` exited with {child.returncode}: {said}")
        return out.read()


def mounts_under(directory: Path) -> list[Path]:
    """Reads the mount table, so it works where a dead mount makes `stat` fail."""
    points = (line.split()[1] for line in Path("/proc/self/mounts").read_bytes().splitlines())
    unescaped = (re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), p) for p in points)
    return [path for raw in unescaped if (path := Path(os.fsdecode(raw))).is_relative_to(directory)]


def clear(directory: Path) -> None:
    """Removes a scratch directory, and first any mount that is left in it."""
    for point in reversed(mounts_under(directory)):
        run("fusermount3", "-uz", point)
        with suppress(Failure):  # wardfs makes root's mount points immutable.
            run("chattr", "-i", point)
    run("rm", "-rf", "--one-file-system", directory)


def allocated(*paths: Path) -> int:
    """The bytes of disk that the paths take up."""
    return int(run("du", "-scB1", *paths).splitlines()[-1].split()[0])


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
