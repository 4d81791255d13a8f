"""A directory that is safe for an AI agent to work in: views, a record, snapshots and rollback."""

from ._client import Client
from ._errors import (
    ConfigError,
    ConflictError,
    ContractError,
    DaemonError,
    NotAllowedError,
    PathError,
    StoppedError,
    UsageError,
    WardfsError,
)
from ._mount import Mount
from ._results import (
    Actor,
    Change,
    Diff,
    Event,
    Finding,
    Merged,
    Report,
    Restored,
    Resumed,
    Snapshot,
    Summary,
)
from ._steps import Step
from ._wire import VERSION as __version__
from ._workspace import Workspace

__all__ = [
    "Actor",
    "Change",
    "Client",
    "ConfigError",
    "ConflictError",
    "ContractError",
    "DaemonError",
    "Diff",
    "Event",
    "Finding",
    "Merged",
    "Mount",
    "NotAllowedError",
    "PathError",
    "Report",
    "Restored",
    "Resumed",
    "Snapshot",
    "Step",
    "StoppedError",
    "Summary",
    "UsageError",
    "WardfsError",
    "Workspace",
    "__version__",
]
