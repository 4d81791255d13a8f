"""The `wardfs` program that the wheel carries."""

import json
import logging
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from ._errors import failure, received

LOG = logging.getLogger("wardfs")


@cache
def bundled() -> str:
    """Its place as the installer noted it, since an environment need not be on `PATH`."""
    from importlib import metadata  # Slow to import.

    files = (file for it in metadata.distributions(name="wardfs") for file in it.files or ())
    for file in files:
        if file.parts[-2:] == ("bin", "wardfs") and os.path.isfile(str(file.locate())):
            return os.path.abspath(str(file.locate()))
    message = "the wardfs program is not where its wheel put it; reinstall it, or give `binary=`"
    raise failure("bad_usage", "connect", message)


@dataclass(frozen=True)
class Program:
    path: str
    # Over this process's variables. wardfs takes an empty one as unset.
    variables: Mapping[str, str] = field(default_factory=dict)

    def given(self, **variables: str) -> "Program":
        return replace(self, variables={**self.variables, **variables})

    def run(self, stage: str, *words: str, cwd: str | None = None) -> list[Any]:
        """Returns each line that it prints."""
        done = subprocess.run(
            [self.path, "--json", *words],
            cwd=cwd,
            env={**os.environ, **self.variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        said = done.stderr.decode(errors="replace").splitlines()
        for line in said:
            if line.startswith("warning: "):
                LOG.warning("%s", line.removeprefix("warning: "))
        if not 0 <= done.returncode <= 3:
            message = f"{self.path} ended with status {done.returncode}: {' '.join(said)}"
            raise failure("daemon_unavailable", stage, message)
        lines = [json.loads(line) for line in done.stdout.splitlines()]
        if done.returncode and lines and "error" in lines[-1]:
            raise received(lines[-1]["error"], stage)
        return lines

    def ask(self, stage: str, *words: str) -> Any:  # noqa: ANN401
        return self.run(stage, "sdk", *words)[0]["answer"]
