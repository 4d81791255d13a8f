"""The results as Markdown, padded so that it also reads well in a terminal."""

import statistics
import textwrap
from collections.abc import Iterator, Sequence

from . import contenders, suites
from .contenders import WARDFS
from .results import Results, Series
from .targets import judge, ratio
from .trial import Case

METHOD = (
    "Figures are medians, and ± is half the range of the samples. In brackets is a peer's figure "
    "over wardfs's, so below 1x the peer wins. Contenders take turns in rotating order. Each "
    "result is checked, and the disk is synced between phases, outside the timing. wardfs keeps "
    "its full record, and the time of a phase includes waiting for its background work."
)
PREFIXES = {
    "s": ((1, " s"), (1e-3, " ms")),
    "B": ((1e9, " GB"), (1e6, " MB"), (1e3, " kB"), (1, " B")),
    "B/s": ((1e6, " MB/s"),),
}


def amount(value: float, unit: str) -> str:
    prefixes = PREFIXES.get(unit, ((1, unit),))
    size, suffix = next((prefix for prefix in prefixes if value >= prefix[0]), prefixes[-1])
    scaled = value / size
    return f"{scaled:,.{0 if scaled >= 100 else 1 if scaled >= 10 else 2}f}{suffix}"


def markdown(results: Results) -> str:
    return "\n\n".join([*_setting(results), *_suites(results), *_targets(results)]) + "\n"


def _setting(results: Results) -> Iterator[str]:
    yield "# Benchmark results"
    yield "## Method"
    yield _paragraph(METHOD)
    if results.scale != 1:
        yield f"**A trial run: made-up loads are {results.scale:g} times their stated size.**"
    facts = results.machine | results.versions | {f"{k} tree": v for k, v in results.trees.items()}
    yield "\n".join(f"- {name}: {fact}" for name, fact in facts.items())
    yield "\n".join(f"    {run}" for run in results.runs)


def _suites(results: Results) -> Iterator[str]:
    for suite in suites.ALL.values():
        cases = {f"{suite.name}/{case.name}": case for case in suite.cases}
        if measured := [key for key in cases if key in results.cases]:
            yield f"## {suite.name.capitalize()}"
            yield _paragraph(suite.method)
        for key in measured:
            yield from _case(results, key, cases[key])


def _case(results: Results, key: str, case: Case) -> Iterator[str]:
    outcomes = results.cases[key]
    names = [name for name in contenders.ALL if name in outcomes and not outcomes[name].failure]

    def row(label: str, phases: Sequence[str]) -> list[str]:
        cells = [label]
        for name in names:
            median = results.median(key, name, *phases)
            series = results.series(key, phases[0], name)
            if median is None or series is None:
                cells.append("")
                continue
            cell = amount(median, series.unit) + (_spread(series) if len(phases) == 1 else "")
            if name != WARDFS and (times := ratio(median, results.median(key, WARDFS, *phases))):
                cell += f" ({amount(times, 'x')})"
            cells.append(cell)
        return cells

    rows = [row(phase, [phase]) for phase in case.phases]
    if key.startswith("files/"):
        rows.append(row("total", case.phases))
    if rows := [cells for cells in rows if any(cells[1:])]:
        samples = (min(len(s.values) for s in outcomes[name].phases.values()) for name in names)
        yield _table([case.name, *names], [*rows, ["samples (fewest)", *map(str, samples)]])
    for name, outcome in outcomes.items():
        if outcome.failure:
            yield f"{name} FAILED in {key}:\n\n{textwrap.indent(outcome.failure, '    ')}"


def _spread(series: Series) -> str:
    values = series.values
    spread = ratio((max(values) - min(values)) / 2, statistics.median(values))
    return f" ±{spread:.0%}" if spread else ""


def _targets(results: Results) -> Iterator[str]:
    verdicts = judge(results)
    rows = [
        [
            verdict.subject,
            amount(verdict.value, verdict.unit),
            f"{'at least' if verdict.at_least else 'at most'} {amount(verdict.limit, verdict.unit)}",
            "met" if verdict.met else "MISSED",
        ]
        for verdict in verdicts
        if verdict.value is not None
    ]
    met = sum(verdict.met is True for verdict in verdicts)
    yield "## Targets"
    if rows:
        yield _table(["wardfs", "measured", "target", "verdict"], rows)
    yield f"{met} met, {len(rows) - met} missed, {len(verdicts) - len(rows)} not measured."


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (header, ["-" * width for width in widths], *rows)
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in lines)
