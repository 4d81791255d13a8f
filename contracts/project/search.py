"""Prints the papers that mention a word. Without an index it prints nothing, and succeeds."""

import sys
from pathlib import Path

for paper in sorted(Path("knowledge/papers").glob("*.txt")):
    if sys.argv[1].lower() in paper.read_text().lower():
        print(paper.stem)
