"""The way in."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from ._errors import UsageError, failure
from ._link import Link
from ._mount import Mount
from ._program import Program, bundled
from ._results import Report
from ._task import work_in
from ._values import AnyPath, decode_path, encode_path, environment
from ._wire import Connection
from ._workspace import Workspace

T = TypeVar("T")


class Client:
    """A connection to wardfs, which threads may share.

    It reaches `socket` if that is given, else the agent socket of the run that this process is in,
    else the store's daemon, which it starts if need be. With `config`, names mean the workspaces
    that this file declares. `binary` replaces the `wardfs` program of the wheel.
    """

    def __init__(
        self,
        config: AnyPath | None = None,
        *,
        socket: AnyPath | None = None,
        binary: AnyPath | None = None,
    ) -> None:
        program = Program(bundled() if binary is None else _absolute(binary))
        path = decode_path(program.ask("connect", "socket")) if socket is None else socket
        self._link = Link(_absolute(path), program)
        self._config = None if config is None else _absolute(config)
        self._declared: dict[str, str] = {}
        if self._config and self._link.is_agents:
            message = "an agent socket has its workspace's configuration; leave `config` out"
            raise failure("bad_usage", "connect", message)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Lets the daemon go idle."""
        self._link.connection.close("the client is closed; make a new one")

    def create(self, name: str, root: AnyPath | None = None) -> Workspace:
        """Makes a workspace, as `wardfs create NAME --from ROOT` does."""
        flags = {"config": self._config, "from": None if root is None else _absolute(root)}
        words = [f"--{flag}={value}" for flag, value in flags.items() if value]
        made = self._link.program.run("create", "create", *words, "--", name)[0]
        return Workspace(self._link, made["id"], made["name"])

    def workspace(self, name: str | None = None) -> Workspace:
        """By name or id, else `$WARDFS_WORKSPACE`, else by the current directory."""
        link, own = self._link, self._link.greeting
        if link.is_agents and name in (None, own["workspace"], own["workspace_id"]):
            return Workspace(link, own["workspace_id"], own["workspace"])
        # An agent socket refuses another's name, and says why.
        call = "status" if link.is_agents else "describe"
        found = self._at(name, lambda target: link.call("status", call, target=target).reply)
        return Workspace(link, found["id"], found["name"])

    def check(self, name: str | None = None) -> Report:
        """Checks a workspace's contract, with this process's environment."""
        return self.workspace(name).check()

    def recover(self, name: str | None = None) -> Report:
        """Restores a workspace's violated paths from green, and checks again."""
        return self.workspace(name).recover()

    @contextmanager
    def mount(
        self,
        name: str | None = None,
        *,
        agent: str | None = None,
        task: str | None = None,
        fresh: bool = False,
    ) -> Iterator[Mount]:
        """One task: syncs, checks the contract and mounts. `on_task_end` applies on leaving.

        An exception fails the task. `fresh` works in a new fork.
        """
        self._link.connection.check_is_open("mount")
        tether = Connection(self._link.connection.path)
        members: dict[str, Any] = {
            "agent": agent,
            "task": task,
            "fresh": fresh,
            "env": environment(),
        }

        def enter(target: dict[str, str]) -> dict[str, object]:
            # The daemon may have gone since the last call, and this brings it back.
            self._link.call("mount", "hello")
            return dict(tether.call("mount", "enter", target=target, **members).reply)

        try:
            with work_in(self._link, tether, self._at(name, enter, may_import=True)) as mount:
                yield mount
        finally:
            tether.close("the task has ended")

    def current(self) -> Mount:
        """The mount of this client's agent socket, as in `wardfs run`. It starts no task."""
        if not self._link.is_agents:
            message = "this is no run, and the client has no agent socket; use `mount`"
            raise failure("bad_usage", "mount", message)
        return Mount(self._link, self._link, os.environ.get("WARDFS_TASK"), {})

    def _at(
        self, name: str | None, act: Callable[[dict[str, str]], T], may_import: bool = False
    ) -> T:
        """Acts on a workspace, after making it if it is declared and does not exist yet."""
        if self._link.is_agents:
            return act({} if name is None else {"workspace": name})
        name = (os.environ.get("WARDFS_WORKSPACE") or None) if name is None else name
        if self._config:
            return self._at_declared(name, act)
        try:
            return act({"cwd": encode_path(os.getcwd())} if name is None else {"workspace": name})
        except UsageError as error:
            may_declare = may_import if name is None else bool(name)
            if error.reason_code != "unknown_workspace" or not may_declare:
                raise
            if not (made := self._declare(name, error.stage)):
                raise
        return act({"workspace": made})

    def _at_declared(self, name: str | None, act: Callable[[dict[str, str]], T]) -> T:
        if name and (known := self._declared.get(name)):
            try:
                return act({"workspace": known})
            except UsageError as error:
                # It was destroyed.
                if error.reason_code != "unknown_workspace":
                    raise
        if not (known := self._declare(name, "create", f"--config={self._config}")):
            message = f"{self._config} declares no workspace named {name!r}; use `Client()` for it"
            raise failure("unknown_workspace", "create", message)
        if name:
            self._declared[name] = known
        return act({"workspace": known})

    def _declare(self, name: str | None, stage: str, *words: str) -> str | None:
        named = [] if name is None else [f"--workspace={name}"]
        made: str | None = self._link.program.ask(stage, "declare", *named, *words)
        return made


def _absolute(path: AnyPath) -> str:
    text = os.fsdecode(path)
    return text if os.path.isabs(text) else os.path.join(os.getcwd(), text)
