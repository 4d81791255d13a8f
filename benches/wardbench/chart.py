"""The headline results as an SVG bar chart."""

from html import escape

from . import contenders
from .report import amount
from .results import Results
from .suites import files

PANELS = (
    ("File phases, kernel source", "files/kernel", tuple(files.PHASES)),
    ("File phases, node_modules", "files/node", tuple(files.PHASES)),
    ("File phases, Rust project", "files/rust", tuple(files.PHASES)),
    ("Write 1 GiB", "large/stream", ("write",)),
    ("cargo build", "builds/rust", ("cargo-build",)),
    ("make -j2", "builds/kernel", ("make",)),
    ("Snapshot after ten edits", "snapshots/kernel", ("snapshot",)),
    ("Rollback of ten edits", "snapshots/kernel", ("rollback",)),
    ("An agent's session", "session/kernel", ("session",)),
    ("Import the kernel source (ext4: cp -a)", "footprint/kernel", ("create",)),
)
MARGIN, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW = 20, 420, 105, 230, 20


def svg(results: Results) -> str:
    panels = []
    for title, case, phases in PANELS:
        medians = {name: results.median(case, name, *phases) for name in contenders.ALL}
        if times := {name: time for name, time in medians.items() if time}:
            panels.append((title, times))
    shapes, top = [], MARGIN + ROW // 2
    for first in range(0, len(panels), 2):
        pair = panels[first : first + 2]
        for column, (title, times) in enumerate(pair):
            shapes += _panel(title, times, MARGIN + column * PANEL_WIDTH, top)
        top += ROW * (2 + max(len(times) for _, times in pair))
    scale = "" if results.scale == 1 else f" Trial run at scale {results.scale:g}."
    versions = (f"{name} {version}" for name, version in results.versions.items())
    for line in (
        f"Median time; shorter is better. Each panel has its own scale.{scale}",
        ", ".join(f"{name}: {fact}" for name, fact in results.machine.items()),
        ", ".join(versions),
    ):
        shapes.append(_text(MARGIN, top, line, 'font-size="11" fill="#57606a"'))
        top += 16
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" role="img" font-family="sans-serif" '
        f'font-size="13" fill="#1f2328" viewBox="0 0 {2 * (MARGIN + PANEL_WIDTH)} {top}">\n'
        "<title>wardfs beside its peers</title>\n"
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def _panel(title: str, times: dict[str, float], left: int, top: int) -> list[str]:
    shapes = [_text(left, top, title, 'font-weight="bold"')]
    bar = left + LABEL_WIDTH
    for index, name in enumerate(sorted(times, key=times.__getitem__), start=1):
        baseline = top + index * ROW
        width = max(1, round(BAR_WIDTH * times[name] / max(times.values())))
        colour = "#0969da" if name in contenders.OURS else "#afb8c1"
        shapes += [
            _text(left, baseline, name),
            f'<rect x="{bar}" y="{baseline - 12}" width="{width}" height="15" fill="{colour}"/>',
            _text(bar + width + 6, baseline, amount(times[name], "s")),
        ]
    return shapes


def _text(x: int, y: int, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'
