"""Derive the graphs for a GPU, or for performance options, from Pocket's base CPU model."""

import dataclasses
import logging
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from mynah_cluster.catalog import ModelCard
from mynah_cluster.engines import cache
from mynah_cluster.engines.pocket import calibration, model, resident_model
from mynah_cluster.engines.pocket.settings import RESIDENT_VOICE_POSITIONS, Settings
from mynah_cluster.engines.seam import Floats, ModelOptions
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.errors import ModelError
from mynah_cluster.runtime.onnx import sessions

log = logging.getLogger(__name__)


def derive(
    card: ModelCard, plain: Settings, weights: Tensors, options: ModelOptions
) -> tuple[ModelCard, Settings]:
    """Return the variant's card and settings. Its state key stays, as the base model clones."""
    is_half = options.precision == "f16"
    offered = {"int8_kv": True, "cuda_graphs": options.device == "cuda"}
    applied = tuple(name for name in sorted(options.perf) if offered.get(name))
    if not (is_half or applied):
        return card, plain

    scales_path = _cached_scales(card, plain) if "int8_kv" in applied else None
    scales = np.load(scales_path) if scales_path else None
    precision = options.precision or card.precision
    if is_half:
        write = partial(_write_gpu_graphs, plain, weights, scales)
    else:
        write = partial(_write_cpu_graphs, plain, weights, scales, precision)
    key = cache.digest(card.fingerprint, scales_path, precision)
    graphs = cache.entry(f"pocket-{precision}-{key}", write)
    card = replace(card, precision=precision, device=options.device, perf_options=applied)
    settings = replace(plain, graphs=str(graphs), plain_graphs=plain.graphs)
    return (
        replace(card, fingerprint=cache.digest(key, options.device)),
        replace(settings, scales=str(scales_path) if scales_path else None),
    )


def _write_cpu_graphs(
    plain: Settings, weights: Tensors, scales: Floats | None, precision: str, folder: Path
) -> None:
    log.info("converting it for an int8 cache; this happens once")
    for graph in model.cpu_graphs(folder, weights, plain.config, precision, scales):
        sessions.compile_built(graph)
    for name, table in model.tables(weights / "flow_lm").items():
        cache.save_array(folder / f"{name}.npy", table)


def _write_gpu_graphs(
    plain: Settings, weights: Tensors, scales: Floats | None, folder: Path
) -> None:
    log.info("converting it to f16 graphs; this happens once")
    lengths = (np.load(voice, mmap_mode="r").shape[3] for voice in plain.voices)
    longest_voice = max(RESIDENT_VOICE_POSITIONS, *lengths)
    heads = model.backbone_heads(weights / "flow_lm", plain.config.backbone, longest_voice)
    if heads.window:
        raise ModelError(f"{weights.path} has no f16 form, since its backbone has a window")
    try:
        with np.errstate(over="raise"):
            heads = dataclasses.replace(heads, scales=scales)
            graphs = resident_model.graphs(folder, weights, plain.config, heads, plain.flow_steps)
    except FloatingPointError:
        raise ModelError(f"{weights.path} has a weight that is too large for f16") from None
    for graph in graphs:
        graph.path.write_bytes(graph.serialize())


def _cached_scales(card: ModelCard, plain: Settings) -> Path:
    def write(folder: Path) -> None:
        cache.save_array(folder / "scales.npy", calibration.cache_scales(card, plain))

    return cache.entry(f"pocket-scales-{cache.digest(card.fingerprint)}", write) / "scales.npy"
