"""A session with `wardfs mcp`, in the protocol's version that needs no handshake."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .contenders import Wardfs
from .process import Failure

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
Call = Callable[[str, dict[str, object]], dict[str, Any]]


@contextmanager
def session(fs: Wardfs) -> Iterator[Call]:
    """Yields a function that calls a tool and returns its structured content."""
    pipe = subprocess.PIPE
    with subprocess.Popen([fs.binary, "mcp"], env=fs.env, stdin=pipe, stdout=pipe) as server:

        def call(tool: str, arguments: dict[str, object]) -> dict[str, Any]:
            assert server.stdin and server.stdout
            params = {"name": tool, "arguments": arguments, "_meta": META}
            request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            server.stdin.write(f"{json.dumps(request)}\n".encode())
            server.stdin.flush()
            answer = json.loads(server.stdout.readline())
            if "structuredContent" not in answer.get("result", {}):
                raise Failure(f"the tool {tool} failed: {answer!s:.400}")
            return dict(answer["result"]["structuredContent"])

        yield call
