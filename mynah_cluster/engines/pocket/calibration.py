"""Calibrate the scales of an int8 KV cache, by synthesising sample texts in the model's voices."""

import numpy as np

from mynah_cluster.catalog import ModelCard
from mynah_cluster.engines.pocket.cpu_engine import PocketEngine
from mynah_cluster.engines.pocket.settings import Settings
from mynah_cluster.engines.seam import Floats, Segment

_TEXTS = (
    "The quick brown fox jumps over the lazy dog, and then it goes home.",
    "Would you like me to read the next chapter? It is rather long!",
)
_SAMPLES = 6
_MARGIN = 1.25  # headroom for other texts and voices; larger values are clipped


def cache_scales(card: ModelCard, settings: Settings) -> Floats:
    """Return the scales, as [layers, keys and values, heads, 1, head size]."""
    engine, peaks = PocketEngine(card, settings, slots=1, threads=1), []
    for number in range(_SAMPLES):
        text = next(engine.split(_TEXTS[number % len(_TEXTS)]))
        row = engine.open(Segment(text, number % len(card.voices), seed=number))
        while not engine.prefill(row):
            pass
        while not engine.step([row])[0].finished:
            pass
        peaks.append(_magnitudes(engine.backbone.cache(row.slot)).max(axis=3, keepdims=True))
        engine.close(row)
    return np.asarray(np.maximum(np.max(peaks, axis=0) * (_MARGIN / 127), 1e-6), np.float32)


def _magnitudes(cache: Floats) -> Floats:
    """Bound each value. RoPE rotates a key's channels in pairs, so either can reach their norm."""
    magnitudes = np.abs(cache)
    magnitudes[:, 0] = np.hypot(cache[:, 0, ..., ::2], cache[:, 0, ..., 1::2]).repeat(2, axis=-1)
    return magnitudes
