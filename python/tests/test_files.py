"""Paths, and what becomes of the files."""

import os
from pathlib import Path

from bed import Bed
from wardfs import Change, ConflictError, NotAllowedError, PathError, UsageError


class Files(Bed):
    def test_resolve_follows_what_stays_in_the_view(self) -> None:
        with self.client.mount() as ws:
            (ws.root / "near").symlink_to("shared/terms")
            (ws.root / "drafts/far").symlink_to(ws.root / "shared")
            leads: dict[str | bytes | Path, str] = {
                "": "",
                "./drafts//new/../q.md": "drafts/q.md",
                ws.root / "drafts": "drafts",
                "near/../prices.csv": "shared/prices.csv",
                "drafts/far/terms": "shared/terms",
                b"100%41\xff": os.fsdecode(b"100%41\xff"),
            }
            for path, end in leads.items():
                self.assertEqual(ws.resolve(path), ws.root / end)
            self.assertEqual(ws.log(denied=True), [])

    def test_resolve_refuses_and_records_what_leaves_the_view(self) -> None:
        with self.client.mount(agent="a") as ws:
            links = {"out": str(self.root), "up": "../..", "key": "../.env", "loop": "loop"}
            for name, target in links.items():
                (ws.root / "drafts" / name).symlink_to(target)
            hidden = {
                ".env": ".env",
                "private/missing/x": "private",
                "private/../README.md": "private",
                "drafts/key": ".env",
                f"{ws.root}/private/plan.md": "private",
            }
            outside = ["..", "drafts/../../x", "new/../../x", "drafts/out/.env", "drafts/up"]
            outside += [f"{self.root}/README.md", f"{ws.root}x", ".snapshots/base/README.md"]
            for path in [*hidden, *outside, "drafts/loop", "a\0b", "a/" * 3000]:
                with self.subTest(path[:40]), self.assertRaises(PathError):
                    ws.resolve(path)
            self.assertRaises(PathError, ws.list_files, "private")
        denied = ws.workspace.log(denied=True)
        named = [it.path or it.payload["target"] for it in denied]
        self.assertEqual(named, [*hidden.values(), *outside, "private"])
        self.assertEqual({(it.actor.agent, it.task_id) for it in denied}, {("a", ws.task_id)})
        self.assertIn("-> drafts/up denied", self.wardfs("log", "--denied"))
        self.assertTrue(self.json("verify")["ok"])

    def test_listing_shows_the_view_and_enters_no_symlink(self) -> None:
        with self.client.mount() as ws:
            (ws.root / "drafts/out").symlink_to(self.root)
            self.assertEqual(ws.list_files("drafts"), ["drafts/old.md", "drafts/out"])
            top = ["README.md", "drafts/", "index/", "shared/", "wardfs.yaml"]
            self.assertEqual(ws.list_files(recursive=False), top)

    def test_a_name_that_is_not_utf8_comes_back_as_it_went(self) -> None:
        name = os.fsdecode(b"drafts/\xff %41\n\xc3\xa9")
        with self.client.mount() as ws:
            before = ws.snapshot()
            with ws.step("write", {"path": name}):
                ws.resolve(name).write_text("x")
            self.assertIn(name, ws.list_files("drafts"))
            self.assertEqual(ws.diff(before, None, name).changes, [Change(name, "added")])
            self.assertEqual([it.path for it in ws.log(path=name, type="write")], [name])
            self.assertEqual(ws.workspace.apply(name).changes, [Change(name, "added")])
            self.assertIn(Change(name, "deleted"), ws.restore(before, name).changes)
            self.assertRaisesRegex(UsageError, "give UTF-8", ws.snapshot, name)
        self.assertEqual((self.root / name).read_text(), "x")

    def test_a_mount_reads_and_restores_only_within_its_view(self) -> None:
        with self.client.mount() as ws:
            before = ws.workspace.snapshot(pin=True)
            (self.root / "private/plan.md").write_text("new plan\n")
            ws.workspace.sync()
            self.assertEqual(ws.diff(before).patch, b"")
            self.assertIn("+new plan", str(ws.workspace.diff(before)))
            self.assertRaises(NotAllowedError, ws.restore, before)
            self.assertIn(before, [it.id for it in ws.snapshots() if it.pinned])

    def test_a_mount_has_no_call_that_names_a_hidden_path(self) -> None:
        self.configure("required-files: [{path: private/plan.md}]")
        self.assertIn("private/plan.md", str(self.client.workspace("sales").green()))
        with self.client.mount() as ws:
            self.assertNotIn("private", str([ws.green(), ws.check(), ws.log()]))
            self.assertRaises(NotAllowedError, ws.snapshot, pin=True)
        owners = {"apply", "destroy", "fork", "merge", "recover", "redo", "sync"}
        self.assertEqual(set(dir(ws.workspace)) - set(dir(ws)), owners)

    def test_a_patch_of_many_blocks_comes_whole(self) -> None:
        lines = [f"{number}\n" for number in range(100_000)]
        with self.client.mount() as ws:
            ws.resolve("long").write_text("".join(lines))
            self.assertTrue(str(ws.diff()).endswith("".join(f"+{line}" for line in lines)))

    def test_a_conflict_raises_until_a_side_is_preferred(self) -> None:
        sales = self.client.workspace("sales")
        fork = sales.fork("trial")
        with self.client.mount(fork.name) as ws:
            ws.resolve("README.md").write_text("agent\n")
        self.assertEqual(sales.merge(fork).changes, [Change("README.md", "modified")])
        (self.root / "README.md").write_text("user\n")
        with self.assertRaises(ConflictError) as raised:
            sales.apply()
        self.assertEqual(raised.exception.details["conflicts"][0]["path"], "README.md")
        sales.apply(prefer="theirs")
        self.assertEqual((self.root / "README.md").read_text(), "agent\n")

    def test_a_later_task_resumes_from_a_checkpoint(self) -> None:
        with self.assertRaises(ZeroDivisionError), self.client.mount(task="long") as ws:
            checkpoint = ws.snapshot(state=b"\xff\0")
            with ws.step("half"):
                ws.resolve("half.md").touch()
                raise ZeroDivisionError
        with self.client.mount(task="long") as ws:
            resumed = ws.resume()
            self.assertEqual((resumed.checkpoint, resumed.state), (checkpoint, b"\xff\0"))
            self.assertIn("half", [it["tool"] for it in resumed.cut_short])
            self.assertFalse(ws.resolve("half.md").exists())
