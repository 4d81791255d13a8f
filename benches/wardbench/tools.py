"""Finds or installs the programs that a run needs, and describes the machine."""

import json
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from .process import Failure, Word, run, say

REPOSITORY = Path(__file__).resolve().parents[2]
CARGO_TOOLS = REPOSITORY / "target/bench-tools"
SANDFS_VERSION = "0.9.0"

# A program on PATH, or a file, and the Debian package that has it.
PACKAGES = {
    "fusermount3": "fuse3",
    "fuse-overlayfs": "fuse-overlayfs",
    "loggedfs": "loggedfs",
    "git": "git",
    "gcc": "build-essential",
    "bwrap": "bubblewrap",
    "make": "make",
    "curl": "curl",
    "npm": "npm",
    "perf": "linux-perf",
    "restic": "restic",
    "xz": "xz-utils",
    "pkg-config": "pkg-config",
    "/usr/include/libelf.h": "libelf-dev",
}
UNREPORTED = {"curl", "weed", "fusermount3", "pkg-config", "/usr/include/libelf.h"}


def isolate_environment() -> None:
    """Keeps the user's settings from changing what is measured."""
    for name in list(os.environ):
        if re.match(r"GIT_|WARDFS_|MAKEFLAGS$|RUSTC_WRAPPER$|CARGO_TARGET_DIR$", name):
            del os.environ[name]
    os.environ["PATH"] += f":{CARGO_TOOLS / 'bin'}"
    os.environ["LC_ALL"] = "C"
    os.environ["GIT_CONFIG_GLOBAL"] = str(Path(__file__).with_name("gitconfig"))
    os.environ["GIT_CONFIG_NOSYSTEM"] = "1"


def apt_install(*packages: str) -> None:
    if not shutil.which("apt-get"):
        raise Failure(f"install this system's equivalent of: {', '.join(packages)}")
    say(f"installing {', '.join(packages)}")
    apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
    _run_aloud(*apt, "update", "-qq")
    _run_aloud(*apt, "install", "-qqy", "--no-install-recommends", *packages)


def require(programs: Iterable[str]) -> None:
    missing = {name for name in programs if not (shutil.which(name) or _is_system_file(name))}
    if packages := sorted(PACKAGES[name] for name in missing & PACKAGES.keys()):
        apt_install(*packages)
    if "weed" in missing:
        script = 'source "$0" && install_seaweedfs'
        _run_aloud("bash", "-c", script, REPOSITORY / "scripts/install.bash")
    if "sandfs" in missing:
        _run_aloud("cargo", "install", f"sandfs-cli@{SANDFS_VERSION}", "--root", CARGO_TOOLS)


def build_wardfs() -> Path:
    manifest = REPOSITORY / "Cargo.toml"
    _run_aloud("cargo", "build", "--release", "--manifest-path", manifest)
    metadata = run(
        "cargo", "metadata", "--no-deps", "--format-version=1", "--manifest-path", manifest
    )
    return Path(json.loads(metadata)["target_directory"]) / "release/wardfs"


def describe_machine(directory: Path) -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": str(len(os.sched_getaffinity(0))),
        "memory": f"{memory / 2**30:.0f} GiB",
        "kernel": f"Linux {platform.release()}",
        "disk filesystem": run("findmnt", "-no", "FSTYPE", "-T", directory).split()[-1],
    }


def versions(wardfs: Path | None, programs: Iterable[str]) -> dict[str, str]:
    commands: dict[str, tuple[Word, ...]] = {name: (name, "--version") for name in programs}
    if wardfs:
        commands["wardfs"] = (wardfs, "--version")
    if "restic" in commands:
        commands["restic"] = ("restic", "version")
    if "loggedfs" in commands:  # It has no such flag.
        commands["loggedfs"] = ("dpkg-query", "-Wf", "${Version}", "loggedfs")
    return {name: _version(name, command) for name, command in commands.items()}


def _version(name: str, command: tuple[Word, ...]) -> str:
    try:
        lines = run(*command).splitlines()
    except (Failure, OSError):
        return "unknown"
    own_lines = [line for line in lines if line.startswith(name)] or lines
    number = re.search(r"\d+(\.\d+)+", " ".join(own_lines))
    return number[0] if number else "unknown"


def _is_system_file(name: str) -> bool:
    return name.startswith("/") and os.path.exists(name)


def _run_aloud(*words: Word) -> None:
    """For slow commands, and those that may ask for a password."""
    if subprocess.run(words, stdout=2, check=False).returncode != 0:
        raise Failure(f"`{' '.join(map(str, words))}` failed; its message is above")
