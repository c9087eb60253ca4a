"""Whisper listens to a chapter that Kokoro reads. KOKORO_MODEL may name a folder with the model."""

import os
from html import escape
from pathlib import Path

import numpy as np

from tests.clients.ears import error_rate, words
from tests.support import books
from tests.support.cluster import mynah
from tests.support.sounds import RATE

PARAGRAPHS = Path(__file__).with_name("prose.txt").read_text().split("\n\n")


def test_a_chapter_is_understood_and_its_subtitles_end_with_it(ears, tmp_path):
    book, audio = tmp_path / "book.epub", tmp_path / "book.m4b"
    book.write_bytes(books.epub({"a": "".join(f"<p>{escape(x)}</p>" for x in PARAGRAPHS)}))
    model = os.environ.get("KOKORO_MODEL", "kokoro")
    result = mynah("book", book, "-o", audio, "--model", model, "--subtitles", "srt")
    assert result.returncode == 0, result.stderr.decode()

    samples = books.samples_of(audio)
    text, start, end = books.cues_of(audio.with_suffix(".srt"))[-1]
    rate = error_rate(" ".join(PARAGRAPHS), ears.hear(samples))
    last_sound = np.flatnonzero(np.abs(samples) > 0.01)[-1] / RATE
    print(f"word error rate {rate:.1%}; the last cue ends {end - last_sound:+.3f} s from the sound")
    assert rate < 0.04
    assert abs(end - last_sound) < 0.15
    assert words(ears.hear(samples[round(start * RATE) :])) == words(text)
