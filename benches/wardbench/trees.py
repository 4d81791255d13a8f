"""The inputs: real trees, made-up trees and incompressible data. Trees are prepared once."""

import json
import random
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import tools
from .process import expect, run, say

MIB = 2**20
GIB = 2**30
PROJECTS = tools.REPOSITORY / "benches/projects"
KERNEL_PARTS = ("fs", "include", "kernel", "mm", "net", "scripts", "tools")
SEARCHED_WORD = "overflow"


@dataclass(frozen=True)
class Tree:
    """A plain directory, with what each command must find in a true copy of it."""

    path: Path
    origin: str
    sizes: dict[str, int]
    matches: list[str]

    @property
    def summary(self) -> str:
        return f"{len(self.sizes):,} files, {sum(self.sizes.values()) / 1e6:.0f} MB: {self.origin}"

    def sample(self, count: int, suffix: str = "") -> list[str]:
        """Files spread evenly over the tree."""
        names = sorted(name for name in self.sizes if name.endswith(suffix))
        return names[:: max(1, len(names) // count)][:count]

    def spot_check(self, copy: Path) -> None:
        """Compares only a few files, to leave the caches as they are for the next phase."""
        for name in self.sample(20):
            expect(name, (copy / name).read_bytes(), (self.path / name).read_bytes())

    def archive(self) -> Path:
        """The tree as a tar file, in the page cache."""

        def pack(to: Path) -> None:
            # Not every peer has hard links.
            run("tar", "-cf", to, "--hard-dereference", "--sort=name", "-C", self.path, ".")

        archive = _once(self.path.with_name("tree.tar"), pack)
        run("cksum", archive)
        return archive

    def repository(self) -> Path:
        """A copy with everything committed to git."""

        def copy_and_commit(to: Path) -> None:
            run("cp", "-a", self.path, to)
            commit_all(to)

        return _once(self.path.with_name("repository"), copy_and_commit)


def commit_all(directory: Path) -> None:
    run("git", "init", "-q", cwd=directory)
    run("git", "add", "-Af", cwd=directory)
    run("git", "commit", "-qm", "Import", cwd=directory)


def file_sizes(directory: Path) -> dict[str, int]:
    listing = run(
        "find", directory, "-name", ".git", "-prune", "-o", "-type", "f", "-printf", "%s %P\n"
    )
    return {name: int(size) for size, name in (line.split(" ", 1) for line in listing.splitlines())}


def search(directory: Path) -> list[str]:
    return sorted(run("grep", "-rc", SEARCHED_WORD, cwd=directory).splitlines())


@cache
def prepare(cache_dir: Path, name: str) -> Tree:
    """`name` is one of REAL, or the number of files of a made-up tree."""

    def make(home: Path) -> None:
        say(f"preparing the tree {name}")
        path = home / "tree"
        path.mkdir(parents=True)
        origin = REAL[name](path) if name in REAL else fill(path, int(name))
        matches = search(path) if name in REAL else []
        facts = {"origin": origin, "sizes": file_sizes(path), "matches": matches}
        (home / "facts.json").write_text(json.dumps(facts))

    home = _once(cache_dir / name, make)
    return Tree(home / "tree", **json.loads((home / "facts.json").read_text()))


def fill(directory: Path, count: int) -> str:
    """Writes small, distinct files, a hundred to a directory."""
    for index in range(count):
        path = directory / f"{index // 10_000}/{index // 100 % 100}/{index}.c"
        if index % 100 == 0:
            path.parent.mkdir(parents=True)
        path.write_text(f"int value_{index} = {index};\n" * 8)
    return "made up"


def noise(size: int, shift: int = 0) -> Iterator[memoryview]:
    """Incompressible blocks of 1 MiB. Each pass over the pool starts a byte later, and so does
    each `shift`, so that no aligned chunk repeats."""
    pool = _noise_pool(min(size, GIB))
    starts = (offset % GIB + offset // GIB + shift for offset in range(0, size, MIB))
    return (pool[start : start + MIB] for start in starts)


@cache
def _noise_pool(size: int) -> memoryview:
    generator = random.Random(0)
    return memoryview(b"".join(generator.randbytes(MIB) for _ in range(size // MIB + 2)))


def unpack(archive: Path, into: Path) -> None:
    run("tar", "-xf", archive, "--no-same-owner", "-C", into)


def _once(path: Path, make: Callable[[Path], None]) -> Path:
    if not path.exists():
        partial = path.with_name(f"{path.name}.partial")
        run("rm", "-rf", partial)
        make(partial)
        partial.rename(path)
    return path


def _kernel(path: Path) -> str:
    def archives() -> list[Path]:
        return sorted(Path("/usr/src").glob("linux-source-*.tar.*"))

    tools.require(["xz"])
    if not archives():
        tools.apt_install("linux-source")
    archive = archives()[0]
    top = archive.name.partition(".tar")[0]
    parts = (f"{top}/{part}" for part in KERNEL_PARTS)
    run("tar", "-xf", archive, "--strip-components=1", "-C", path, *parts)
    return f"{', '.join(KERNEL_PARTS)} of {top}"


def _node(path: Path) -> str:
    tools.require(["npm"])
    shutil.copytree(PROJECTS / "node", path, dirs_exist_ok=True)
    run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=path)
    packages = json.loads((path / "package.json").read_text())["dependencies"]
    return f"node_modules with {', '.join(packages)}"


def _rust(path: Path) -> str:
    shutil.copytree(PROJECTS / "rust", path, dirs_exist_ok=True)
    (path / ".cargo").mkdir()
    (path / ".cargo/config.toml").write_text(run("cargo", "vendor", "--locked", cwd=path))
    run("cargo", "build", "--frozen", cwd=path)
    return "a Rust project with vendored dependencies and its target/, held back from tuning"


REAL = {"kernel": _kernel, "node": _node, "rust": _rust}
