"""The scales of an int8 attention cache, from the values that a model's own speech puts there."""

import numpy as np

from mynah_cluster.catalog import ModelCard
from mynah_cluster.engines.pocket.cpu_engine import PocketEngine
from mynah_cluster.engines.pocket.settings import Settings
from mynah_cluster.engines.seam import Floats, Segment

_TEXTS = (
    "The quick brown fox jumps over the lazy dog, and then it goes home.",
    "Would you like me to read the next chapter? It is rather long!",
)
_MOST_VOICES = 6
_MARGIN = 1.25  # for what other texts and voices put there; a value beyond it is clipped


def cache_scales(card: ModelCard, settings: Settings) -> Floats:
    """[layers, keys and values, heads, 1, head size]."""
    engine, peaks = PocketEngine(card, settings, slots=1, threads=1), []
    for number in range(_MOST_VOICES):
        text = next(engine.split(_TEXTS[number % len(_TEXTS)]))
        row = engine.open(Segment(text, number % len(card.voices), seed=number))
        while not engine.prefill(row):
            pass
        while not engine.step([row])[0].finished:
            pass
        peaks.append(_reach(engine.backbone.read(row.slot)).max(axis=3, keepdims=True))
        engine.close(row)
    return np.asarray(np.maximum(np.max(peaks, axis=0) * (_MARGIN / 127), 1e-6), np.float32)


def _reach(cache: Floats) -> Floats:
    """A key's two channels turn with its position, so either may come to hold the pair's length."""
    reach = np.abs(cache)
    reach[:, 0] = np.hypot(cache[:, 0, ..., ::2], cache[:, 0, ..., 1::2]).repeat(2, axis=-1)
    return reach
