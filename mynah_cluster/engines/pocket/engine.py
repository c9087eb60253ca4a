"""Load the Pocket engine that fits the model's precision."""

import msgspec

from mynah_cluster.engines.pocket.settings import Settings
from mynah_cluster.engines.seam import AnyEngine, PreparedModel


def load(model: PreparedModel, slots: int, threads: int) -> AnyEngine:
    settings = msgspec.convert(model.settings, Settings)
    # Imported lazily, so that a CPU worker does not load the GPU engine's libraries.
    if model.card.precision == "f16":
        from mynah_cluster.engines.pocket.resident_engine import ResidentEngine

        return ResidentEngine(model.card, settings, slots)
    from mynah_cluster.engines.pocket.cpu_engine import PocketEngine

    return PocketEngine(model.card, settings, slots, threads)
