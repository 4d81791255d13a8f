"""Steps, and the events under them."""

import asyncio
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from unittest import mock

from bed import Bed
from wardfs import UsageError
from wardfs._wire import Answer, Connection

IN_THREADS = """
import contextlib, threading, wardfs
from concurrent.futures import ThreadPoolExecutor
together = threading.Barrier(4, timeout=60)
def work(name):
    ws.prompt(name)
    together.wait()
    with ws.step(name) as step:
        together.wait()
        ws.resolve(name).write_text(name)
        ws.record("note", {"path": name})
        ws.snapshot(name)
        with contextlib.suppress(wardfs.PathError):
            ws.resolve(f"../{name}")
        together.wait()
    return step
with wardfs.Client().mount() as ws, ThreadPoolExecutor(4) as pool:
    steps = list(pool.map(work, ["a", "b", "c", "task"]))
    prompts = {it.event_id: it.payload["text"] for it in ws.log(type="prompt")}
    for name, step in zip(["a", "b", "c", "task"], steps):
        call, *events = ws.log(step=step.number, type="tool_call,create,write,note,lookup")
        assert prompts[call.parent_event_id] == name, call
        named = sorted(it.path or it.payload["target"] for it in events)
        assert named == [f"../{name}", name, name, name], events
        assert not any("shared" in it.payload for it in events), events
        assert name in [it.payload.get("label") for it in ws.log(step=step.number)]
        assert ws.undo(step=step.number).changes == [wardfs.Change(name, "deleted")]
"""


class UnprintableError(Exception):
    def __repr__(self) -> str:
        raise NotImplementedError

    __str__ = __repr__


@dataclass
class Login:
    user: str
    pin: str = field(repr=False)


class Steps(Bed):
    def test_a_nested_step_hangs_under_the_outer_and_is_undone_alone(self) -> None:
        with self.client.mount() as ws:
            prompt = ws.prompt("Go")
            with ws.step("outer") as outer:
                with ws.step("inner") as inner:
                    ws.resolve("inner").touch()
                ws.resolve("outer").touch()
            ids = {it.seq: it.event_id for it in ws.log()}
            calls = ws.log(type="tool_call")
            self.assertEqual([it.parent_event_id for it in calls], [ids[prompt], ids[outer.seq]])
            parents = [it.parent_event_id for it in ws.log(type="create")]
            self.assertEqual(parents, [ids[inner.seq], ids[outer.seq]])
            self.assertEqual([it.path for it in ws.undo(step=inner.number).changes], ["inner"])
            self.assertEqual([it.path for it in ws.diff(outer.before).changes], ["outer"])
            self.assertEqual([it.path for it in ws.workspace.redo().changes], ["inner"])

    def test_threads_and_coroutines_each_end_their_own_step(self) -> None:
        with self.client.mount() as ws:
            together = threading.Barrier(8, timeout=60)

            def work(number: int) -> None:
                with ws.step("work", number) as step:
                    together.wait()
                    for _ in range(20):
                        self.assertEqual(ws.resolve(str(number)).name, str(number))
                    step.result = number

            async def nap(number: int) -> None:
                with ws.step("work", number) as step:
                    step.result = await asyncio.sleep(0, number)

            async def naps() -> None:
                await asyncio.gather(nap(8), nap(9))

            with ThreadPoolExecutor(8) as pool:
                list(pool.map(work, range(8)))
            asyncio.run(naps())
        calls, results = self.events("tool_call"), self.events("tool_result")
        self.assertEqual([it.parent_event_id for it in calls], [None] * 10)
        self.assertEqual(
            {it.event_id: it.payload["args"] for it in calls},
            {it.parent_event_id: it.payload["result"] for it in results},
        )

    def test_each_thread_has_its_own_prompt_and_events_also_in_a_sandbox(self) -> None:
        self.configure(f"sandbox: {{readable: [{sys.prefix}, {sys.base_prefix}]}}")
        self.command(sys.executable, "-c", IN_THREADS)
        self.wardfs("run", "--", sys.executable, "-c", IN_THREADS)

    def test_the_files_of_overlapping_coroutines_are_marked_shared(self) -> None:
        async def write(name: str) -> None:
            with ws.step(name):
                await asyncio.sleep(0)
                ws.resolve(name).touch()
                ws.record("note", name)
                await asyncio.sleep(0)

        async def both() -> None:
            await asyncio.gather(write("first"), write("agent"))

        with self.client.mount() as ws:
            asyncio.run(both())
            self.assertEqual([it.payload for it in ws.log(type="note", tool="first")], ["first"])
        self.assertEqual([it.payload.get("shared") for it in self.events("create")], [True, True])

    def test_wherever_an_interrupt_comes_a_call_has_one_result(self) -> None:
        exchange = Connection._exchange

        def step_cut_at(call: bytes, is_sent: bool) -> None:
            def interrupted(connection: Connection, frame: bytes, stage: str) -> Answer:
                if call not in frame:
                    return exchange(connection, frame, stage)
                if is_sent:
                    exchange(connection, frame, stage)
                raise KeyboardInterrupt

            with (
                mock.patch.object(Connection, "_exchange", interrupted),
                self.assertRaises(KeyboardInterrupt),
                ws.step("cut"),
            ):
                pass

        with self.client.mount() as ws:
            for call in (b"start_step", b"append"):
                step_cut_at(call, is_sent=False)
                step_cut_at(call, is_sent=True)
        kinds = [it.type for it in self.events("tool_call,tool_result")]
        self.assertEqual(kinds, ["tool_call", "tool_result"] * 3)

    def test_a_signals_handler_can_take_a_checkpoint_in_the_middle_of_a_call(self) -> None:
        script = """
import signal, wardfs
from wardfs import _wire
def deliver(*arguments, deliver=_wire._deliver):
    _wire._deliver = deliver
    signal.raise_signal(signal.SIGTERM)
    return deliver(*arguments)
with wardfs.Client().mount() as ws:
    signal.signal(signal.SIGTERM, lambda *_: ws.snapshot(state="saved"))
    _wire._deliver = deliver
    print(ws.resolve("a").name, ws.resume().state.decode())
"""
        self.assertEqual(self.command(sys.executable, "-c", script), "a saved\n")

    def test_a_value_that_cannot_be_shown_ends_its_step_and_task(self) -> None:
        with (
            self.assertRaises(UnprintableError),
            self.client.mount() as ws,
            ws.step("odd", [date(2027, 1, 2), UnprintableError()]) as step,
        ):
            step.result = UnprintableError()
            raise UnprintableError
        call, result, end = self.events("tool_call,tool_result,task_end")
        self.assertEqual(call.payload["args"][0], "2027-01-02")
        for told in (call.payload["args"][1], result.payload["result"], end.payload["reason"]):
            self.assertIn("UnprintableError object", told)

    def test_a_step_needs_no_mount_where_agents_are_declared(self) -> None:
        self.configure("agents: {a: {}, b: {}}")
        with self.client.workspace("sales").step("think") as step:
            step.result = 42
        self.assertEqual([it.payload["result"] for it in self.events("tool_result")], [42])

    def test_a_subprocess_belongs_to_the_step_whose_variables_it_has(self) -> None:
        with self.client.mount() as ws, ws.step("first") as first, ws.step("second"):
            variables = [f"{key}={value}" for key, value in (ws.env | first.env).items()]
            self.command("env", *variables, "sh", "-c", ': > "$0"', ws.root / "made")
        self.assertIn("made", [it.path for it in ws.workspace.log(tool="first")])

    def test_any_value_is_recorded_and_a_step_always_ends(self) -> None:
        cycle: list[object] = []
        cycle += [cycle, cycle]
        args = {1: float("nan"), "p": Path("a"), "b": b"\xff", "c": cycle, "d": Login("u", "1234")}
        with self.client.mount() as ws:
            with self.assertRaises(KeyError), ws.step("odd", args):
                raise KeyError("k")
            with ws.step("large") as step:
                step.result = "x" * (34 << 20)
            with self.assertRaisesRegex(UsageError, "16 MiB"), ws.step("never", "x" * (17 << 20)):
                self.fail()
            self.assertRaises(UsageError, ws.record, "write")
        told = {"1": "nan", "p": "a", "b": r"b'\xff'", "c": ["...", "..."], "d": {"user": "u"}}
        self.assertEqual(self.events("tool_call")[0].payload["args"], told)
        odd, large = self.events("tool_result")
        self.assertEqual((odd.outcome, odd.payload["error"]), ("failed", "KeyError: 'k'"))
        self.assertIn("over the limit", large.payload["left_out"])

    def test_an_interrupted_call_leaves_its_answer_to_no_other(self) -> None:
        with self.client.mount() as ws:
            daemon = self.json("status")["daemon_pid"]
            main = threading.get_ident()
            os.kill(daemon, signal.SIGSTOP)
            try:
                threads = Path(f"/proc/{daemon}/task")
                self.wait_until(
                    lambda: all(") T " in it.read_text() for it in threads.glob("*/stat"))
                )
                with self.assertRaises(KeyboardInterrupt):
                    threading.Timer(0.2, signal.pthread_kill, (main, signal.SIGINT)).start()
                    ws.resolve("first")
            finally:
                os.kill(daemon, signal.SIGCONT)
            self.assertEqual(ws.resolve("second").name, "second")
        self.assertEqual([it.payload["failed"] for it in self.events("task_end")], [False])
