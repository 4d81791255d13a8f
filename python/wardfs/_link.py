"""The rights of one socket: the owner's, or an agent's."""

from functools import partial
from pathlib import Path
from typing import Any

from ._program import Program
from ._values import decode_path
from ._wire import Connection


class Link:
    """A connection, and the program aimed at the same socket."""

    def __init__(self, socket: str, program: Program) -> None:
        self.connection = Connection(socket)
        self.call = self.connection.call
        self.greeting: dict[str, Any] = self.call("connect", "hello").reply
        self.is_agents = self.greeting["holder"] == "agent"
        if self.is_agents:
            self.program = program.given(WARDFS_SOCKET=socket)
        else:
            store = decode_path(self.greeting["store"])
            self.program = program.given(WARDFS_SOCKET="", WARDFS_HOME=store)
            self.connection.revive = partial(self.program.ask, "connect", "socket")

    def top(self) -> Path:
        """Where this process has the agent's mount."""
        return Path(decode_path(self.program.ask("mount", "top")))
