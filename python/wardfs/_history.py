"""What both an owner and an agent may do with a workspace's history and contract."""

import base64
import os
from collections.abc import Iterable
from typing import Any, Literal

from ._errors import failure, red
from ._link import Link
from ._results import Change, Diff, Event, Merged, Report, Restored, Resumed, Snapshot, load
from ._steps import Recorder
from ._values import AnyPath, decode_path, encode_path, environment
from ._wire import Answer

Side = Literal["ours", "theirs"]


class History(Recorder):
    """Paths start at the workspace's top, and a REF is as on the command line."""

    def __init__(self, link: Link, workspace_id: str, name: str) -> None:
        super().__init__(link, workspace_id)
        self.name = name

    def __repr__(self) -> str:
        return f"<wardfs.{type(self).__name__} {self.name}>"

    def snapshot(
        self, label: str | None = None, *, pin: bool = False, state: bytes | str | None = None
    ) -> str:
        """Returns its id. With the agent's own `state`, it is a checkpoint for `resume`."""
        state = state.encode() if isinstance(state, str) else state
        encoded = None if state is None else base64.b64encode(state).decode()
        return str(self._call("snapshot", label=label, pin=pin, state_base64=encoded).reply["id"])

    def snapshots(self) -> list[Snapshot]:
        """Oldest first."""
        return [load(Snapshot, item) for item in self._call("snapshots").items]

    def restore(
        self, ref: str, *paths: AnyPath, dry_run: bool = False, touch: bool = False
    ) -> Restored:
        """Rolls back these paths, or the whole tree, while it is in use."""
        named = self._encode(paths)
        answer = self._call("rollback", to=ref, paths=named, dry_run=dry_run, touch=touch)
        return load(Restored, _after_moves(answer))

    def resume(self, ref: str | None = None, *, dry_run: bool = False) -> Resumed:
        """Restores a checkpoint, by default the last, and returns the state that it keeps."""
        reply = _after_moves(self._call("resume", **{"from": ref}, dry_run=dry_run))
        state = base64.b64decode(reply["state_base64"]) if "state_base64" in reply else None
        return load(Resumed, reply | {"state": state})

    def diff(
        self, old: str = "base", new: str | None = None, *paths: AnyPath, ignored: bool = False
    ) -> Diff:
        """From one state to another, by default from `base` to now."""
        states = {"from": old, "to": new}
        answer = self._call(
            "diff", **states, paths=self._encode(paths), ignored=ignored, patch=True
        )
        changes = [load(Change, item) for item in answer.items]
        return Diff(changes, b"".join(answer.blocks), answer.reply["ignored"])

    def log(
        self,
        *,
        path: AnyPath | None = None,
        type: str | None = None,
        agent: str | None = None,
        task: str | None = None,
        tool: str | None = None,
        step: int | None = None,
        since: str | None = None,
        until: str | None = None,
        denied: bool = False,
        failed: bool = False,
        last: int | None = None,
    ) -> list[Event]:
        """The events that pass every filter, oldest first."""
        self._link.connection.check_is_open("log")
        filters: dict[str, object] = {"workspace": self.id, "type": type, "agent": agent}
        filters |= {"task": task, "tool": tool, "step": step, "since": since, "until": until}
        filters |= {"last": last, "path": None if path is None else self._from_top(path)}
        words = [f"--{name}={value}" for name, value in filters.items() if value is not None]
        words += ["--denied"] * denied + ["--failed"] * failed
        return [load(Event, line) for line in self._link.program.run("log", "log", *words, cwd="/")]

    def undo(
        self,
        *,
        step: int | None = None,
        agent: str | None = None,
        prefer: Side | None = None,
        dry_run: bool = False,
    ) -> Merged:
        """Takes back one step or one agent's changes: by default, the last step that made any."""
        answer = self._call("undo", step=step, agent=agent, prefer=prefer, dry_run=dry_run)
        return merged("undo", answer)

    def check(self) -> Report:
        """Checks the contract, with this process's environment."""
        return load(Report, self._call("check", env=environment()).reply)

    def _mark_green(self, owner: Link, agent: str | None) -> Report:
        members: dict[str, Any] = {"agent": agent, "in_view": bool(agent), "env": environment()}
        verdict = owner.call("green", "mark_green", target=self._target, **members).reply
        if verdict["status"] != "green":
            raise red("green", verdict)
        return load(Report, verdict)

    def _from_top(self, path: AnyPath) -> str:
        return os.fsdecode(path)

    def _encode(self, paths: Iterable[AnyPath]) -> list[str]:
        return [encode_path(self._from_top(path)) for path in paths]


def _after_moves(answer: Answer) -> dict[str, Any]:
    """Until a directory that has moved is looked up, a process in it is told its old path."""
    for moved in answer.items:
        os.path.lexists(decode_path(moved))
    return dict(answer.reply)


def merged(stage: str, answer: Answer) -> Merged:
    if conflicts := answer.reply["conflicts"]:
        message = (
            "nothing changed, because of a conflict at {path!r}: {reason}; "
            'make the two sides agree, or give prefer="ours" or "theirs"'
        )
        raise failure("sync_conflict", stage, message.format_map(conflicts[0]), conflicts=conflicts)
    return load(Merged, answer.reply)
