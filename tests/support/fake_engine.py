"""An engine for testing the replica: a word lasts one 100 ms step, and the clock is ours."""

import re
from dataclasses import dataclass

import numpy as np

from mynah_cluster.catalog import ModelCard, Voice
from mynah_cluster.engines.seam import Learnt, Output, Segment
from mynah_cluster.errors import RequestError


def card(name="fake/model", languages=("en",), voices=("ann", "bob"), default_voice=0, **more):
    return ModelCard(
        name=name,
        sample_rate=1000,
        languages=languages,
        voices=tuple(map(Voice, voices)),
        default_voice=default_voice,
        parameters=("temperature",),
        precision="f32",
        **{"fingerprint": "0", "state_key": "0"} | more,
    )


@dataclass(eq=False)
class Row:
    segment: Segment
    words: list[str]
    unread: int


class FakeEngine:
    """A full stop or blank line ends a segment. "badprefill", "badstep" and "capped" misbehave."""

    widest_batch = 100
    card = card(clones_from=("clip",))

    def __init__(self):
        self.now = 0.0
        self.open_rows = []
        self.batches = []

    def split(self, text, language=None):
        return filter(None, map(str.strip, text.replace("\n\n", ".").split(".")))

    def open(self, segment):
        words = segment.text.split()
        self.open_rows.append(Row(segment, words, unread=len(words)))
        return self.open_rows[-1]

    def prefill(self, row):
        """Reads ten words in 30 ms."""
        if "badprefill" in row.words:
            raise RuntimeError("prefill broke")
        self.now += 0.03
        row.unread -= 10
        return row.unread <= 0

    def step(self, rows):
        self.now += 0.01
        self.batches.append([row.segment.seed for row in rows])
        words = [row.words.pop(0) for row in rows]
        if "badstep" in words:
            raise RuntimeError("step broke")
        return [
            Output(np.full(100, 0.5, np.float32), not row.words, capped=word == "capped")
            for row, word in zip(rows, words, strict=True)
        ]

    def learn(self, kind, sample):
        """Takes a slice for each byte, and gives a state of a megabyte for each."""
        self.open_rows.append(sample)
        try:
            for _ in sample:
                self.now += 0.01
                yield
            if sample == b"bad":
                raise RequestError("a bad sample")
            return Learnt(sample * (1 << 20), frames=len(sample))
        finally:
            self.open_rows.remove(sample)

    def close(self, row):
        self.open_rows.remove(row)


class Distinct(FakeEngine):
    """No two words sound alike, so a splice in the wrong place shows."""

    offset = 0

    def step(self, rows):
        return [
            Output(self._sound(row), output.finished, output.capped)
            for row, output in zip(rows, super().step(rows), strict=True)
        ]

    def _sound(self, row):
        rng = np.random.default_rng([row.segment.number, len(row.words), self.offset])
        return rng.uniform(-1, 1, 100).astype(np.float32)


class Pausing(Distinct):
    """Declares a pause between sentences, so its segments keep their full stops."""

    card = card(sentence_pause=0.3)

    def split(self, text, language=None):
        return filter(None, map(str.strip, re.split(r"(?<=\.)|\n\n", text)))
