"""Prompts, model calls and tool calls, on the record."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

from ._errors import UsageError, WardfsError, describe, is_failure, red
from ._link import Link
from ._values import as_json, to_json

# The steps that this thread or coroutine is in, outermost first, with their workspaces' ids.
_AROUND: ContextVar[tuple[tuple[str, int], ...]] = ContextVar("wardfs steps", default=())


@dataclass
class Step:
    """An open tool call. What is put in `result` is recorded when it ends."""

    call_id: str
    seq: int
    result: object = None

    @property
    def before(self) -> str:
        """The REF of the state before it."""
        return f"call={self.call_id}"

    @property
    def env(self) -> dict[str, str]:
        """Ties a subprocess's files to this step while others are open too."""
        return {"WARDFS_CALL_ID": self.call_id}


class Recorder:
    def __init__(self, link: Link, workspace_id: str) -> None:
        self.id = workspace_id
        self._link = link
        self._target = {"workspace": workspace_id}
        self._prompt: int | None = None

    def record(
        self,
        type: str,
        payload: object = None,
        *,
        metadata: Mapping[str, object] | None = None,
        parent: int | str | None = None,
    ) -> int:
        """Appends an event and returns its seq. `parent` is the seq or id of what caused it."""
        return self._append("record", type, payload, metadata=metadata, parent_event_id=parent)

    def prompt(self, text: str) -> int:
        """Records a prompt, as the cause of the model calls and steps up to the next one."""
        self._prompt = seq = self.record("prompt", {"text": text})
        return seq

    def model_call(
        self,
        model: str,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cost: float | None = None,
        latency_ms: float | None = None,
    ) -> int:
        """Records a call to a model, in the form that `wardfs report` adds up."""
        tokens = _given(input=input_tokens, output=output_tokens) or None
        metadata = _given(model=model, tokens=tokens, cost=cost, latency_ms=latency_ms)
        return self.record("model_call", metadata=metadata, parent=self._cause())

    @contextmanager
    def step(self, tool: str, args: object = None, *, call_id: str | None = None) -> Iterator[Step]:
        """One tool call: its file events hang under it, and `undo` takes back exactly those.

        While the contract is red, the body does not run, and `ContractError` is raised.
        """
        named = {"tool": tool, "call_id": call_id or f"py-{os.urandom(8).hex()}"}
        step, around, verdict = Step(named["call_id"], 0), _AROUND.get(), None
        try:
            line = _line("tool_call", named | _given(args=args), parent_event_id=self._cause())
            started = self._link.call("step", "start_step", target=self._target, lines=line).reply
            step.seq, verdict = started["seq"], started["red"]
            _AROUND.set((*around, (self.id, step.seq)))
            if verdict:
                raise red("step", verdict)
            yield step
        except BaseException as error:
            # An interrupt may have come between the call's being recorded and its seq's arriving.
            if step.seq or not isinstance(error, WardfsError):
                with suppress(WardfsError):
                    self._end(step, named, error if is_failure(error) else None, bool(verdict))
            raise
        else:
            self._end(step, named, None, is_denied=False)
        finally:
            _AROUND.set(around)

    def _end(
        self, step: Step, named: dict[str, str], error: BaseException | None, is_denied: bool
    ) -> None:
        outcome = "denied" if is_denied else "ok" if error is None else "failed"
        members = {"outcome": outcome, "parent_event_id": step.seq or None}
        told = error.error if isinstance(error, WardfsError) else error and describe(error)
        try:
            payload = named | _given(result=step.result, error=told)
            self._append("step", "tool_result", payload, **members)
        except UsageError as refusal:
            # The step must end even if its result is past the record's limits.
            payload = named | _given(left_out=refusal.message)
            self._append("step", "tool_result", payload, **members)

    def _cause(self) -> int | None:
        inner = (seq for workspace_id, seq in reversed(_AROUND.get()) if workspace_id == self.id)
        return next(inner, self._prompt)

    def _append(self, stage: str, type: str, payload: object, **members: object) -> int:
        line = _line(type, payload, **members)
        seq: int = self._link.call(stage, "append", target=self._target, lines=line).reply["seq"]
        return seq


def _line(type: str, payload: object, **members: object) -> str:
    return to_json(as_json(_given(type=type, payload=payload, **members)))


def _given(**members: object) -> dict[str, object]:
    return {name: value for name, value in members.items() if value is not None}
