"""Derive the graphs for a GPU, or for performance options, from Pocket's base CPU model."""

import dataclasses
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from mynah_cluster.catalog import ModelCard, Precision
from mynah_cluster.engines import cache
from mynah_cluster.engines.pocket import calibration, model
from mynah_cluster.engines.pocket.settings import CACHE_SHAPE, RESIDENT_VOICE_POSITIONS, Settings
from mynah_cluster.engines.seam import Floats, ModelOptions
from mynah_cluster.engines.tensors import Tensors, mapped
from mynah_cluster.errors import ModelError
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.graph import Attention
from mynah_cluster.runtime.stepper import CacheShape

log = logging.getLogger(__name__)


def derive(
    card: ModelCard, plain: Settings, weights: Tensors, options: ModelOptions
) -> tuple[ModelCard, Settings]:
    """Return the variant's card and settings. Its state key stays, as the base model clones."""
    is_half = options.precision == "f16"
    applied = options.applied("int8_kv", *["contiguous_kv"] * is_half)
    if not (is_half or applied):
        return card, plain

    scales_path = _cached_scales(card, plain) if "int8_kv" in applied else None
    scales = np.load(scales_path) if scales_path else None
    precision = options.precision or card.precision
    is_paged = is_half and "contiguous_kv" not in applied
    build = partial(_write_gpu_graphs, is_paged) if is_half else _write_backbone
    write = partial(build, plain, weights, scales)
    key = cache.digest(card.fingerprint, scales_path, precision, *["paged"] * is_paged)
    graphs = cache.entry(f"pocket-{precision}-{key}", write)
    card = replace(card, precision=precision, device=options.device, perf_options=applied)
    prefixes = [] if is_half else cached_prefixes(plain.voices, graphs, plain.precision)
    settings = replace(plain, graphs=str(graphs), plain_graphs=plain.graphs, prefixes=prefixes)
    return (
        replace(card, fingerprint=cache.digest(key, options.device)),
        replace(settings, scales=str(scales_path) if scales_path else None),
    )


def cached_prefixes(voices: Sequence[str], graphs: Path, precision: Precision) -> list[str]:
    """Convert voices to the format of the backbone in `graphs`, as files that workers map."""

    def write(folder: Path) -> None:
        backbone = backend.load_stepper(precision, graphs / "backbone", slots=1, threads=1)
        for number, voice in enumerate(voices):
            prefix = backend.finished(backbone.pack(mapped(Path(voice))))
            cache.save_array(folder / f"{number}.npy", prefix.packed)

    key = cache.digest(graphs.name, [Path(voice).parent.name for voice in voices])
    folder = cache.entry(f"pocket-prefixes-{key}", write)
    return [str(folder / f"{number}.npy") for number in range(len(voices))]


def _write_backbone(plain: Settings, weights: Tensors, scales: Floats | None, folder: Path) -> None:
    log.info("converting it for an int8 cache; this happens once")
    lm = weights / "flow_lm"
    heads = dataclasses.replace(model.backbone_heads(lm, plain.config.backbone), scales=scales)
    graph = model.backbone(lm, heads, int8=plain.precision == "int8")
    backend.compiler(plain.precision).compile_stepper(graph, folder / "backbone")


def _write_gpu_graphs(
    is_paged: bool, plain: Settings, weights: Tensors, scales: Floats | None, folder: Path
) -> None:
    from mynah_cluster.engines.pocket import resident_model  # here, as it imports `onnx`

    log.info("converting it to f16 graphs; this happens once")
    lengths = (np.load(voice, mmap_mode="r").shape[3] for voice in plain.voices)
    longest_voice = max(RESIDENT_VOICE_POSITIONS, *lengths)
    heads = model.backbone_heads(weights / "flow_lm", plain.config.backbone, longest_voice)
    if heads.window:
        raise ModelError(f"{weights.path} has no f16 form, since its backbone has a window")
    try:
        with np.errstate(over="raise"):
            heads = dataclasses.replace(heads, scales=scales)
            sizes = heads, plain.flow_steps, is_paged
            graphs = resident_model.graphs(folder, weights, plain.config, *sizes)
    except FloatingPointError:
        raise ModelError(f"{weights.path} has a weight that is too large for f16") from None
    except ValueError as error:
        raise ModelError(f"{weights.path} has no f16 form: {error}") from None
    shape = CacheShape.of(model.backbone(weights / "flow_lm", heads), Attention)
    (folder / CACHE_SHAPE).write_bytes(msgspec.json.encode(shape))
    for graph in graphs:
        graph.path.write_bytes(graph.serialize())


def _cached_scales(card: ModelCard, plain: Settings) -> Path:
    def write(folder: Path) -> None:
        cache.save_array(folder / "scales.npy", calibration.cache_scales(card, plain))

    return cache.entry(f"pocket-scales-{cache.digest(card.fingerprint)}", write) / "scales.npy"
