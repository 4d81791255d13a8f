"""Real builds, and git with warm caches."""

from ..contenders import FILESYSTEMS, LOGGEDFS, PLAIN
from ..process import expect, run
from ..trial import Case, Suite, Trial
from .files import git_status

# Under tools/lib, each with a symbol that it must define.
LIBRARIES = {
    "api": "sysfs__mountpoint",
    "bpf": "bpf_object__open",
    "perf": "perf_evlist__new",
    "subcmd": "parse_options",
}


def cargo(trial: Trial) -> None:
    top = trial.fs.dir
    trial.fs.start(trial.tree("rust").path)
    run("cargo", "metadata", "--frozen", "--format-version=1", cwd=top)  # Loads the toolchain.
    with trial.phase("cargo-build"):
        run("cargo", "build", "--frozen", "-j2", "--target-dir", "fresh", cwd=top)
    expect("its answer", run(top / "fresh/debug/word-count", "a b a"), '{"a":2,"b":1}\n')


def kernel(trial: Trial) -> None:
    top = trial.fs.dir
    trial.fs.start(trial.tree("kernel").repository())
    if trial.wants("git-status"):
        run("git", "status", cwd=top)  # Refreshes the index, as the inode numbers are new.
        for _ in range(5):
            git_status(trial, top)
    if trial.wants("make"):
        libraries = top / "tools/lib"
        with trial.phase("make"):
            for name in LIBRARIES:
                run("make", "-j2", "-C", libraries / name, f"lib{name}.a")
        for name, symbol in LIBRARIES.items():
            symbols = run("nm", libraries / name / f"lib{name}.a")
            expect(f"lib{name}.a has {symbol}", f" T {symbol}\n" in symbols, True)


WHO = (*FILESYSTEMS, PLAIN)
SUITE = Suite(
    "builds",
    "In a mount that starts from the tree: a clean `cargo build -j2`, `make -j2` of four C "
    "libraries of the kernel's tools, and warm `git status`. loggedfs runs one round.",
    rounds=3,
    cases=(
        Case("rust", cargo, ("cargo-build",), WHO, ((LOGGEDFS, 1),), ("cargo", "gcc")),
        Case(
            "kernel",
            kernel,
            ("git-status", "make"),
            WHO,
            ((LOGGEDFS, 1),),
            ("gcc", "make", "pkg-config", "/usr/include/libelf.h"),
        ),
    ),
)
