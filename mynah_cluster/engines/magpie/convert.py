"""Convert NVIDIA's two archives into cached graphs and tables, which workers memory-map."""

import logging
from functools import partial
from pathlib import Path

import msgspec

from mynah_cluster import __version__
from mynah_cluster.catalog import ModelCard, Precision, Voice
from mynah_cluster.engines import cache
from mynah_cluster.engines.magpie import codec as nanocodec
from mynah_cluster.engines.magpie import decoder, text
from mynah_cluster.engines.magpie import model as generator
from mynah_cluster.engines.magpie.archive import Archive
from mynah_cluster.engines.magpie.model import Generator
from mynah_cluster.engines.magpie.settings import (
    SAMPLE_RATE,
    SLICE_TOKENS,
    STEP_FRAMES,
    Config,
    Settings,
)
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.engines.tensors import architecture_errors
from mynah_cluster.runtime import backend, depth

_GPU_SLOTS = 64  # the host draws 32,000 random numbers for each row of a step

log = logging.getLogger(__name__)


def convert(
    name: str, model: Archive, codec: Archive, options: ModelOptions, stand_in: bool
) -> PreparedModel:
    precision: Precision = options.precision or "int8"
    with architecture_errors(model.path):
        config = msgspec.convert(model.config, Config)
    network, front_end = Generator(model.tensors, config, precision == "int8"), text.prepare(model)

    runtime = backend.compiler(precision).identity()
    codec_key = cache.digest(codec.path, runtime)
    key = cache.digest(model.path, precision, runtime)
    codec_folder = cache.entry(f"magpie-codec-{codec_key}", partial(_write_codec, codec, precision))
    write = partial(_write_generator, network, model, precision)
    graphs = cache.entry(f"magpie-{precision}-{key}", write)
    fused_depth = None
    if "fused_depth" in options.perf:
        write = partial(_write_fused_depth, network, precision)
        fused_depth = str(cache.entry(f"magpie-fused-{key}", write) / "depth")

    card = ModelCard(
        name=f"magpie/{name}",
        sample_rate=SAMPLE_RATE,
        languages=front_end.languages,
        voices=tuple(map(Voice, model.speakers)),
        default_voice=0,
        parameters=("temperature", "top_k"),
        precision=precision,
        weights="stand-in" if stand_in else "local",
        # `fused_depth` is left out: it changes no audio, so streams can resume across it.
        fingerprint=cache.digest(__version__, key, codec_key, front_end.key),
        perf_options=options.applied("fused_depth"),
        phonemes=text.ipa_symbols(front_end),
    )
    paths = str(graphs), str(codec_folder), fused_depth
    prepared = Settings(config.decoding, front_end, *paths)
    return PreparedModel("magpie", card, msgspec.to_builtins(prepared), gpu_slots=_GPU_SLOTS)


def _write_codec(codec: Archive, precision: Precision, folder: Path) -> None:
    log.info("converting %s; this happens once", codec.path.name)
    with architecture_errors(codec.path):
        cache.save_array(folder / "codebook.npy", nanocodec.codebook(codec.config))
        graph = nanocodec.waveform(codec.tensors, codec.config)
        backend.compiler(precision).compile_stepper(graph, folder / "codec", STEP_FRAMES)


def _write_generator(
    network: Generator, model: Archive, precision: Precision, folder: Path
) -> None:
    """Write one graph at a time, so that only that graph's weights are in memory."""
    log.info("converting %s; this happens once for each precision", model.path.name)
    compiler = backend.compiler(precision)
    with architecture_errors(model.path):
        for name, table in generator.tables(model.tensors).items():
            cache.save_array(folder / f"{name}.npy", table)
        compiler.compile_stepper(network.encoder(), folder / "encoder", SLICE_TOKENS)
        compiler.compile_stepper(network.decoder(), folder / "decoder")
        compiler.compile_stepper(network.parallel_head(), folder / "parallel_head")
        depth.compile_stepwise(precision, network.depth(), folder / "depth")
        if unread := [name for name in model.tensors.unread() if not name.endswith("causal_mask")]:
            raise ValueError(f"it has a layer that we do not know, {unread[0]}")
    prefix = decoder.unconditional_prefix(folder, precision)
    cache.save_array(folder / decoder.UNCONDITIONAL, prefix.packed)


def _write_fused_depth(network: Generator, precision: Precision, folder: Path) -> None:
    log.info("fusing its depth loop; this happens once")
    backend.compiler(precision).compile_fused_depth(network.depth(), folder / "depth")
