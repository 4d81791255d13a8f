"""What calls return. The members are those of the commands' JSON, with paths decoded."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from datetime import datetime
from functools import cache, partial
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from ._values import decode_path

# From the workspace's top. Bytes that are not UTF-8 are as `os.fsdecode` gives them.
FilePath = Annotated[str, "percent-encoded in JSON"]
T = TypeVar("T")


@dataclass(frozen=True)
class Finding:
    """One way in which an item of a contract does not hold."""

    key: str
    expected: str
    found: str
    fix: str
    path: FilePath | None


@dataclass(frozen=True)
class Report:
    """How a contract stands."""

    workspace: str
    status: Literal["green", "red"]
    violations: list[Finding]
    warnings: list[Finding]
    green: str | None
    drifts: list[str]
    restored: list[FilePath]
    damaged_steps: list[int]

    @property
    def healthy(self) -> bool:
        return self.status == "green"


@dataclass(frozen=True)
class Snapshot:
    id: str
    seq: int
    label: str | None
    ts: datetime
    cause: str
    pinned: bool
    kept: str


@dataclass(frozen=True)
class Change:
    path: FilePath
    status: Literal["added", "deleted", "modified", "renamed"]
    old_path: FilePath | None = None


@dataclass(frozen=True)
class Diff:
    """`patch` is what `git apply` takes. `ignored` counts the files that git's rules left out."""

    changes: list[Change]
    patch: bytes
    ignored: int

    def __str__(self) -> str:
        return self.patch.decode(errors="replace")


@dataclass(frozen=True)
class Restored:
    """`undo` is the snapshot that reverses it."""

    changes: list[Change]
    undo: str | None


@dataclass(frozen=True)
class Resumed(Restored):
    """How to go on from a checkpoint."""

    checkpoint: str
    label: str | None
    task_id: str | None
    next_step: int
    cut_short: list[dict[str, Any]]
    state: bytes | None


@dataclass(frozen=True)
class Merged:
    """What an apply, a sync, a merge, an undo or a redo did."""

    changes: list[Change]
    held_back: list[FilePath]
    ignored: int
    notes: list[str]
    undo: str | None
    step: int | None


@dataclass(frozen=True)
class Summary:
    """What a task did, and what `on_task_end` did with that."""

    workspace: str
    task_id: str
    agent: str
    failed: bool
    reason: str | None
    changed: int
    refusals: int
    before: str
    after: str
    outcome: Literal["kept", "snapshot", "applied", "archived", "destroyed"]
    results: str
    contract: Report | None


@dataclass(frozen=True)
class Actor:
    agent: str
    pid: int
    uid: int
    exe: str | None
    command: str | None


@dataclass(frozen=True)
class Event:
    """One entry of the record."""

    seq: int
    event_id: str
    ts: datetime
    workspace: str
    task_id: str | None
    step: int | None
    type: str
    actor: Actor
    payload: Any
    outcome: Literal["ok", "denied", "failed"]
    parent_event_id: str | None
    metadata: dict[str, Any]
    prev_hash: str
    hash: str

    @property
    def path(self) -> str | None:
        path = self.payload.get("path") if isinstance(self.payload, dict) else None
        return decode_path(path) if isinstance(path, str) else None


def load(kind: type[T], members: dict[str, Any]) -> T:
    plain: type = kind
    return kind(**{name: read(members.get(name)) for name, read in _readers(plain)})


@cache
def _readers(kind: type) -> list[tuple[str, Callable[[Any], Any]]]:
    return [(field.name, _reader(field.type)) for field in fields(kind)]


def _reader(kind: object) -> Callable[[Any], Any]:
    if kind == FilePath:
        return decode_path
    if kind is datetime:
        return datetime.fromisoformat
    if isinstance(kind, type) and is_dataclass(kind):
        return partial(load, kind)
    if get_origin(kind) is list:
        read = _reader(get_args(kind)[0])
        return lambda items: [read(item) for item in items]
    if type(None) in get_args(kind):
        read = _reader(get_args(kind)[0])
        return lambda value: None if value is None else read(value)
    return lambda value: value
