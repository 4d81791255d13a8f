"""Picks the cases that were asked for, and gives each contender its turns."""

import itertools
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from . import contenders, suites
from .process import Failure, say
from .results import Results
from .trial import Case, Trial

SCRATCH = "wardbench-scratch"


@dataclass(frozen=True)
class Job:
    key: str
    case: Case
    phases: list[str]
    # How many rounds each contender runs.
    rounds: dict[str, int]

    def turns(self) -> Iterator[tuple[int, str]]:
        """Each round starts with another contender, so that none always follows the same one."""
        for index in range(max(self.rounds.values())):
            names = [name for name, rounds in self.rounds.items() if index < rounds]
            first = index % len(names)
            yield from ((index + 1, name) for name in names[first:] + names[:first])


# A case, a round and a contender.
Turn = tuple[Job, int, str]


def plan(
    suite_names: Sequence[str],
    cases: Sequence[str],
    phases: Sequence[str],
    names: Sequence[str],
    rounds: int | None,
) -> list[Job]:
    """An empty choice means all. The case `files` stands for `files-1x` and `files-10x`."""
    jobs, used = [], set()
    for suite in (suites.ALL[name] for name in suite_names):
        for case in suite.cases:
            aliases = {case.name, case.name.removesuffix("-1x").removesuffix("-10x")}
            wanted = [phase for phase in case.phases if not phases or phase in phases]
            usual = rounds or suite.rounds
            caps = {} if names and rounds else dict(case.capped_rounds)
            turns = {
                # One that is asked for by name runs at least once.
                name: min(usual, caps.get(name, usual)) or int(name in names)
                for name in case.contenders
                if not names or name in names
            }
            turns = {name: count for name, count in turns.items() if count}
            if wanted and turns and (not cases or aliases & set(cases)):
                jobs.append(Job(f"{suite.name}/{case.name}", case, wanted, turns))
                used |= {*aliases, *wanted, *turns}
    if unused := [word for word in (*cases, *phases, *names) if word not in used]:
        raise Failure(f"nothing to run for {', '.join(unused)}; --list shows what goes together")
    return jobs


def schedule(jobs: Sequence[Job]) -> Iterator[Turn]:
    """A suite's cases take turns too, since targets compare them and the host's pace drifts."""
    for _, of_suite in itertools.groupby(jobs, key=lambda job: job.key.split("/")[0]):
        turns = [(job, number, name) for job in of_suite for number, name in job.turns()]
        yield from sorted(turns, key=lambda turn: turn[1])


def perform(turn: Turn, results: Results, work: Path, wardfs: Path | None, timeout: float) -> None:
    job, round_number, name = turn
    outcome = results.outcome(job.key, name)
    if outcome.failure:
        return
    started = time.monotonic()
    if wardfs and name in contenders.OURS:
        fs: contenders.Contender = contenders.OURS[name](work / SCRATCH, timeout, wardfs)
    else:
        fs = contenders.PEERS[name](work / SCRATCH, timeout)
    with closing(fs):
        try:
            job.case.measure(Trial(fs, outcome, results, work / "trees", job.phases))
        except (Failure, OSError, sqlite3.Error, ValueError, KeyError) as error:
            cause = str(error) if isinstance(error, Failure) else repr(error)
            outcome.failure = f"killed after {timeout:g} s: {cause}" if fs.timed_out else cause
    verdict = f"FAILED: {outcome.failure}" if outcome.failure else "done"
    seconds = time.monotonic() - started
    say(f"{job.key}, round {round_number}, {name}: {verdict} ({seconds:.0f} s with setup)")
