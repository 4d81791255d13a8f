"""The targets, judged against the medians."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from .contenders import CONTRACT, EXT4, GIT, LOGGEDFS, OVERLAY, PLAIN, RESTIC, SANDFS, WARDFS
from .results import Results
from .suites import (
    audit,
    commands,
    console,
    contracts,
    files,
    fleet,
    footprint,
    growth,
    hooks,
    sdk,
    ship,
    workflow,
)
from .trees import GIB, MIB, REAL

# How much longer "the same" may take, and how much more ten times the load may cost.
SAME = 1.25
TENFOLD = 12.5


@dataclass(frozen=True)
class Verdict:
    subject: str
    value: float | None
    limit: float
    unit: str
    at_least: bool = False

    @property
    def met(self) -> bool | None:
        if self.value is None:
            return None
        return self.value >= self.limit if self.at_least else self.value <= self.limit


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above is not None and below else None


@dataclass(frozen=True)
class Figure:
    """wardfs's median in one phase of a case, or its total over several."""

    results: Results
    case: str
    name: str
    phases: tuple[str, ...] = ()
    ours: str = WARDFS

    def of(self, contender: str) -> float | None:
        return self.results.median(self.case, contender, *(self.phases or (self.name,)))

    def at_most(self, limit: float, unit: str) -> Verdict:
        return self._verdict("", self.of(self.ours), limit, unit)

    def at_least(self, limit: float, unit: str) -> Verdict:
        return self._verdict("", self.of(self.ours), limit, unit, at_least=True)

    def time_within(self, limit: float, *peers: str) -> Verdict:
        peer, time = self._best(peers)
        return self._verdict(f": time over {peer}", ratio(self.of(self.ours), time), limit, "x")

    def faster_by(self, limit: float, *peers: str) -> Verdict:
        peer, time = self._best(peers)
        speed = ratio(time, self.of(self.ours))
        return self._verdict(f": speed over {peer}", speed, limit, "x", at_least=True)

    def relative_to(self, other: "Figure", limit: float) -> Verdict:
        label = other.name if other.case == self.case else other.case
        return self._verdict(
            f": over {label}", ratio(self.of(self.ours), other.of(self.ours)), limit, "x"
        )

    def _best(self, peers: Sequence[str]) -> tuple[str, float | None]:
        times = {peer: time for peer in peers if (time := self.of(peer)) is not None}
        best = min(times, key=times.__getitem__, default=peers[0])
        # loggedfs sits most trees out, so its absence is no news.
        missing = [peer for peer in peers if peer not in times and peer != LOGGEDFS]
        return best + (f" (without {', '.join(missing)})" if missing else ""), times.get(best)

    def _verdict(
        self, how: str, value: float | None, limit: float, unit: str, at_least: bool = False
    ) -> Verdict:
        who = "" if self.ours == WARDFS else f" ({self.ours})"
        return Verdict(f"{self.case} {self.name}{who}{how}", value, limit, unit, at_least)


def judge(results: Results) -> list[Verdict]:
    groups: tuple[Callable[[Results], Iterator[Verdict]], ...] = (
        *(partial(group, ours=ours) for ours in (WARDFS, PLAIN) for group in (_files, _builds)),
        _large_files,
        _snapshots,
        _workflow,
        _hooks,
        _sdk,
        _commands,
        _teams,
        _fleet,
        _remote,
        _ship,
        _footprint,
        _audit,
        _contracts,
        _growth,
    )
    return [verdict for group in groups for verdict in group(results)]


def _files(results: Results, ours: str) -> Iterator[Verdict]:
    figure = partial(Figure, results, ours=ours)
    for tree in REAL:
        case = f"files/{tree}"
        total = figure(case, "total", tuple(files.PHASES))
        yield total.time_within(2, EXT4)
        yield total.faster_by(2, OVERLAY)
        if tree == "kernel" or total.of(LOGGEDFS):
            yield total.faster_by(6, LOGGEDFS)
        # sandfs is so slow at SQLite that this phase would decide the ratio.
        rest = tuple(phase for phase in files.PHASES if phase != "sqlite")
        yield figure(case, "total without sqlite", rest).faster_by(1.2, SANDFS)
        for phase in files.PHASES:
            # sandfs wins a warm search by never seeing the opens.
            peers = (OVERLAY, LOGGEDFS) if phase == "grep-warm" else (SANDFS, OVERLAY, LOGGEDFS)
            yield figure(case, phase).time_within(1.25, *peers)


def _builds(results: Results, ours: str) -> Iterator[Verdict]:
    for tree, phase in (("rust", "cargo-build"), ("kernel", "make"), ("kernel", "git-status")):
        yield Figure(results, f"builds/{tree}", phase, ours=ours).time_within(1.1, EXT4)


def _large_files(results: Results) -> Iterator[Verdict]:
    yield Figure(results, "large/stream", "read-warm").time_within(1.1, EXT4)
    for phase in ("write", "write-fsync"):
        # 500 MB/s, or half of ext4's rate on a machine where that is below 1,000.
        write = Figure(results, "large/stream", phase)
        size = GIB * results.scale
        floor = min(1e9, ratio(size, write.of(EXT4)) or 1e9) / 2
        yield Verdict(f"large/stream {phase}", ratio(size, write.of(WARDFS)), floor, "B/s", True)
    yield from _one_byte_edit(results, "large/edit")


def _one_byte_edit(results: Results, case: str) -> Iterator[Verdict]:
    yield Figure(results, case, "edit-and-snapshot").at_most(0.020, "s")
    yield Figure(results, case, "edit-stored").at_most(MIB, "B")


def _snapshots(results: Results) -> Iterator[Verdict]:
    snapshot = Figure(results, "snapshots/kernel", "snapshot")
    rollback = Figure(results, "snapshots/kernel", "rollback")
    yield snapshot.faster_by(2, SANDFS)
    yield snapshot.faster_by(30, GIT)
    yield rollback.faster_by(10, SANDFS, GIT)
    for case in ("snapshots/1k-files", "snapshots/100k-files", "snapshots/changed"):
        yield Figure(results, case, "snapshot").at_most(0.004, "s")
        for usual in (snapshot, rollback):
            yield Figure(results, case, usual.name).relative_to(usual, SAME)
    yield Figure(results, "session/kernel", "session").faster_by(2, SANDFS, GIT)


def _workflow(results: Results) -> Iterator[Verdict]:
    small, large = (f"workflow/{size}" for size in workflow.SIZES)
    for case in (small, large):
        run, status, fork, worktree = (
            results.median(case, WARDFS, phase)
            for phase in ("run", "git-status", "fork", "git-worktree")
        )
        beyond = None if run is None or status is None else max(0, run - status)
        yield Verdict(f"{case} run: time beyond git status", beyond, 0.030, "s")
        yield Figure(results, case, "fork").at_most(0.010, "s")
        speed = ratio(worktree, fork)
        yield Verdict(f"{case} fork: speed over git worktree add", speed, 100, "x", at_least=True)
        yield Figure(results, case, "fork-stored").at_most(0, "B")
    for phase in ("diff", "undo", "apply"):
        yield Figure(results, large, phase).relative_to(Figure(results, small, phase), SAME)


def _hooks(results: Results) -> Iterator[Verdict]:
    for phase in hooks.PHASES:
        yield Figure(results, "hooks/claude", phase).at_most(0.005, "s")


def _sdk(results: Results) -> Iterator[Verdict]:
    for size in sdk.SIZES:
        for phase in sdk.QUICK:
            yield Figure(results, f"sdk/{size}", phase).at_most(0.001, "s")
        yield Figure(results, f"sdk/{size}", "check").at_most(0.005, "s")
    yield Figure(results, "sdk/1k-files", "enter-and-leave").at_most(0.030, "s")


def _commands(results: Results) -> Iterator[Verdict]:
    for phase in commands.STEADY:
        small = Figure(results, "commands/small", phase)
        yield Figure(results, "commands/large", phase).relative_to(small, 3)


def _teams(results: Results) -> Iterator[Verdict]:
    yield Figure(results, "teams/coherence", "slowest").at_most(0.1, "s")


def _fleet(results: Results) -> Iterator[Verdict]:
    yield Figure(results, "fleet/turnover", "cycle").at_most(0.025, "s")
    yield Figure(results, "fleet/mounted", "rss").at_most(300e6, "B")
    for command in fleet.COMMANDS:
        few = Figure(results, "fleet/stored", f"{command}-few")
        yield Figure(results, "fleet/stored", f"{command}-many").relative_to(few, SAME)
    for phase in fleet.NEIGHBOURS[1:]:
        yield Figure(results, "fleet/neighbours", phase).at_most(0.010, "s")


def _remote(results: Results) -> Iterator[Verdict]:
    for case in ("remote/kernel", "remote/100k-files"):
        yield Figure(results, case, "first-push").faster_by(1, RESTIC)
        yield Figure(results, case, "ten-edits").faster_by(5, RESTIC)
        yield Figure(results, case, "edits-sent").at_most(MIB, "B")


def _footprint(results: Results) -> Iterator[Verdict]:
    for tree in REAL:
        yield Figure(results, f"footprint/{tree}", "create").faster_by(2, EXT4)
        yield Figure(results, f"footprint/{tree}", "second-workspace").at_most(5, "%")
    daemon, flood = "footprint/daemon", "footprint/flood"
    yield Figure(results, daemon, "cold-mount").at_most(0.050, "s")
    yield Figure(results, daemon, "idle-rss").at_most(25e6, "B")
    yield Figure(results, daemon, "idle-cpu").at_most(0, "%")
    yield Figure(results, daemon, "per-file-anon").at_most(400, "B")
    short = Figure(results, flood, "flood-short-anon")
    yield Figure(results, flood, "flood-long-anon").relative_to(short, SAME)
    yield from _record(results, "footprint/record")


def _record(results: Results, case: str) -> Iterator[Verdict]:
    yield Figure(results, case, "record-per-event").at_most(120, "B")
    yield Figure(results, case, "verify-rate").at_least(500_000, "/s")
    for phase in footprint.LOG_FILTERS:
        yield Figure(results, case, phase).at_most(0.100, "s")


def _ship(results: Results) -> Iterator[Verdict]:
    for destination in ship.DESTINATIONS:
        yield Figure(results, "ship/rate", destination).at_least(50_000, "/s")
    yield Figure(results, "ship/follow", "idle-cpu").at_most(0.2, "%")
    yield Figure(results, "ship/follow", "one-busy-cpu").at_most(3, "%")


def _audit(results: Results) -> Iterator[Verdict]:
    yield Figure(results, "audit/pipe", "rate").at_least(50_000, "/s")
    for phase in audit.QUESTIONS:
        yield Figure(results, "audit/questions", phase).at_most(0.2, "s")
    for page in console.PAGES:
        yield Figure(results, "console/record", page).at_most(0.2, "s")
    yield Figure(results, "console/workspaces", "workspaces").at_most(0.2, "s")
    yield Figure(results, "audit/questions", "record-per-event").at_most(120, "B")
    for phase in ("export-json-rss", "export-csv-rss"):
        yield Figure(results, "audit/questions", phase).at_most(32 * MIB, "B")


def _contracts(results: Results) -> Iterator[Verdict]:
    for case in (f"contracts/{size}" for size in contracts.SIZES):
        for phase in ("step-untouched", "step-touched"):
            yield Figure(results, case, phase).at_most(0.005, "s")
        yield Figure(results, case, "check").relative_to(Figure(results, case, "find"), 0.1)
    total = Figure(results, "contracts/overhead", "total", tuple(files.PHASES))
    cost = ratio(total.of(CONTRACT), total.of(WARDFS))
    yield Verdict("contracts/overhead total: time over wardfs", cost, 1.02, "x")


def _growth(results: Results) -> Iterator[Verdict]:
    def grown(load: str, phase: str, limit: float) -> Verdict:
        usual = Figure(results, f"growth/{load}-1x", phase)
        return Figure(results, f"growth/{load}-10x", phase).relative_to(usual, limit)

    for load in growth.LOADS:
        yield from (grown(load, phase, TENFOLD) for phase in ("time", "space"))
    yield from (grown("directory", phase, TENFOLD) for phase in ("list", "remove"))
    for load in ("files", "snapshots"):
        yield from (grown(load, phase, SAME) for phase in ("snapshot", "rollback"))
        yield Figure(results, f"growth/{load}-10x", "cold-mount").at_most(0.050, "s")
    smallest = Figure(results, "snapshots/1k-files", "snapshot")
    yield Figure(results, "growth/files-10x", "snapshot").relative_to(smallest, SAME)
    # Rewriting adds nothing to the file, so only history's budget may grow the store.
    yield Figure(results, "growth/database-10x", "space").at_most(4 * GIB, "B")
    yield from _one_byte_edit(results, "growth/big-file-10x")
    yield from _record(results, "growth/events-10x")
