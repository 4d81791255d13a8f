"""What an agent does with each tool, and what it cannot learn or change with any."""

import json
from pathlib import Path

from session import Session, wardfs

# Whether each tool only reads, and whether it replaces files.
EFFECTS = {
    "status": (True, False),
    "snapshot": (False, False),
    "diff": (True, False),
    "undo": (False, True),
    "rollback": (False, True),
    "check": (True, False),
    "log": (True, False),
    "explain": (True, False),
}


async def list_tools(session: Session) -> None:
    tools = (await session.client.list_tools()).tools
    assert [tool.name for tool in tools] == list(EFFECTS)
    for tool in tools:
        assert tool.description and tool.output_schema and tool.annotations
        hints = tool.annotations.read_only_hint, tool.annotations.destructive_hint
        assert hints == EFFECTS[tool.name], tool.name
        for field in tool.input_schema["properties"].values():
            assert field["description"] and isinstance(field["type"], str), field
            assert "format" not in field
        assert "$ref" not in json.dumps([tool.input_schema, tool.output_schema])


async def use_every_tool(session: Session, top: Path) -> None:
    """Leaves the files as it found them."""
    source, other = top / "src/a", top / "b"
    wardfs("task", "start", "tour", "--agent", "intern")
    before = await session.call("snapshot", label="before")
    assert session.text == before["id"] == f"s{before['seq']}"
    status = await session.call("status", snapshots=2)
    assert status["name"] == "demo" and status["last_snapshot"]["id"] == before["id"]
    assert [it["label"] for it in status["newest_snapshots"]][1:] == ["before"]
    assert (await session.call("check"))["warnings"] == []

    source.write_text("uno\n")
    other.unlink()
    changes = await session.call("diff")
    assert [(it["path"], it["status"]) for it in changes["files"]] == [
        ("b", "deleted"),
        ("src/a", "modified"),
    ]
    assert session.text == "".join(it["patch"] for it in changes["files"])
    assert session.text.endswith("-one\n+uno\n") and changes["next_cursor"] is None
    (counted,) = (await session.call("diff", paths=[str(source)], stat=True))["files"]
    assert counted["lines"] == {"added": 1, "removed": 1} and "patch" not in counted
    assert [it["path"] for it in (await session.call("check"))["warnings"]] == ["b"]

    log = await session.call("log", types=["write", "unlink"], since=before["id"])
    told = [(it["type"], it["path"], it["agent"], it["task_id"]) for it in log["events"]]
    assert told == [("write", "src/a", "intern", "tour"), ("unlink", "b", "intern", "tour")]
    await session.call("log", types=["wrtie"])
    assert "did you mean 'write'" in session.text

    planned = await session.call("undo", dry_run=True)
    assert len(planned["changes"]) == 2 and not other.exists()
    undone = await session.call("undo")
    assert undone["step"] == log["events"][0]["step"]
    assert f"rollback {undone['undo']}" in session.text
    assert (source.read_text(), other.read_text()) == ("one\n", "two\n")

    restored = await session.call("rollback", to=undone["undo"], paths=["src"])
    assert restored["changes"] == [{"path": "src/a", "status": "modified"}]
    assert (source.read_text(), other.read_text()) == ("uno\n", "two\n")
    await session.call("rollback", to="before")
    assert source.read_text() == "one\n"

    rule = await session.call("explain", path="docs/rules")
    assert (rule["class"], rule["agent"], rule["exists"]) == ("read_only", "intern", True)
    wardfs("task", "end", "--agent", "intern")


async def miss_the_hidden(session: Session) -> None:
    """The session itself fails on any hidden name or content that it did not send."""
    for stat in (False, True):
        everything = await session.call("diff", **{"from": "first"}, ignored=True, stat=stat)
        assert (everything["files"], everything["total"], everything["ignored"]) == ([], 0, 0)
    log = await session.call("log", last=100)
    while log["earlier"]:
        log = await session.call("log", last=100, until=log["earlier"])
    assert (await session.call("log", paths=["private"], agent="boss"))["events"] == []

    # What exists and what does not get the same answers.
    for path in ("private/layoffs", "private/absent", ".env", "alias"):
        assert await session.refusal("diff", paths=[path]) == "unknown_path"
        assert await session.refusal("rollback", to="base", paths=[path]) == "not_allowed"
        rule = await session.call("explain", path=path)
        assert (rule["class"], rule["exists"], rule["via"]) == ("hidden", False, None)
    assert await session.refusal("rollback", to="first", dry_run=True) == "not_allowed"
    assert await session.refusal("undo", step=1, dry_run=True) == "not_allowed"
    assert await session.refusal("explain", path="../outside") == "unknown_path"
    refused = (await session.call("log", denied=True, last=1))["events"]
    assert [(it["type"], it["agent"]) for it in refused] == [("request", "intern")]
