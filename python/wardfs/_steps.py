"""Prompts, model calls and tool calls, on the record."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

from ._errors import UsageError, WardfsError, describe, is_failure, red
from ._link import Link
from ._values import as_json, to_json
from ._wire import Answer

# The steps that this thread or coroutine is in, outermost first, with their workspaces' ids.
_AROUND: ContextVar[tuple[tuple[str, "Step"], ...]] = ContextVar("wardfs steps", default=())
# Its last prompt, and the recorder that took it.
_PROMPT: ContextVar[tuple[object, int]] = ContextVar("wardfs prompt", default=(None, 0))
_MAX_ERROR = 1000


@dataclass
class Step:
    """An open tool call. What is put in `result` is recorded when it ends."""

    call_id: str
    seq: int = 0
    number: int = 0
    """As `undo` and `log` take it."""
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
        self._last_prompt: int | None = None
        # Stands for it in `_PROMPT`, which must not keep its connection open.
        self._key = object()

    def record(
        self,
        type: str,
        payload: object = None,
        *,
        metadata: Mapping[str, object] | None = None,
        parent: int | str | None = None,
    ) -> int:
        """Appends an event and returns its seq.

        `parent` is the seq or id of what caused it: by default, the step around it.
        """
        if parent is None and (step := self._step()):
            parent = step.seq
        line = _line(type, payload, metadata=metadata, parent_event_id=parent)
        return int(
            self._link.call("record", "append", target=self._target, lines=line).reply["seq"]
        )

    def prompt(self, text: str) -> int:
        """Records a prompt, as the cause of the model calls and steps up to the next one."""
        self._last_prompt = seq = self.record("prompt", {"text": text})
        _PROMPT.set((self._key, seq))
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
        step, around = Step(call_id or f"py-{os.urandom(8).hex()}"), _AROUND.get()
        named = {"tool": tool, "call_id": step.call_id}
        payload, metadata = named | _given(args=args), {"thread": threading.get_native_id()}
        line = _line("tool_call", payload, metadata=metadata, parent_event_id=self._cause())
        # False while an interrupt could leave it unknown whether the daemon has the step open.
        is_open, verdict = False, None
        try:
            started = self._link.call("step", "start_step", target=self._target, lines=line).reply
            step.seq, step.number, verdict = started["seq"], started["number"], started["red"]
            is_open = True
            _AROUND.set((*around, (self.id, step)))
            if verdict:
                raise red("step", verdict)
            yield step
            is_open = False
            self._end(step, named, "ok", None, "append")
        except BaseException as error:
            failure = error if is_failure(error) else None
            outcome = "denied" if verdict else "ok" if failure is None else "failed"
            with suppress(WardfsError):
                self._end(
                    step, named, outcome, failure, "append" if is_open else "end_step_if_open"
                )
            raise
        finally:
            _AROUND.set(around)

    def _end(
        self, step: Step, named: dict[str, str], outcome: str, error: BaseException | None, how: str
    ) -> None:
        def send(**told: object) -> None:
            members = {"outcome": outcome, "parent_event_id": step.seq or None}
            line = _line("tool_result", named | _given(**told), **members)
            self._link.call("step", how, target=self._target, call_id=step.call_id, lines=line)

        text = None if error is None else describe(error)
        try:
            send(result=step.result, error=error.error if isinstance(error, WardfsError) else text)
        except UsageError as refusal:
            # The step must end even if its result is past the record's limits.
            send(left_out=refusal.message, error=text and text[:_MAX_ERROR])

    def _step(self) -> Step | None:
        return next((step for owner, step in reversed(_AROUND.get()) if owner == self.id), None)

    def _cause(self) -> int | None:
        if step := self._step():
            return step.seq
        key, own_prompt = _PROMPT.get()
        return own_prompt if key is self._key else self._last_prompt

    def _call(self, name: str, /, **members: object) -> Answer:
        step = self._step()
        within = step.number if step else None
        return self._link.call(name, name, within=within, target=self._target, **members)


def _line(type: str, payload: object, **members: object) -> str:
    return to_json(as_json(_given(type=type, payload=payload, **members)))


def _given(**members: object) -> dict[str, object]:
    return {name: value for name, value in members.items() if value is not None}
