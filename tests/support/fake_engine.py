"""An engine for testing the replica: a word lasts one 100 ms step, on a fake clock."""

import re
from dataclasses import dataclass

import numpy as np

from mynah_cluster.catalog import ModelCard, Voice
from mynah_cluster.engines.seam import Output, Segment, VoiceState
from mynah_cluster.errors import RequestError


def card(name="fake/model", languages=("en",), voices=("ann", "bob"), default_voice=0, **more):
    return ModelCard(
        name=name,
        sample_rate=1000,
        languages=languages,
        voices=tuple(each if isinstance(each, Voice) else Voice(each) for each in voices),
        default_voice=default_voice,
        parameters=("temperature",),
        precision="f32",
        **{"fingerprint": "0", "state_key": "0"} | more,
    )


@dataclass(eq=False)
class Row:
    """A segment, and the words that it has left."""

    segment: Segment
    words: list[str]
    unread: int


class FakeEngine:
    """An engine whose segments end at a full stop or a blank line.

    The words "badprefill" and "badstep" raise, and "capped" reports the length cap.
    """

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
        """Read ten words in 30 ms."""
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
        """Take a slice for each byte, and give a state of a megabyte for each."""
        self.open_rows.append(sample)
        try:
            for _ in sample:
                self.now += 0.01
                yield
            if sample == b"bad":
                raise RequestError("a bad sample")
            return VoiceState(sample * (1 << 20), frames=len(sample))
        finally:
            self.open_rows.remove(sample)

    def close(self, row):
        self.open_rows.remove(row)


class Distinct(FakeEngine):
    """An engine in which no two words sound alike, so that a resume at the wrong place shows."""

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
    """An engine with a pause between sentences, whose segments keep their full stops."""

    card = card(sentence_pause=0.3)

    def split(self, text, language=None):
        return filter(None, map(str.strip, re.split(r"(?<=\.)|\n\n", text)))


_SPOKEN = {"af_heart": "en-US", "af_alloy": "en-US", "af_sky": "en-US", "bf_emma": "en-GB"}
_SPOKEN |= {"bm_fable": "en-GB", "ef_dora": "es", "jf_alpha": "ja", "pf_dora": "pt-BR"}


class AllAtOnce(Distinct):
    """An engine like Kokoro: a word is 0.5 s of audio, and takes five steps of 20 ms.

    No audio comes until all of a segment's is made, and then a word's a step.
    A request's first segments have at most one, two and three words.
    """

    widest_batch = 1
    card = card(
        "kokoro/fake",
        ("en-US", "en-GB", "es", "pt-BR"),
        [Voice(name, language=language) for name, language in _SPOKEN.items()],
        missing_extras=("ja",),
        mixes_voices=True,
        own_speeds=(0.5, 2.0),
    )

    def __init__(self):
        super().__init__()
        self.segments = []

    def split_ramped(self, text, language, earlier):
        for sentence in self.split(text):
            words = sentence.split()
            while words:
                count = earlier + 1 if earlier < 3 else len(words)
                yield " ".join(words[:count])
                words, earlier = words[count:], earlier + 1

    def open(self, segment):
        self.segments.append(segment)
        return super().open(segment)

    def prefill(self, row):
        row.unread = 5 * len(row.words)
        return True

    def word_times(self, row):
        length = 0.5 / row.segment.speed
        return [(n * length, (n + 1) * length) for n in range(len(row.words))]

    def step(self, rows):
        (row,) = rows
        self.batches.append([row.segment.seed])
        if row.unread:
            self.now, row.unread = self.now + 0.02, row.unread - 1
        if row.unread:
            return [Output(np.zeros(0, np.float32))]
        row.words.pop()
        return [Output(np.resize(self._sound(row), round(500 / row.segment.speed)), not row.words)]
