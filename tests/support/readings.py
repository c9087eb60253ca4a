"""The sentences of tests/text/readings, with the words that each should give.

There is a file for each locale, of model-labelled entries with a blank line between them. An entry
is the written text, in which "\\n" is a line break, and then its passages, with " | " between them.
"""

from pathlib import Path

FOLDER = Path(__file__).parent.parent / "text" / "readings"


def _entries(path):
    for entry in path.read_text(encoding="utf-8").split("\n\n"):
        written, spoken = entry.splitlines()
        yield path.stem, written.replace("\\n", "\n"), spoken.split(" | ")


READINGS = [entry for path in sorted(FOLDER.glob("*.txt")) for entry in _entries(path)]
