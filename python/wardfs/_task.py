"""A task, tied to a connection of its own so that it ends with this process at the latest."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ._errors import DaemonError, WardfsError, describe, failure, is_failure
from ._link import Link
from ._mount import Mount
from ._program import LOG
from ._results import Summary, load
from ._values import decode_path
from ._wire import Connection

_ENDED = "the task has ended, and its mount is gone; go on with its `.workspace`"
_MAX_REASON = 1000


@contextmanager
def work_in(owner: Link, tether: Connection, entered: dict[str, Any]) -> Iterator[Mount]:
    """Ends the task that `tether` has entered."""
    tether.is_irreplaceable = True
    _warn(entered["task"]["warnings"])
    mount, pid = None, os.getpid()
    try:
        with ExitStack() as stack:
            link = owner
            if entered["socket"]:
                link = Link(decode_path(entered["socket"]), owner.program)
                stack.callback(link.connection.close, _ENDED)
            mount = Mount(link, owner, entered["task"]["task_id"], dict(entered["variables"]))
            if link is not owner:
                stack.callback(_step_out, mount.root, _cwd())
            yield mount
    except BaseException as error:
        # A forked child leaves the block too, but the task is its parent's.
        if os.getpid() == pid:
            reason = describe(error)[:_MAX_REASON] if is_failure(error) else None
            try:
                _leave(owner, tether, mount, reason)
            except WardfsError as second:
                if reason is None:
                    raise
                error.add_note(f"wardfs could not end the task: {second}")
        raise
    if os.getpid() == pid:
        _leave(owner, tether, mount, None)


def _leave(owner: Link, tether: Connection, mount: Mount | None, reason: str | None) -> None:
    ending = {"failed": reason is not None, "reason": reason}
    try:
        left = tether.call("task", "leave", ending=ending).reply
    except DaemonError:
        # A new daemon fails the task, and clears the mount that the dead one left.
        with suppress(WardfsError):
            owner.call("task", "hello")
        raise
    _warn(left["warnings"])
    summary = load(Summary, left["summary"])
    if mount:
        mount.summary = summary
    if summary.failed and reason is None:
        message = f"task {summary.task_id} failed: {summary.reason}; it is {summary.results}"
        raise failure("stopped", "task", message, summary=left["summary"])


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        LOG.warning("%s", warning)


def _cwd() -> Path | None:
    # Unlike `getcwd`, this also names a directory that was removed.
    with suppress(OSError):
        return Path(os.readlink("/proc/self/cwd"))
    return None


def _step_out(root: Path, earlier: Path | None) -> None:
    """A process that stayed would go on writing where no task and no `on_task_end` sees it."""
    if (cwd := _cwd()) and cwd.is_relative_to(root):
        os.chdir(earlier if earlier and os.path.isdir(earlier) else "/")
