"""Raw measurements, and their JSON file."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .process import Failure


@dataclass
class Series:
    unit: str
    values: list[float] = field(default_factory=list)


@dataclass
class Outcome:
    """What one contender did in one case, over all rounds. A failure voids its measurements."""

    phases: dict[str, Series] = field(default_factory=dict)
    failure: str | None = None


@dataclass
class Results:
    machine: dict[str, str]
    scale: float = 1
    versions: dict[str, str] = field(default_factory=dict)
    trees: dict[str, str] = field(default_factory=dict)
    runs: list[str] = field(default_factory=list)
    # By "suite/case", then by contender.
    cases: dict[str, dict[str, Outcome]] = field(default_factory=dict)

    def outcome(self, case: str, contender: str) -> Outcome:
        return self.cases.setdefault(case, {}).setdefault(contender, Outcome())

    def series(self, case: str, phase: str, contender: str) -> Series | None:
        outcome = self.cases.get(case, {}).get(contender)
        return outcome.phases.get(phase) if outcome and not outcome.failure else None

    def median(self, case: str, contender: str, *phases: str) -> float | None:
        """The sum of the phases' medians, or None unless every one was measured."""
        found = [series for phase in phases if (series := self.series(case, phase, contender))]
        if len(found) < len(phases):
            return None
        return sum(statistics.median(series.values) for series in found)

    def merge(self, newer: "Results") -> None:
        """Replaces the phases that `newer` measured, and keeps the rest."""
        if (newer.machine, newer.scale) != (self.machine, self.scale):
            raise Failure("those results are of another machine or --scale; name a new JSON file")
        self.versions |= newer.versions
        self.trees |= newer.trees
        self.runs = list(dict.fromkeys(self.runs + newer.runs))
        for case, outcomes in newer.cases.items():
            for contender, outcome in outcomes.items():
                own = self.outcome(case, contender)
                own.phases = {} if outcome.failure else own.phases | outcome.phases
                own.failure = outcome.failure

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.partial")
        partial.write_text(json.dumps(asdict(self)) + "\n")
        partial.replace(path)

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            results = Results(**(raw := json.loads(path.read_bytes())) | {"cases": {}})
            for case, outcomes in raw["cases"].items():
                for contender, outcome in outcomes.items():
                    own = results.outcome(case, contender)
                    own.phases = {name: Series(**s) for name, s in outcome["phases"].items()}
                    own.failure = outcome["failure"]
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise Failure(f"{path} does not hold results of this benchmark ({error})") from error
        return results
