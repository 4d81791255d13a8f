"""Run as `scenarios.py NAME`, in the workspace that `mod.rs` has made."""

import asyncio
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import tour
from mcp import MCPError
from session import VERSIONS, Session, connect, wardfs

AS_INTERN = ("-w", "demo", "--agent", "intern")


async def whole_tour(*flags: str, version: str, cwd: Path) -> None:
    async with connect(*flags, version=version, cwd=cwd) as session:
        await tour.list_tools(session)
        await tour.use_every_tool(session, Path.cwd())
        await tour.miss_the_hidden(session)


async def in_a_run() -> None:
    for version in VERSIONS:
        await whole_tour(version=version, cwd=Path("src"))
    for flags in (("--agent", "boss"), ("-w", "other")):
        async with connect(*flags) as session:
            assert await session.refusal("diff") == "not_allowed"


async def in_a_mount() -> None:
    await whole_tour(version="2025-11-25", cwd=Path("src"))
    await whole_tour(*AS_INTERN, version="2026-07-28", cwd=Path("/"))
    async with connect("-w", "demo", "--agent", "boss", cwd=Path("/")) as session:
        session.hidden = (".env",)
        await session.call("diff")
        assert "+++ b/private/merger\n" in session.text


async def pages(session: Session, **arguments: object) -> list[dict[str, Any]]:
    page = await session.call("diff", **arguments)
    files = list(page["files"])
    while cursor := page["next_cursor"]:
        assert cursor in session.text
        page = await session.call("diff", **arguments, cursor=cursor)
        files += page["files"]
    return files


async def paging() -> None:
    names = [f"many/{'long-' * 20}{number:03}" for number in range(300)]
    Path("many").mkdir()
    for name in names:
        Path(name).write_text(f"{name}\n")
    Path("src/a").write_text("".join(f'"行"\t{number}\n' for number in range(6000)))
    Path("src/one-line").write_text("é" * 30_000)
    Path("image").write_bytes(bytes(range(256)) * 400)
    async with connect() as session:
        patch = "".join(file["patch"] for file in await pages(session, paths=["many", "src"]))
        assert patch == wardfs("diff", "--", "many", "src")
        assert [file["path"] for file in await pages(session, paths=["many"], stat=True)] == names
        (image,) = await pages(session, paths=["image"])
        assert image["patch"].endswith("Binary files differ\n")

        created: list[str] = []
        until = None
        while until or not created:
            log = await session.call("log", types=["create"], paths=["many"], last=999, until=until)
            created, until = [it["path"] for it in log["events"]] + created, log["earlier"]
        assert created == names

        planned = await session.call("rollback", to="base", paths=["many"], dry_run=True)
        assert len(planned["changes"]) + planned["left_out"]["/changes"] == len(names) + 1
        assert "bytes left out" in session.text and "Would roll back 301 paths" in session.text


def survives_bad_lines() -> None:
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    requests = [("initialize", hello), ("tools/call", {"name": "status"})]
    first, last = (
        json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode()
        for number, (method, params) in enumerate(requests)
    )
    lines = b"\r\n".join([b"no JSON", first, b"\xff{", b'{"id": []}', b"[" * 100_000, last, b""])
    said = subprocess.check_output(["wardfs", "mcp", *AS_INTERN], input=lines)
    assert json.loads(said.splitlines()[-1])["result"]["structuredContent"]["name"] == "demo"


async def enduring() -> None:
    survives_bad_lines()
    async with connect(*AS_INTERN) as session:
        mistakes: list[tuple[str, dict[str, object], str]] = [
            ("rollback", {}, "bad_usage"),
            ("rollback", {"to": "base", "dryrun": True}, "bad_usage"),
            ("rollback", {"to": "x" * 100_000}, "unknown_ref"),
            ("snapshot", {"pin": True}, "bad_usage"),
            ("snapshot", {"label": "two words"}, "bad_label"),
            ("undo", {"step": -1}, "bad_usage"),
            ("undo", {}, "nothing_to_undo"),
            ("diff", {"cursor": "next"}, "bad_usage"),
            ("diff", {"paths": ["a\0b"]}, "unknown_path"),
            ("log", {"since": "@999999"}, "unknown_ref"),
        ]
        for tool, arguments, reason in mistakes:
            assert await session.refusal(tool, **arguments) == reason, session.text
        assert (await session.call("diff", cursor=f"{2**64 - 1}:9"))["files"] == []
        try:
            await session.call("apply")
            raise AssertionError("there is no such tool")
        except MCPError as error:
            assert "snapshot" in str(error)

        kept = await session.call("snapshot")
        wardfs("stop")
        assert (await session.call("status"))["last_snapshot"]["id"] == kept["id"]
        daemon = os.pidfd_open(json.loads(wardfs("status", "--json"))["daemon_pid"])
        signal.pidfd_send_signal(daemon, signal.SIGKILL)
        select.select([daemon], [], [])
        assert (await session.call("status"))["last_snapshot"]["id"] == kept["id"]
        await tour.miss_the_hidden(session)


async def elsewhere() -> None:
    frozen, no_store = Path(os.environ["MNT"]), {"WARDFS_HOME": str(Path.home() / "none")}
    wardfs("mount", frozen, "--agent", "intern", "--at", "first")
    for connection, reason in [
        (connect(cwd=Path("/")), "unknown_workspace"),
        (connect(cwd=Path.cwd()), "unknown_workspace"),
        (connect("-w", "dmeo"), "unknown_workspace"),
        (connect(env=no_store), "unknown_workspace"),
        (connect("-w", "demo", "--agent", "nobody"), "unknown_agent"),
        (connect("-w", "demo"), "unknown_agent"),
        (connect(env={"WARDFS_SOCKET": str(Path.home() / "gone")}), "daemon_unavailable"),
        (connect(cwd=frozen), "not_allowed"),
    ]:
        async with connection as session:
            await tour.list_tools(session)
            assert await session.refusal("snapshot") == reason, session.text
            assert reason != "unknown_workspace" or "demo" not in session.text


if __name__ == "__main__":
    scenarios = (in_a_run, in_a_mount, paging, enduring, elsewhere)
    asyncio.run({scenario.__name__: scenario for scenario in scenarios}[sys.argv[1]]())
