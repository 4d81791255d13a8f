"""A store and a project for each test, which fails if it leaves a mount behind."""

import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any
from unittest import mock

from wardfs import Client, Event

CHECKOUT = Path(__file__).parents[2]
WARDFS = str(Path(sys.executable).with_name("wardfs"))
PATIENCE = 60

FILES = {
    "README.md": "Sales\n",
    ".env": "KEY=hunter2\n",
    "drafts/old.md": "old\n",
    "shared/prices.csv": "a,1\n",
    "shared/terms/en.md": "terms\n",
    "private/plan.md": "plan\n",
    "index/1": "1\n",
}
CONFIG = """\
workspace:
  name: sales
  view: {read_only: [./shared], hidden: [./private]}
  required-indexes: [{path: index}]
"""


class Bed(unittest.TestCase):
    def setUp(self) -> None:
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.root = self.dir / "sales"
        for name, text in FILES.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        self.configure()
        # Longer than a socket's address may be.
        self.home = self.dir / ("store" * 24)
        kept = {key: value for key, value in os.environ.items() if not key.startswith("WARDFS_")}
        own = {"WARDFS_HOME": str(self.home), "XDG_CONFIG_HOME": str(self.dir)}
        self.enterContext(mock.patch.dict(os.environ, kept | own, clear=True))
        self.enterContext(chdir(self.root))
        self.enterContext(mock.patch.object(logging, "lastResort", logging.NullHandler()))
        self.addCleanup(self.stop_daemon)
        self.client = self.enterContext(Client())

    def stop_daemon(self) -> None:
        left = self.mounts()
        for path in left:
            subprocess.run([WARDFS, "unmount", "--lazy", path], check=False, timeout=PATIENCE)
        self.wardfs("stop")
        self.assertEqual(left, [])

    def configure(self, more: str = "") -> None:
        (self.root / "wardfs.yaml").write_text(f"{CONFIG}  {more}\n")

    def mounts(self) -> list[str]:
        table = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
        return [path for line in table if (path := line.split()[4]).startswith(f"{self.dir}/")]

    def command(self, *words: str | Path, status: int = 0) -> str:
        done = subprocess.run(words, capture_output=True, text=True, check=False, timeout=PATIENCE)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout

    def wardfs(self, *words: str | Path) -> str:
        return self.command(WARDFS, *words)

    def json(self, *words: str | Path, status: int = 0) -> dict[str, Any]:
        return dict(json.loads(self.command(WARDFS, "--json", *words, status=status)))

    def events(self, type: str) -> list[Event]:
        return self.client.workspace("sales").log(type=type)

    def start(self, *words: str | Path) -> subprocess.Popen[str]:
        """Returns once the program has printed a line."""
        child = subprocess.Popen(words, stdout=subprocess.PIPE, text=True, process_group=0)
        self.enterContext(child)
        self.addCleanup(kill_group, child.pid)
        assert child.stdout
        self.assertTrue(child.stdout.readline())
        return child

    def wait_until(self, holds: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not holds():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
