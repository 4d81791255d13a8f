"""One kept connection to a daemon's socket. `src/api/wire.rs` defines the frames."""

import json
import os
import socket
import struct
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ._errors import WardfsError, failure, received
from ._values import to_json

VERSION = "0.1.0"

_HEADER = struct.Struct("<cI")
_BLOCK = 1 << 16
_TRIES = 5


@dataclass
class Answer:
    reply: Any = None
    items: list[Any] = field(default_factory=list)
    blocks: list[bytes] = field(default_factory=list)


class _UnservedError(Exception):
    """The daemon closed the connection without acting on the request."""


class Connection:
    """Threads take turns, and a forked child connects anew."""

    def __init__(self, path: str) -> None:
        self.path = path
        # Starts a daemon in the place of one that has gone.
        self.revive: Callable[[], object] | None = None
        # Set once it holds a task, which no other connection could stand in for.
        self.is_irreplaceable = False
        self._socket: socket.socket | None = None
        self._is_in_step = False
        self._closed_because: str | None = None
        self._lock = threading.RLock()
        self._is_busy = False
        _ALL.add(self)

    def __del__(self) -> None:
        self._forget()

    def call(
        self, stage: str, name: str, /, *, within: int | None = None, **members: object
    ) -> Answer:
        """`within` is the number of the step that the caller is in."""
        request = {"version": VERSION, "request": {"call": name, **members}, "step": within}
        try:
            body = to_json(request).encode()
        except UnicodeEncodeError as error:
            text = ascii(error.object[error.start : error.end])
            raise failure("bad_usage", stage, f"an argument holds {text}; give UTF-8") from None
        return self._send(_HEADER.pack(b"Q", len(body)) + body, stage)

    def _send(self, frame: bytes, stage: str) -> Answer:
        with self._lock:
            self.check_is_open(stage)
            if self._is_busy:
                # A signal's handler or a finalizer, in the middle of this thread's own call.
                return Connection(self.path)._send(frame, stage)
            try:
                self._is_busy = True
                for _ in range(_TRIES):
                    with suppress(_UnservedError):
                        return self._exchange(frame, stage)
                raise ConnectionResetError("it reads no request")
            except OSError as error:
                # A signal's handler may raise one too, such as TimeoutError.
                if error.errno is None and not isinstance(error, ConnectionError):
                    raise
                message = f"cannot reach the daemon at {self.path}: {error.strerror or error}"
                hint = "check the path: an agent socket ends with its task or mount"
                hint = "try again" if self.revive or self.is_irreplaceable else hint
                raise failure("daemon_unavailable", stage, f"{message}; {hint}") from error
            finally:
                self._is_busy = False

    def check_is_open(self, stage: str) -> None:
        if self._closed_because:
            raise failure("bad_usage", stage, self._closed_because)

    def close(self, because: str) -> None:
        with self._lock:
            self._closed_because = because
            self._hang_up()

    def _exchange(self, frame: bytes, stage: str) -> Answer:
        peer = self._socket if self._socket and self._is_in_step else self._connect()
        # An interrupt leaves this false, so that the next call is not given this one's answer.
        self._is_in_step = False
        unread, answer = _deliver(peer, frame), Answer()
        while True:
            tag, length = _HEADER.unpack(_take(peer, unread, _HEADER.size))
            body = _take(peer, unread, length)
            if tag == b"I":
                answer.items.append(json.loads(body))
            elif tag == b"B":
                answer.blocks.append(body)
            else:
                break
        if tag == b"R":
            answer.reply, self._is_in_step = json.loads(body), True
            return answer
        raise self._refusal(json.loads(body)["error"], stage)

    def _refusal(self, error: dict[str, Any], stage: str) -> WardfsError | _UnservedError:
        self._is_in_step = "send_again" not in error["details"]
        return received(error, stage) if self._is_in_step else _UnservedError()

    def _connect(self) -> socket.socket:
        self._hang_up()
        if self.is_irreplaceable:
            raise ConnectionResetError("it has hung up, and what had been written is kept")
        if self.revive:
            self.revive()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(None)
        # An address holds only 107 bytes.
        place = os.open(self.path, os.O_PATH)
        try:
            self._socket.connect(f"/proc/self/fd/{place}")
        finally:
            os.close(place)
        return self._socket

    def _hang_up(self) -> None:
        """Waits for the daemon to finish, so that no later call overtakes an interrupted one."""
        self._is_in_step = False
        try:
            if self._socket:
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_WR)
                    while self._socket.recv(_BLOCK):
                        pass
        finally:
            self._forget()

    def _forget(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None


def _deliver(peer: socket.socket, frame: bytes) -> bytearray:
    """Returns the start of the answer. The kernel reports a request left unread as a reset."""
    was_sent = False
    # The daemon may have said why it stopped reading.
    with suppress(ConnectionError):
        peer.sendall(frame, socket.MSG_NOSIGNAL)
        was_sent = True
    with suppress(ConnectionResetError):
        if (start := peer.recv(_BLOCK)) or was_sent:
            return bytearray(start)
    raise _UnservedError


def _take(peer: socket.socket, unread: bytearray, length: int) -> bytes:
    while len(unread) < length:
        if not (more := peer.recv(_BLOCK)):
            raise ConnectionAbortedError("it ended before it had answered")
        unread += more
    taken = bytes(unread[:length])
    del unread[:length]
    return taken


_ALL: weakref.WeakSet[Connection] = weakref.WeakSet()


def _leave_to_parent() -> None:
    """A child's copy of a connection would steal answers, and keep a dead parent's task open."""
    for connection in _ALL:
        connection._lock, connection._is_busy = threading.RLock(), False
        connection._forget()


os.register_at_fork(after_in_child=_leave_to_parent)
