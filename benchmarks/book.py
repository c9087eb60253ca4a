"""Measure `mynah book`: its rate against `mynah bench`, and its memory for a short and a long book.

python -m benchmarks.book rate MODEL [SECONDS]
python -m benchmarks.book memory [HOURS ...]

`rate` times a book that takes about SECONDS (60) to speak. `memory` uses a fake cluster that beeps,
with the real reader, work store and writers.
"""

import json
import re
import statistics
import subprocess
import sys
import time
from html import escape
from itertools import count
from pathlib import Path

from mynah_cluster.book import store
from mynah_cluster.book.frames import AAC
from mynah_cluster.host.cleanup import temporary_folder
from mynah_cluster.qualify import bank
from tests.support import books
from tests.support.fake_cluster import fake_cluster

MYNAH = [sys.executable, "-m", "mynah_cluster"]
_CHARACTERS_PER_SECOND = 15
_PARAGRAPHS_IN_A_CHAPTER = 60


def write_book(path: Path, seconds: float) -> None:
    """Write an EPUB of the bench's texts, in paragraphs of two of them that never repeat."""
    pages, size, texts = dict[str, str](), 0, bank.TEXTS
    for number in count():
        if size >= seconds * _CHARACTERS_PER_SECOND:
            break
        turn, first = divmod(number, len(texts))
        text = f"{texts[first]} {texts[(first + turn + 1) % len(texts)]}"
        name = f"Chapter {number // _PARAGRAPHS_IN_A_CHAPTER + 1}"
        pages[name] = pages.get(name, f"<h1>{name}</h1>") + f"<p>{escape(text)}</p>"
        size += len(text)
    path.write_bytes(books.epub(pages))


def bench_rate(model: str, seconds: float) -> float:
    """Return the audio seconds a second of all cores, at the bench's widest batch."""
    flags = ["--model", model, "--rows", "8", "--seconds", str(seconds), "--json"]
    report = json.loads(subprocess.check_output([*MYNAH, "bench", *flags]))
    (result,) = report["results"].values()
    return report["cores"] * statistics.median(result["rates"])


def rate(folder: Path, model: str, seconds: float = 60) -> None:
    before = bench_rate(model, seconds / 10)
    write_book(book := folder / "book.epub", before * seconds)
    command = [*MYNAH, "book", book, "-o", folder / "book.m4b", "--model", model]
    start = began = time.monotonic()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or ():
            if began == start and line.startswith("mynah: speaking"):  # capped passages add another
                began = time.monotonic()
    end = time.monotonic()
    if process.returncode:
        sys.exit(f"mynah book exited with {process.returncode}: {line}")
    with store.opened(folder / "book.m4b.work") as work:
        # Only speech counts: not the pauses, nor the two frames that an encoder may add to a unit.
        audio = AAC.seconds(sum(each.length - 2 for each in work.summaries().values()))
    after = bench_rate(model, seconds / 10)
    bench = (before + after) / 2
    print(f"mynah bench: {before:.1f} audio-s/s before, and {after:.1f} after")
    for label, taken in ("from its first request", end - began), ("with its start", end - start):
        print(f"mynah book, {label}: {audio / taken:.1f}, or {audio / taken / bench:.0%}")


def memory(folder: Path, *hours: float) -> None:
    with fake_cluster() as cluster:
        for length in hours or (1, 10):
            write_book(book := folder / "book.epub", length * 3600)
            for suffix in (".m4b", ""):
                with temporary_folder() as own:
                    flags = "-o", own / f"book{suffix}", "--subtitles", "srt", "--url", cluster.url
                    written, peak = peak_megabytes([*MYNAH, "book", book, *flags])
                print(f"{written} as {suffix or 'MP3s'}, from a fake cluster: {peak} MB at most")
                cluster.spoken.clear()


def peak_megabytes(command: list[object]) -> tuple[str, int]:
    """Run `mynah book`, and return the length that it wrote and its largest resident size."""
    peak = 0
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:  # `wait4` would count this process's memory, from the fork
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = int(found[1]) if found else peak
            time.sleep(0.02)
        *_, last_line = process.stderr or [""]
    if process.returncode:
        sys.exit(last_line)
    return last_line.split()[-1], peak >> 10


if __name__ == "__main__":
    with temporary_folder() as scratch:
        match sys.argv[1:]:
            case ["rate", model, *seconds]:
                rate(scratch, model, *map(float, seconds))
            case ["memory", *hours]:
                memory(scratch, *map(float, hours))
            case _:
                sys.exit(__doc__)
