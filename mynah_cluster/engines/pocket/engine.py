"""Pocket behind the seam."""

from mynah_cluster.engines.seam import AnyEngine, PreparedModel


def load(model: PreparedModel, slots: int, threads: int) -> AnyEngine:
    # Imported here, since a CPU worker would hold the other's libraries for nothing.
    if model.card.precision == "f16":
        from mynah_cluster.engines.pocket.resident_engine import ResidentEngine

        return ResidentEngine(model, slots)
    from mynah_cluster.engines.pocket.cpu_engine import PocketEngine

    return PocketEngine(model, slots, threads)
