"""A task's start and end, however they come."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bed import Bed
from wardfs import ContractError, DaemonError, StoppedError, UsageError

FORKS_AND_WAITS = """
import os, signal, wardfs
with wardfs.Client().mount() as ws:
    ws.resolve("half.md").write_text("half")
    if os.fork():
        print(flush=True)
    signal.pause()
"""


class Tasks(Bed):
    def test_an_exception_fails_the_task_and_leaves_no_mount(self) -> None:
        self.configure("lifecycle: {on_task_end: apply}")
        for error in (ValueError("no \udcff"), KeyboardInterrupt(), SystemExit(3)):
            with self.assertRaises(type(error)), self.client.mount("sales", agent="a") as ws:
                ws.resolve("half.md").write_text("half")
                self.assertEqual(self.mounts(), [str(ws.root)])
                raise error
            self.assertEqual(self.mounts(), [])
            self.assertTrue(ws.summary and ws.summary.failed)
        reasons = [it.payload["reason"] for it in self.events("task_end") if it.payload["failed"]]
        self.assertEqual(reasons, ["ValueError: no \\udcff", "KeyboardInterrupt", "SystemExit: 3"])
        self.assertFalse((self.root / "half.md").exists())
        with self.assertRaises(SystemExit), self.client.mount("sales"):
            sys.exit(0)
        self.assertEqual((self.root / "half.md").read_text(), "half")

    def test_a_killed_process_leaves_nothing_open_even_if_its_fork_lives(self) -> None:
        self.start(sys.executable, "-c", FORKS_AND_WAITS).kill()
        self.wait_until(lambda: not self.mounts())
        self.assertEqual([it.payload["failed"] for it in self.events("task_end")], [True])
        self.assertEqual([it.path for it in self.client.workspace().diff().changes], ["half.md"])

    def test_a_forked_child_has_its_own_connection_and_ends_nothing(self) -> None:
        script = """
import os, sys, wardfs
with wardfs.Client().mount() as ws:
    if not os.fork():
        ws.record("child")
        sys.exit()
    assert os.wait()[1] == 0
    ws.record("parent")
"""
        self.command(sys.executable, "-c", script)
        events = self.events("child,parent,task_end")
        self.assertEqual([it.type for it in events], ["child", "parent", "task_end"])
        self.assertEqual(len({it.task_id for it in events}), 1)

    def test_leaving_with_the_directory_and_a_file_in_use(self) -> None:
        for policy in ("keep", "archive", "destroy"):
            self.configure(f"lifecycle: {{on_task_end: {policy}}}")
            with self.client.mount("sales") as ws:
                os.chdir(ws.root / "drafts")
                file = self.enterContext(Path("open.md").open("wb", buffering=0))
                file.write(policy.encode())
            self.assertEqual((self.mounts(), Path.cwd()), ([], self.root))
            assert ws.summary
            self.assertEqual(ws.summary.changed, 1)
            self.assertTrue(ws.summary.outcome.startswith(policy[:2]), ws.summary.results)
            file.close()
        with self.assertRaisesRegex(UsageError, "the task has ended"):
            ws.resolve("x")

    def test_tasks_of_one_agent_work_at_once_in_forks(self) -> None:
        self.configure("lifecycle: {on_task_end: archive}")
        self.client.check("sales")
        together = threading.Barrier(3, timeout=60)

        def work(task: str) -> None:
            with self.client.mount("sales", agent="a", task=task) as ws:
                ws.resolve(task).write_text(task)
                together.wait()
            assert ws.summary
            self.assertEqual(ws.summary.outcome, "archived")
            self.assertEqual([it.path for it in ws.workspace.diff().changes], [task])
            self.assertEqual([it.task_id for it in ws.workspace.log(type="write")], [task])

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, "xyz"))
        self.assertEqual(self.client.workspace("sales").diff().changes, [])

    def test_each_agent_and_process_has_its_own_task_in_one_workspace(self) -> None:
        other = "import wardfs\nwith wardfs.Client().mount(agent='a', task='other') as ws:\n"
        with self.client.mount(agent="a", task="a") as a:
            with self.client.mount(agent="b", task="b") as b:
                a.resolve("a").touch()
                b.resolve("b").touch()
            self.command(sys.executable, "-c", other + "  ws.resolve('other').touch()")
            with self.assertRaisesRegex(UsageError, "open in sales"), self.client.mount(agent="a"):
                self.fail()
            script = 'cd "$0"; (while kill -0 $$; do sleep 0.01; done; : > orphan) 2>&- &'
            subprocess.run(["sh", "-c", script, a.root], check=True)
            self.wait_until((a.root / "orphan").exists)
        made = {it.path: it.task_id for it in self.events("create")}
        self.assertEqual(made, {"a": "a", "b": "b", "other": "other", "orphan": "a"})

    def test_a_policy_that_cannot_be_carried_out_is_a_warning(self) -> None:
        self.configure("lifecycle: {on_task_end: apply}")
        with self.assertLogs("wardfs") as logs, self.client.mount() as ws:
            ws.resolve("README.md").write_text("agent\n")
            (self.root / "README.md").write_text("user\n")
        self.assertIn("conflict with the root at README.md", logs.output[0])

    def test_a_broken_contract_blocks_steps_fails_the_task_and_is_recovered(self) -> None:
        with self.assertRaises(StoppedError) as stopped, self.client.mount() as ws:
            ws.green()
            with ws.step("clean"):
                ws.resolve("index/1").unlink()
            with self.assertRaises(ContractError), ws.step("search"):
                self.fail()
            self.assertRaises(ContractError, ws.green)
        self.assertIn("the contract broke", str(stopped.exception))
        self.assertEqual([it.outcome for it in self.events("tool_result")], ["ok", "denied"])
        report = self.client.check("sales")
        self.assertEqual((report.healthy, report.violations[0].path), (False, "index"))
        with self.assertRaisesRegex(ContractError, "min-entries: expected"), self.client.mount():
            self.fail()
        recovered = self.client.recover("sales")
        self.assertEqual((recovered.healthy, recovered.restored), (True, ["index"]))

    def test_a_dead_daemon_is_an_error_and_leaves_no_mount(self) -> None:
        with self.assertRaises(DaemonError), self.client.mount() as ws:
            ws.resolve("kept.md").write_text("kept")
            pid = self.json("status")["daemon_pid"]
            os.kill(pid, signal.SIGKILL)
            self.wait_until(lambda: not Path(f"/proc/{pid}/fd/0").exists())
        self.assertEqual(self.mounts(), [])
        with self.client.mount() as ws:
            self.assertEqual(ws.resolve("kept.md").read_text(), "kept")
        self.assertEqual([it.payload["failed"] for it in self.events("task_end")], [True, False])
