"""The official MCP client, with the checks that hold for every answer of `wardfs mcp`."""

import json
import os
import shutil
import subprocess
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import TextContent

# Each protocol version, and the client's mode for it. Only the first has `initialize`.
VERSIONS = {"2025-11-25": "legacy", "2026-07-28": "2026-07-28"}
MOST_BYTES = 30_000
HIDDEN = ("hunter2", "layoffs", "merger")


def wardfs(*words: str | Path) -> str:
    return subprocess.check_output(["wardfs", *words], text=True)


@dataclass
class Session:
    client: Client
    # Of the last answer.
    text: str = ""
    hidden: tuple[str, ...] = HIDDEN

    async def call(self, tool: str, /, **arguments: object) -> dict[str, Any]:
        """The client itself holds the result to the tool's output schema."""
        is_error, structured = await self._send(tool, arguments)
        assert not is_error and isinstance(structured, dict), self.text
        return structured

    async def refusal(self, tool: str, /, **arguments: object) -> str:
        is_error, _ = await self._send(tool, arguments)
        assert is_error, self.text
        error = json.loads(self.text)["error"]
        assert error["stage"] == tool and error["message"] and error["recoverability"], error
        return str(error["reason_code"])

    async def _send(self, tool: str, arguments: dict[str, object]) -> tuple[bool, object]:
        result = await self.client.call_tool(tool, arguments)
        (block,) = result.content
        assert isinstance(block, TextContent)
        self.text = block.text
        compact = json.dumps(result.structured_content, separators=(",", ":"), ensure_ascii=False)
        for form in (block.text, compact):
            assert len(form.encode()) <= MOST_BYTES, (tool, len(form))
            leaked = [word for word in self.hidden if word in form and word not in str(arguments)]
            assert not leaked, (tool, arguments, form)
        return bool(result.is_error), result.structured_content


@asynccontextmanager
async def connect(
    *flags: str,
    version: str = "2026-07-28",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> AsyncIterator[Session]:
    """As harnesses do, it passes on few variables: not even `WARDFS_SOCKET`."""
    store = {name: value for name, value in os.environ.items() if name == "WARDFS_HOME"}
    server = StdioServerParameters(
        command=shutil.which("wardfs") or "wardfs",
        args=["mcp", *flags],
        cwd=cwd,
        env={**store, **(env or {})},
    )
    async with Client(server, mode=VERSIONS[version], read_timeout_seconds=60) as client:
        assert client.protocol_version == version
        yield Session(client)
