"""Python's values as the daemon takes them."""

import dataclasses
import json
import math
import os
import re
from collections.abc import Callable, Mapping
from datetime import date, time
from urllib.parse import unquote_to_bytes

AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_ESCAPED = re.compile("[%\udc80-\udcff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_MAX_DEPTH = 48

to_json = json.JSONEncoder(ensure_ascii=False).encode


def encode_path(path: AnyPath) -> str:
    text = os.fsencode(path).decode(errors="surrogateescape")
    return _ESCAPED.sub(lambda found: f"%{ord(found[0]) & 0xFF:02X}", text)


def decode_path(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))


def environment() -> dict[str, str]:
    """This process's, less any that is not UTF-8."""
    return {key: value for key, value in os.environ.items() if not _SURROGATE.search(key + value)}


def as_text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def shown(show: Callable[[object], str], value: object) -> str:
    """A broken `__repr__` or `__str__` must not keep a step or a task from ending."""
    try:
        return as_text(show(value))
    except Exception:  # noqa: BLE001
        return object.__repr__(value)


def as_json(value: object, around: tuple[int, ...] = ()) -> object:
    """What JSON cannot hold becomes text, so that no tool's argument keeps it off the record."""
    if isinstance(value, str):
        return as_text(value)
    if value is None or isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, int):
        return value if value.bit_length() <= 1000 else hex(value)
    if isinstance(value, os.PathLike):
        return as_text(os.fsdecode(value))
    if isinstance(value, date | time):
        return value.isoformat()
    if id(value) in around or len(around) == _MAX_DEPTH:
        return "..."
    around = (*around, id(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        # A field is kept out of the repr when it is a secret.
        names = (it.name for it in dataclasses.fields(value) if it.repr)
        value = {name: getattr(value, name, None) for name in names}
    if isinstance(value, Mapping):
        return {shown(str, key): as_json(member, around) for key, member in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [as_json(item, around) for item in value]
    return shown(repr, value)
