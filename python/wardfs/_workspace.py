"""What only a workspace's owner may do."""

from ._history import History, Side, merged
from ._program import LOG
from ._results import Merged, Report, load
from ._values import AnyPath, environment


class Workspace(History):
    """A workspace, mounted or not, with the client's own rights: no view limits it."""

    def redo(self, *, prefer: Side | None = None, dry_run: bool = False) -> Merged:
        return merged("redo", self._call("redo", prefer=prefer, dry_run=dry_run))

    def sync(self, *, prefer: Side | None = None, dry_run: bool = False) -> Merged:
        """Brings the root's changes into the workspace."""
        return merged("sync", self._call("sync", prefer=prefer, dry_run=dry_run))

    def apply(
        self,
        *paths: AnyPath,
        ignored: bool = False,
        prefer: Side | None = None,
        dry_run: bool = False,
    ) -> Merged:
        """Brings the workspace's changes, or those to these paths, to the root."""
        answer = self._call(
            "apply", paths=self._encode(paths), ignored=ignored, prefer=prefer, dry_run=dry_run
        )
        for path in answer.reply["held_back"]:
            LOG.warning("%r would run outside the sandbox, so it is applied only when named", path)
        return merged("apply", answer)

    def fork(self, name: str, *, at: str | None = None) -> "Workspace":
        forked = self._call("fork", name=name, at=at).reply
        return Workspace(self._link, forked["id"], forked["name"])

    def merge(
        self, fork: "str | Workspace", *, prefer: Side | None = None, dry_run: bool = False
    ) -> Merged:
        """Brings a fork's changes into this workspace."""
        fork = fork if isinstance(fork, str) else fork.id
        answer = self._call("merge", fork=fork, prefer=prefer, dry_run=dry_run)
        return merged("merge", answer)

    def destroy(self, *, force: bool = False) -> None:
        """Deletes its files and history, and keeps its record. Unapplied changes need `force`."""
        self._call("destroy", force=force)

    def recover(self) -> Report:
        """Restores the violated paths from green, and checks again."""
        answer = self._call("check", recover=True, env=environment())
        return load(Report, answer.reply)

    def green(self) -> Report:
        """Marks the present state as the one to recover from, or raises `ContractError`."""
        return self._mark_green(self._link, None)
