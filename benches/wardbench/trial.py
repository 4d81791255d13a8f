"""What a suite is made of, and what it is given to measure with."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import trees
from .contenders import Contender, Wardfs
from .process import run
from .results import Outcome, Results, Series


@dataclass
class Trial:
    """One contender's turn at one case."""

    fs: Contender
    outcome: Outcome
    results: Results
    tree_cache: Path
    phases: Collection[str]

    @property
    def wardfs(self) -> Wardfs:
        assert isinstance(self.fs, Wardfs)
        return self.fs

    def wants(self, *phases: str) -> bool:
        return any(phase in self.phases for phase in phases)

    def scaled(self, count: int, least: int = 10) -> int:
        return max(least, round(count * self.results.scale))

    def tree(self, name: str | int) -> trees.Tree:
        """A real tree by its name, or a made-up one by its number of files."""
        if isinstance(name, int):
            return trees.prepare(self.tree_cache, str(self.scaled(name)))
        tree = trees.prepare(self.tree_cache, name)
        self.results.trees[name] = tree.summary
        return tree

    def record(self, phase: str, value: float, unit: str = "s") -> None:
        if self.wants(phase):
            series = self.outcome.phases.setdefault(phase, Series(unit))
            series.values.append(float(f"{value:.6g}"))

    def settle(self) -> None:
        """Finishes earlier work, so that the next phase does not pay for it."""
        self.fs.drain()
        run("sync", "--file-system", self.fs.scratch)

    @contextmanager
    def stopwatch(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.record(phase, time.perf_counter() - started)

    @contextmanager
    def phase(self, phase: str) -> Iterator[None]:
        """Times the block and the background work that it causes."""
        self.settle()
        with self.stopwatch(phase):
            yield
            self.fs.drain()


@dataclass(frozen=True)
class Case:
    name: str
    measure: Callable[[Trial], None]
    phases: tuple[str, ...]
    contenders: tuple[str, ...]
    # Fewer rounds for slow contenders, unless both contenders and rounds are chosen.
    capped_rounds: tuple[tuple[str, int], ...] = ()
    programs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Suite:
    name: str
    method: str
    rounds: int
    cases: tuple[Case, ...]
