"""Measure the normaliser's CPU time per character, and the time to load each language.

    python benchmarks/normalize.py [--repeats N]

The text is that of tests/text/readings, where nearly every sentence has a number or an
abbreviation, and then the words that it gives, as plain prose. To measure another commit, put its
checkout first on PYTHONPATH.
"""

import argparse
import time
from pathlib import Path

from mynah_cluster.text.spoken import normalize

READINGS = Path(__file__).parent.parent / "tests" / "text" / "readings"


def seconds(text: str, language: str) -> float:
    start = time.process_time()
    normalize(text, language)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    print("language  first use (ms)  dense (µs/char)  prose (µs/char)")
    for path in sorted(READINGS.glob("??.txt")):
        lines = path.read_text(encoding="utf-8").splitlines()
        first = seconds(lines[0], path.stem)
        texts = " ".join(lines[::3]).replace("\\n", "\n"), " ".join(lines[1::3]).replace(" |", "")
        dense, prose = (
            min(seconds(text, path.stem) for _ in range(repeats)) / len(text) for text in texts
        )
        print(f"{path.stem:8}  {first * 1e3:14.0f}  {dense * 1e6:15.1f}  {prose * 1e6:15.1f}")


if __name__ == "__main__":
    main()
