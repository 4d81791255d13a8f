"""Exceptions, each of which carries the error object that `wardfs --json` prints."""

from typing import Any

from ._values import shown


class WardfsError(Exception):
    """Any failure. `error` is the error object, and its members are attributes too."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(error)
        self.error = error
        self.taxonomy: str = error["taxonomy"]
        self.stage: str = error["stage"]
        self.source: str = error["source"]
        self.reason_code: str = error["reason_code"]
        self.recoverability: str = error["recoverability"]
        self.message: str = error["message"]
        self.details: dict[str, Any] = error["details"]

    def __str__(self) -> str:
        return self.message


class UsageError(WardfsError):
    """An argument is wrong, or names nothing."""


class PathError(UsageError):
    """A path is hidden, outside the workspace, or unknown."""


class ConfigError(WardfsError):
    """The configuration is wrong, or its root is gone."""


class NotAllowedError(WardfsError):
    """The agent's view or socket forbids it."""


class ContractError(WardfsError):
    """The contract is red."""

    def __str__(self) -> str:
        line = "\n  {key}: expected {expected}, found {found}; {fix}"
        return self.message + "".join(map(line.format_map, self.details.get("violations", ())))


class ConflictError(WardfsError):
    """Two sides changed the same lines, so nothing changed. See `details["conflicts"]`."""


class StoppedError(WardfsError):
    """wardfs failed a task whose own code raised nothing."""


class DaemonError(WardfsError):
    """The daemon cannot be reached, or is another version."""


_BY_TAXONOMY = {
    "usage_failure": UsageError,
    "config_failure": ConfigError,
    "policy_failure": NotAllowedError,
    "contract_failure": ContractError,
    "merge_failure": ConflictError,
    "task_failure": StoppedError,
    "daemon_failure": DaemonError,
}

# The reasons that the SDK finds by itself, with their taxonomy, source and recoverability.
OWN_REASONS = {
    "bad_usage": ("usage_failure", "caller", "fix_input"),
    "unknown_workspace": ("usage_failure", "caller", "fix_input"),
    "red_contract": ("contract_failure", "workspace", "fix_environment"),
    "sync_conflict": ("merge_failure", "root", "fix_input"),
    "stopped": ("task_failure", "task", "retry"),
    "daemon_unavailable": ("daemon_failure", "daemon", "retry"),
}


def received(error: dict[str, Any], stage: str) -> WardfsError:
    kind = _BY_TAXONOMY.get(error["taxonomy"], WardfsError)
    return (PathError if error["reason_code"] == "unknown_path" else kind)(error | {"stage": stage})


def failure(reason_code: str, stage: str, message: str, **details: object) -> WardfsError:
    members = zip(("taxonomy", "source", "recoverability"), OWN_REASONS[reason_code], strict=True)
    error = dict(members, reason_code=reason_code, message=message, details=details)
    return received(error, stage)


def red(stage: str, verdict: dict[str, Any]) -> WardfsError:
    message = f"the contract of {verdict['workspace']} is red; follow each fix"
    return failure("red_contract", stage, message, violations=verdict["violations"])


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {shown(str, error)}".removesuffix(": ")


def is_failure(error: BaseException) -> bool:
    return not (isinstance(error, SystemExit) and error.code in (0, None))
