"""A workspace as one agent sees it."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from ._history import History
from ._link import Link
from ._results import Report, Summary
from ._values import AnyPath, decode_path, encode_path
from ._workspace import Workspace


class Mount(History):
    """All that it shows and changes keeps to the agent's view."""

    def __init__(
        self, link: Link, owner: Link, task_id: str | None, variables: Mapping[str, str]
    ) -> None:
        super().__init__(link, link.greeting["workspace_id"], link.greeting["workspace"])
        self.agent: str = link.greeting["agent"]
        self.task_id = task_id
        self.root = link.top()
        self.socket = Path(link.connection.path)
        self.env = {**variables, "WARDFS_SOCKET": link.connection.path}
        """Variables for the agent's subprocesses, with the secrets that the contract pins."""
        self.workspace = Workspace(owner, self.id, self.name)
        """The same workspace with the client's own rights. It outlasts the task."""
        self._owner = owner
        self.summary: Summary | None = None
        """What the task did, once it has ended."""

    def resolve(self, path: AnyPath) -> Path:
        """Where a path from the top leads, through `..` and symlinks. It need not exist.

        One that is hidden or outside the workspace raises `PathError`, and is recorded.
        """
        answer = self._call("resolve", path=encode_path(path), top=encode_path(self.root))
        return self.root / decode_path(answer.reply)

    def list_files(self, path: AnyPath = ".", *, recursive: bool = True) -> list[str]:
        """The files and symlinks under a directory, as sorted paths from the top.

        Without `recursive`, its own entries, each directory with a `/` at its end.
        """
        start = len(os.path.join(self.root, ""))
        return sorted(found[start:] for found in _entries(self.resolve(path), recursive))

    def green(self) -> Report:
        """Marks the present state as the one to recover from, or raises `ContractError`."""
        return self._mark_green(self._owner, self.agent)

    def _from_top(self, path: AnyPath) -> str:
        # In a container, the daemon does not know the mount by this name.
        given = Path(os.fsdecode(path))
        if given.is_relative_to(self.root):
            return str(given.relative_to(self.root))
        return os.fsdecode(path)


def _entries(top: Path, recursive: bool) -> Iterator[str]:
    ahead = [str(top)]
    while ahead:
        with os.scandir(ahead.pop()) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield entry.path
                elif recursive:
                    ahead.append(entry.path)
                else:
                    yield f"{entry.path}/"
