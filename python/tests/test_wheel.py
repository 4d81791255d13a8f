"""The installed wheel, its manual and its example."""

import os
import re
import sys
from importlib import metadata
from pathlib import Path

import wardfs
from bed import CHECKOUT, WARDFS, Bed

INTERFACE = """
from wardfs import Client

client = Client()
report = client.check("sales")
assert report.healthy and report.violations == [] and client.recover("sales").restored == []
with client.mount("sales", agent="a") as ws:
    ws.resolve("drafts/q.md").write_text("quote")
    assert ws.list_files("shared") == ["shared/prices.csv", "shared/terms/en.md"]
    before = ws.snapshot(label="before-send")
    with ws.step("send_quote", args={"to": "x"}):
        (ws.root / "drafts/q.md").unlink()
    ws.restore(before)
    ws.green()
"""


class Wheel(Bed):
    def test_it_is_installed_with_its_types_and_one_version(self) -> None:
        package = Path(wardfs.__file__).parent
        self.assertTrue(package.is_relative_to(sys.prefix), package)
        self.assertFalse(package.is_relative_to(CHECKOUT))
        self.assertTrue((package / "py.typed").exists())
        self.assertIsNone(metadata.requires("wardfs"))
        self.assertEqual(metadata.version("wardfs"), wardfs.__version__)
        self.assertEqual(self.wardfs("--version"), f"wardfs {wardfs.__version__}\n")

    def test_the_main_example_runs_with_no_wardfs_on_path(self) -> None:
        self.wardfs("stop")
        self.command("env", "PATH=/usr/bin:/bin", sys.executable, "-c", INTERFACE)
        self.assertEqual(os.readlink(f"/proc/{self.json('status')['daemon_pid']}/exe"), WARDFS)
        self.assertEqual(self.wardfs("show", "green:drafts/q.md"), "quote")
        self.assertFalse((self.root / "drafts/q.md").exists())
        step = self.client.workspace().log(tool="send_quote")
        kinds = ["tool_call", "unlink", "snapshot", "tool_result"]
        self.assertEqual([it.type for it in step], kinds)
        self.assertEqual({(it.actor.agent, it.step) for it in step}, {("a", step[0].step)})
        self.assertEqual(step[0].payload["args"], {"to": "x"})
        self.assertEqual([it.payload["failed"] for it in self.events("task_end")], [False])
        self.assertTrue(self.json("verify")["ok"])

    def test_its_program_does_the_main_job(self) -> None:
        self.wardfs("run", "--", "sh", "-c", "echo kept > kept.md; ! cat .env")
        self.wardfs("run", "--", "rm", "README.md")
        self.assertEqual(self.wardfs("diff", "--name-status"), "D\tREADME.md\nA\tkept.md\n")
        self.assertIn(".env", self.wardfs("log", "--denied"))
        self.wardfs("undo")
        self.assertFalse((self.root / "kept.md").exists())
        self.wardfs("apply")
        self.assertEqual((self.root / "kept.md").read_text(), "kept\n")
        self.assertTrue((self.root / "README.md").exists())

    def test_every_example_of_the_manual_runs(self) -> None:
        manual = (CHECKOUT / "docs/python.md").read_text()
        (config,) = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
        (self.root / "wardfs.yaml").write_text(config)
        examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
        confined = [example for example in examples if ".current()" in example]
        self.assertEqual((len(examples) > 3, len(confined)), (True, 1))
        self.command(sys.executable, "-c", "".join(it for it in examples if it not in confined))
        self.wardfs("run", "--sandbox", "trusted", "--", sys.executable, "-c", *confined)

    def test_the_pydantic_ai_agent_is_on_the_record_and_never_sees_the_secret(self) -> None:
        example = CHECKOUT / "python/examples/pydantic_ai_agent.py"
        said = self.command("env", "DO_NOT_TRACK=1", sys.executable, example)
        self.assertEqual(said, "I wrote SUMMARY.md.\n")
        results = self.events("tool_result")
        self.assertEqual([it.outcome for it in results], ["failed", "ok", "ok"])
        self.assertEqual(results[1].payload["result"], "Sales\n")
        self.assertNotIn("hunter2", self.wardfs("log", "--json"))
        self.assertEqual([it.path for it in self.client.workspace().log(denied=True)], [".env"])
        self.assertEqual(len(self.events("model_call")), 4)
        (write,) = self.events("write")
        self.assertIn("Sum this project up", self.wardfs("trace", str(write.seq)))
        self.assertEqual([it.path for it in self.client.workspace().undo().changes], ["SUMMARY.md"])
