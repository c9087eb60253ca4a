"""Convert Breeze into cached graphs and tables, which workers memory-map.

The large weights are read one tensor at a time, so this needs less memory than serving does.
"""

import logging
import shutil
from functools import partial
from pathlib import Path

import msgspec

from mynah_cluster import __version__
from mynah_cluster.catalog import ModelCard, Precision, Voice
from mynah_cluster.engines import cache
from mynah_cluster.engines.breeze import codec, memory, settings
from mynah_cluster.engines.breeze.checkpoint import Checkpoint
from mynah_cluster.engines.breeze.model import UNUSED, Generator
from mynah_cluster.engines.breeze.tokenizer import Tokenizer
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.engines.tensors import Tensors, architecture_errors
from mynah_cluster.runtime import backend, depth

_PARAMETERS = (
    *("temperature", "top_k", "top_p", "repetition_penalty"),
    *("instructions", "guidance_scale"),
)
_THREADS = 16  # a step is bound by reading the weights, which one worker does once for its rows
_GPU_SLOTS = 16  # which fit a GPU of 24 GB

log = logging.getLogger(__name__)


def convert(name: str, files: Checkpoint, options: ModelOptions, stand_in: bool) -> PreparedModel:
    precision = options.precision or "int8"
    config, runtime = files.config, backend.compiler(precision).identity()
    weights = Tensors.joined(files.tokenizer.parent, map(Tensors.open, files.shards))
    network = Generator(weights, config, int8=precision == "int8")
    # A cloned voice is tokens and codes, so it holds for any weights of the generator.
    state_key = cache.digest(files.codec, files.codec_config, config.codebooks, files.tokenizer)
    codec_key = cache.digest(state_key, runtime, backend.compiler("f32").identity())
    key = cache.digest(*files.shards, files.tokenizer, config, precision, runtime)

    codec_folder = cache.entry(f"breeze-codec-{codec_key}", partial(_write_codec, files, precision))
    write = partial(_write_generator, network, files.tokenizer, precision)
    graphs = cache.entry(f"breeze-{precision}-{key}", write)
    fused_depth = None
    if "fused_depth" in options.perf:
        write = partial(_write_fused_depth, network, precision)
        fused_depth = str(cache.entry(f"breeze-fused-{key}", write) / "depth")

    card = ModelCard(
        name=name,
        sample_rate=settings.SAMPLE_RATE,
        languages=("en", "zh"),
        voices=(Voice("default"),),  # whichever the seed and the instructions draw
        default_voice=0,
        parameters=_PARAMETERS,
        precision=precision,
        weights="stand-in" if stand_in else "local",
        # `fused_depth` is left out: it changes no audio, so streams can resume across it.
        fingerprint=cache.digest(__version__, key, codec_key),
        state_key=state_key,
        clones_from=("clip",),
        cloning_remedy="give it a recording and its transcript",
        needs_transcript=True,
        has_events=True,
        perf_options=options.applied("fused_depth"),
        licence=settings.LICENCE,
        shortest_segment=settings.SHORTEST_SEGMENT,
    )
    prepared = settings.Settings(str(graphs), str(codec_folder), config.end_code, fused_depth)
    needs = memory.needed(config, precision, options.device)
    return PreparedModel("breeze", card, msgspec.to_builtins(prepared), needs, _THREADS, _GPU_SLOTS)


def _write_codec(files: Checkpoint, precision: Precision, folder: Path) -> None:
    log.info("converting Breeze's codec; this happens once")
    weights, config = Tensors.open(files.codec), files.codec_config
    with architecture_errors(files.codec):
        tables = codec.tables(weights, files.config.codebooks)
        if tables["decoder_codebooks"].shape[1] > files.config.vocabulary:
            raise ValueError("it has more codes than the generator")
        for name, table in tables.items():
            cache.save_array(folder / f"{name}.npy", table)
        graph = codec.decoder(weights / "decoder", config.decoder, files.config.codebooks)
        backend.compiler(precision).compile_stepper(graph, folder / "decoder")
        graph = codec.encoder(weights / "encoder", config.encoder)
        frames = settings.CLIP_SLICE_FRAMES
        backend.compiler("f32").compile_stepper(graph, folder / "encoder", frames)
        _require_all_read(weights, unused=("decoder.quantizer.", "encoder.quantizer."))


def _write_generator(
    network: Generator, tokenizer: Path, precision: Precision, folder: Path
) -> None:
    log.info("converting Breeze to %s; this takes a few minutes, and happens once", precision)
    compiler, weights = backend.compiler(precision), network.weights
    with architecture_errors(weights.path):
        # Building reads no large weight, so a model that does not fit fails at once.
        text_encoder, backbone = network.text_encoder(), network.backbone()
        head, depth_model = network.head(), network.depth()
        if Tokenizer(tokenizer).size > weights.shape("text_encoder.embed_tokens.weight")[0]:
            raise ValueError("its tokenizer has more tokens than its text encoder")
        shutil.copyfile(tokenizer, folder / "tokenizer.json")
        for name, table in network.tables():
            cache.save_array(folder / f"{name}.npy", table)
        _require_all_read(weights, UNUSED)
        compiler.compile_graph(text_encoder, folder / "text_encoder")
        compiler.compile_stepper(backbone, folder / "backbone")
        compiler.compile_stepper(head, folder / "head")
        depth.compile_stepwise(precision, depth_model, folder / "depth")


def _write_fused_depth(network: Generator, precision: Precision, folder: Path) -> None:
    log.info("fusing its depth loop; this happens once")
    backend.compiler(precision).compile_fused_depth(network.depth(), folder / "depth")


def _require_all_read(weights: Tensors, unused: tuple[str, ...]) -> None:
    if unread := [name for name in weights.unread() if not name.startswith(unused)]:
        raise ValueError(f"it has a layer that we do not know, {unread[0]}")
