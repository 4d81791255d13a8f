"""Ways to connect, and errors."""

import os
import pickle
import sys
from unittest import mock

from bed import CHECKOUT, WARDFS, Bed
from wardfs import Client, ConfigError, DaemonError, NotAllowedError, UsageError
from wardfs._errors import OWN_REASONS

INSIDE = """
import sys, wardfs
client = wardfs.Client()
ws = client.current()
assert (ws.name, ws.agent, str(ws.root)) == ("sales", "a", sys.argv[1]), ws.root
with client.mount("sales", task="inner") as ws, ws.step("write"):
    ws.resolve(ws.root / "made").touch()
assert [it.path for it in ws.diff("base", None, ws.root / "made").changes] == ["made"]
assert [it.path for it in ws.log(type="create")] == ["made"]
assert client.check().healthy
for refused in (ws.workspace.apply, lambda: ws.resolve(".env"), lambda: client.check("other")):
    try:
        refused()
    except (wardfs.NotAllowedError, wardfs.PathError):
        continue
    sys.exit("it was allowed")
"""
KILLED_INSIDE = """
import os, wardfs
with wardfs.Client().mount(task="killed"):
    os._exit(0)
"""


class Connecting(Bed):
    def test_an_exception_carries_the_object_that_the_command_prints(self) -> None:
        with self.assertRaises(UsageError) as raised:
            self.client.workspace("sales").restore("nothing")
        error = pickle.loads(pickle.dumps(raised.exception))
        self.assertEqual(error.error, self.json("rollback", "nothing", status=2)["error"])
        self.assertEqual((error.reason_code, str(error)), ("unknown_ref", error.error["message"]))

    def test_its_own_errors_are_classified_as_the_manual_says(self) -> None:
        rows = (CHECKOUT / "docs/errors.md").read_text().splitlines()
        for reason, classes in OWN_REASONS.items():
            row = next(row for row in rows if row.startswith(f"| `{reason}`"))
            self.assertIn(" | ".join(f"`{it}`" for it in classes), row)

    def test_an_unknown_name_makes_nothing_and_lists_the_candidates(self) -> None:
        os.chdir(self.dir)
        self.client.create("notes")
        with self.assertRaises(UsageError) as raised, self.client.mount("note"):
            self.fail()
        self.assertEqual(raised.exception.details["candidates"], ["notes"])
        self.assertRaises(UsageError, self.client.check)
        self.assertEqual(self.json("list")["name"], "notes")

    def test_a_configuration_is_made_on_first_use_and_never_passed_over(self) -> None:
        config = self.dir / "team.yaml"
        config.write_text("workspaces: [{name: team, root: sales, view: {hidden: [drafts]}}]")
        self.client.create("team", self.root)
        with Client(config="../team.yaml") as client:
            os.chdir("/")
            self.assertRaisesRegex(UsageError, "another configuration", client.check, "team")
            for _ in range(2):
                self.client.workspace("team").destroy()
                with client.mount("team") as ws:
                    self.assertFalse((ws.root / "drafts").exists())
            self.assertRaisesRegex(UsageError, "declares no workspace", client.check, "sales")
        with Client(config) as client:
            self.assertEqual(client.workspace().id, ws.id)
        config.write_text("workspace: {veiw: {}}")
        with Client(config) as client:
            self.assertRaisesRegex(ConfigError, "view", client.check, "team")

    def test_it_outlives_the_daemon(self) -> None:
        sales = self.client.workspace("sales")
        self.wardfs("stop")
        self.assertIn(sales.snapshot(), self.wardfs("snapshots"))
        self.wardfs("stop")
        with self.client.mount("sales", fresh=True) as ws:
            self.assertNotEqual(ws.id, sales.id)

    def test_the_owners_socket_names_its_store(self) -> None:
        self.client.workspace("sales").record("note")
        with mock.patch.dict(os.environ, WARDFS_HOME=str(self.dir / "other")):
            client = self.enterContext(Client(socket=self.home / "daemon.sock"))
            with client.mount("sales") as ws:
                self.assertEqual(len(ws.workspace.log(type="note")), 1)
            self.assertRaises(UsageError, client.current)
            self.assertRaises(DaemonError, Client, socket=self.dir / "missing")
        self.assertFalse((self.dir / "other").exists())

    def test_another_version_is_refused_at_once(self) -> None:
        with mock.patch("wardfs._wire.VERSION", "0.0.0"), self.assertRaises(DaemonError) as raised:
            Client()
        self.assertEqual(raised.exception.reason_code, "daemon_version")

    def test_inside_a_run(self) -> None:
        self.configure(f"sandbox: {{readable: [{sys.prefix}, {sys.base_prefix}]}}")
        script = (
            '"$0" -c "$1" "$3" && "$0" -c "$2" && until "$4" log --type task_end | grep -q away'
        )
        words = ("sh", "-c", f"{script}; do :; done", sys.executable, INSIDE, KILLED_INSIDE)
        self.wardfs("run", "--agent=a", "--task=run", "--", *words, self.root, WARDFS)
        ends = [(it.task_id, it.payload["failed"]) for it in self.events("task_end")]
        self.assertEqual(ends, [("inner", False), ("killed", True), ("run", False)])
        self.assertEqual([it.task_id for it in self.events("create")], ["inner"])

    def test_in_a_container_with_a_mount_and_its_socket(self) -> None:
        self.client.check("sales")
        point, work = self.dir / "point", self.dir / "work"
        point.mkdir()
        socket = self.json("mount", point, "--agent=a")["socket"]
        self.addCleanup(self.wardfs, "unmount", point)
        container = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", self.dir, "--bind", point, work]
        container += ["--bind", socket, self.dir / "socket", "--unshare-pid", "--proc", "/proc"]
        container += ["--setenv", "WARDFS_SOCKET", self.dir / "socket", "--chdir", "/"]
        self.command(*map(str, container), sys.executable, "-c", INSIDE, work)
        self.command(*map(str, container), sys.executable, "-c", KILLED_INSIDE)
        self.wait_until(lambda: len(self.events("task_end")) == 2)
        self.assertEqual([it.payload["failed"] for it in self.events("task_end")], [False, True])
        self.assertEqual([it.task_id for it in self.events("create")], ["inner"])
        with Client(socket=socket) as client:
            self.assertEqual(client.current().root, point)
            self.assertRaises(NotAllowedError, client.recover)
