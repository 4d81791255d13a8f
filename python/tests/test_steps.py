"""Steps, and the events under them."""

import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from bed import Bed
from wardfs import UsageError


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
            self.assertEqual([it.path for it in ws.undo(step=calls[1].step).changes], ["inner"])
            self.assertEqual([it.path for it in ws.diff(outer.before).changes], ["outer"])
            self.assertEqual([it.path for it in ws.redo().changes], ["inner"])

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
