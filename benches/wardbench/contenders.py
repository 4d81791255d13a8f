"""The filesystems and checkpoint tools under test, behind one interface."""

import json
import os
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .process import Failure, Word, allocated, clear, exits_within, mounts_under, run, say

EXT4 = "ext4"
WARDFS = "wardfs"
PLAIN = "wardfs-no-nice"
CONTRACT = "wardfs-contract"
OVERLAY = "fuse-overlayfs"
LOGGEDFS = "loggedfs"
SANDFS = "sandfs"
GIT = "shadow-git"
RESTIC = "restic"
FILESYSTEMS = (EXT4, WARDFS, SANDFS, OVERLAY, LOGGEDFS)
CHECKPOINTERS = (WARDFS, SANDFS, GIT)


class Contender:
    """A plain directory on the disk's own filesystem, and the base of all the others.

    Everything that a contender makes is under `scratch`, and is gone after `close`.
    """

    def __init__(self, scratch: Path, timeout: float) -> None:
        self.scratch = scratch
        self.dir = scratch / "work"
        self.env = dict(os.environ)
        self.timed_out = False
        self._pidfd: int | None = None
        self.dir.mkdir(parents=True)
        # Killing the daemon frees whatever waits on its mount, this process included.
        self._watchdog = threading.Timer(timeout, self._time_out)
        self._watchdog.daemon = True
        self._watchdog.start()

    def start(self, source: Path | None = None) -> None:
        """Makes `dir` a writable copy of `source`, or an empty directory."""
        if source:
            run("cp", "-aT", source, self.dir)

    def drain(self) -> None:
        """Returns once the work that was left to the background is done."""

    def snapshot(self) -> str:
        raise NotImplementedError

    def rollback(self, snapshot: str) -> None:
        raise NotImplementedError

    def stored(self) -> int:
        """Bytes on disk."""
        return allocated(self.dir)

    def close(self) -> None:
        self._watchdog.cancel()
        self._kill_daemon()
        self._await_daemon()
        clear(self.scratch)

    def _watch_daemon(self, pid: int) -> None:
        self._pidfd = os.pidfd_open(pid)

    def _await_daemon(self) -> None:
        if self._pidfd is not None:
            if not exits_within(self._pidfd, 60):
                raise Failure("the daemon did not exit")
            pidfd, self._pidfd = self._pidfd, None
            os.close(pidfd)

    def _kill_daemon(self) -> None:
        if self._pidfd is not None:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._pidfd, signal.SIGKILL)

    def _time_out(self) -> None:
        say("out of time: killing the daemon; --timeout allows more")
        self.timed_out = True
        self._kill_daemon()


class ShadowGit(Contender):
    """A repository kept outside the plain directory, as coding agents checkpoint today."""

    def start(self, source: Path | None = None) -> None:
        super().start(source)
        self.env |= {"GIT_DIR": str(self.scratch / "git"), "GIT_WORK_TREE": str(self.dir)}
        self._git("init", "-q")
        self.snapshot()

    def snapshot(self) -> str:
        self._git("add", "-Af")
        self._git("commit", "-qm", "Snapshot", "--allow-empty")
        return (self.scratch / "git/refs/heads/main").read_text().strip()

    def rollback(self, snapshot: str) -> None:
        self._git("reset", "-q", "--hard", snapshot)
        self._git("clean", "-qfdx")

    def _git(self, *words: Word) -> None:
        run("git", *words, cwd=self.dir, env=self.env)


class FusePeer(Contender):
    """Its daemon runs in the foreground, as a child, so that it can be killed."""

    _daemon: subprocess.Popen[bytes] | None = None

    def close(self) -> None:
        super().close()
        if self._daemon:
            self._daemon.wait()

    def _serve(self, *words: Word) -> None:
        log = self.scratch / "daemon.log"
        with log.open("wb") as errors:
            self._daemon = subprocess.Popen(
                words, env=self.env, stdout=subprocess.DEVNULL, stderr=errors, process_group=0
            )
        self._watch_daemon(self._daemon.pid)
        while not mounts_under(self.dir):
            if self._daemon.poll() is not None:
                raise Failure(f"{words[0]} did not mount: {log.read_text()[-400:].strip()}")
            time.sleep(0.001)
        os.statvfs(self.dir)

    def _subdirectory(self, name: str) -> Path:
        (self.scratch / name).mkdir()
        return self.scratch / name


class Overlay(FusePeer):
    def start(self, source: Path | None = None) -> None:
        lower = source or self._subdirectory("empty")
        upper, work = self._subdirectory("upper"), self._subdirectory("staging")
        options = f"lowerdir={lower},upperdir={upper},workdir={work}"
        self._serve(OVERLAY, "-f", "-o", options, self.dir)


class Loggedfs(FusePeer):
    def start(self, source: Path | None = None) -> None:
        super().start(source)
        self._serve(LOGGEDFS, "-f", "-l", self.scratch / "operations.log", self.dir)


class Sandfs(FusePeer):
    """A snapshot is an unmounted fork, and a rollback mounts a fork of that."""

    _forks = 0

    def start(self, source: Path | None = None) -> None:
        self.env["SANDFS_HOME"] = str(self.scratch / "home")
        self._mount("mount", source or self._subdirectory("empty"))

    def snapshot(self) -> str:
        name = self._new_name()
        run(SANDFS, "fork", self._live, "--name", name, env=self.env)
        return name

    def rollback(self, snapshot: str) -> None:
        run(SANDFS, "unmount", self._live, env=self.env)
        self._await_daemon()
        self._mount("fork", snapshot)

    def _mount(self, command: str, source: Word) -> None:
        self._live = self._new_name()
        self._serve(SANDFS, command, source, self.dir, "--name", self._live, "--foreground")

    def _new_name(self) -> str:
        self._forks += 1
        return f"w{self._forks}"


class Wardfs(Contender):
    """With its default settings, so with the full record."""

    def __init__(self, scratch: Path, timeout: float, binary: Path) -> None:
        super().__init__(scratch, timeout)
        self.binary = binary
        self.home = scratch / "home"
        self.env |= {
            "WARDFS_HOME": str(self.home),
            "WARDFS_WORKSPACE": "bench",
            "XDG_CONFIG_HOME": str(scratch),
        }

    def command(self, *words: Word) -> str:
        return run(self.binary, *words, cwd=self.scratch, env=self.env)

    def start(self, source: Path | None = None) -> None:
        self.create("bench", source)
        self.mount()
        self.drain()

    def create(self, name: str, source: Path | None) -> None:
        self.command("create", name, *(("--from", source) if source else ()))

    def mount(self) -> None:
        self.command("mount", self.dir)

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = json.loads(self.command("status", "--json"))
        if self._pidfd is None:
            self._watch_daemon(status["daemon_pid"])
        return status

    def drain(self) -> None:
        self.status()

    def snapshot(self) -> str:
        return str(json.loads(self.command("snapshot", "--json"))["id"])

    def rollback(self, snapshot: str) -> None:
        self.command("rollback", snapshot)

    def stop(self) -> None:
        """Unmounts, and ends the daemon."""
        self.drain()
        if mounts_under(self.dir):
            self.command("unmount", self.dir)
        self.command("stop")
        self._await_daemon()

    def stored(self) -> int:
        return allocated(self.home)

    def contents_stored(self) -> int:
        self.drain()
        return allocated(self.home / "packs")

    def close(self) -> None:
        if self._pidfd is None and self.home.exists():
            with suppress(Failure):  # Only its status names the daemon.
                self.status()
        # Only this lifts the guard that keeps root from removing a mount point.
        for point in mounts_under(self.scratch):
            with suppress(Failure):
                self.command("unmount", "--lazy", point)
        super().close()


class PlainWardfs(Wardfs):
    """As a user without CAP_SYS_NICE has it: a courier sends its worker's replies."""

    def command(self, *words: Word) -> str:
        drop = ("setpriv", "--bounding-set=-sys_nice") if os.geteuid() == 0 else ()
        return run(
            "prlimit", "--nice=0", *drop, self.binary, *words, cwd=self.scratch, env=self.env
        )


class ContractWardfs(Wardfs):
    """Under a contract that holds, and that adds no file."""

    def create(self, name: str, source: Path | None) -> None:
        caches = [{"path": f"var/cache/{number}"} for number in range(10)]
        settings = self.scratch / "contract.yaml"
        settings.write_text(json.dumps({"workspace": {"cache-policy": caches}}))
        self.command("create", name, "-c", settings, *(("--from", source) if source else ()))


OURS = {WARDFS: Wardfs, PLAIN: PlainWardfs, CONTRACT: ContractWardfs}
PEERS = {
    EXT4: Contender,
    SANDFS: Sandfs,
    OVERLAY: Overlay,
    LOGGEDFS: Loggedfs,
    GIT: ShadowGit,
    RESTIC: Contender,
}
ALL = (EXT4, *OURS, SANDFS, OVERLAY, LOGGEDFS, GIT, RESTIC)
