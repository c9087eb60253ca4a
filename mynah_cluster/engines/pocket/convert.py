"""Convert Kyutai's files into cached graphs and voices, which workers memory-map."""

import logging
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from mynah_cluster import __version__
from mynah_cluster.catalog import ModelCard, Precision, Voice
from mynah_cluster.engines import cache
from mynah_cluster.engines.pocket import model, variants, voices
from mynah_cluster.engines.pocket.releases import GATED_REPO, VOICE_LICENCES, Language
from mynah_cluster.engines.pocket.settings import (
    ENCODER_FRAMES,
    SAMPLE_RATE,
    SHORTEST_SEGMENT,
    Config,
    Settings,
)
from mynah_cluster.engines.pocket.tokenizer import load_tokenizer
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.errors import ModelError, first_line
from mynah_cluster.runtime import backend

# Weights that cannot clone leave these unread. Any other unread tensor means another architecture.
_CLONING_TENSORS = (
    "mimi.encoder",
    "mimi.downsample",
    "flow_lm.speaker_proj_weight",
    "flow_lm.bos_before_voice",
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PocketFiles:
    """The local files of one Pocket model, with its language and config."""

    name: str
    language: Language
    config: Config
    weights: Path
    tokenizer: Path
    voices: dict[str, Path]


def convert(files: PocketFiles, options: ModelOptions) -> PreparedModel:
    """Convert the base CPU model, and derive from it the variant that `options` ask for."""
    config, weights = files.config, Tensors.open(files.weights)
    precision = _base_precision(options, weights)
    flow_steps = options.flow_steps if config.flow == "lsd" else 1
    if flow_steps != options.flow_steps:
        log.warning("pocket/%s samples a frame in one step, whatever --flow-steps is", files.name)
    _check_tokenizer(files.tokenizer, weights)

    portable = cache.digest(
        files.weights, config.backbone, config.codec, config.encoder, config.flow, precision
    )
    key = cache.digest(
        portable, *(backend.compiler(each).identity() for each in (precision, "f32"))
    )
    graphs = cache.entry(
        f"pocket-{precision}-{key}", partial(_write_graphs, files, weights, precision)
    )
    # The default voice is voice 0.
    names = sorted(files.voices, key=lambda name: (name != files.language.default_voice, name))
    states = [_cached_voice(files.voices[name]) for name in names]
    _check_voices(dict(zip(map(files.voices.__getitem__, names), states, strict=True)), files)

    voice_keys = [state.parent.name for state in states]
    card = ModelCard(
        name=f"pocket/{files.name}",
        sample_rate=SAMPLE_RATE,
        languages=(files.language.tag,),
        voices=tuple(Voice(name, VOICE_LICENCES.get(name)) for name in names),
        default_voice=0,
        parameters=("temperature",),
        precision=precision,
        weights="stand-in" if files.weights.with_name("STAND-IN").exists() else "local",
        fingerprint=cache.digest(__version__, key, files.tokenizer, voice_keys, config, flow_steps),
        state_key=cache.digest(__version__, portable),
        clones_from=("clip", "export") if (graphs / "speaker.npy").exists() else ("export",),
        cloning_remedy=f"its weights lack the encoder; accept the terms of {GATED_REPO} on "
        "Hugging Face, set HF_TOKEN, and start again",
        shortest_segment=SHORTEST_SEGMENT,
    )
    tokenizer = _cached_copy(files.tokenizer)
    paths = list(map(str, states))
    prepared = Settings(
        *(config, str(graphs), str(tokenizer), paths, flow_steps),
        precision=precision,
        prefixes=variants.cached_prefixes(paths, graphs, precision),
    )
    card, prepared = variants.derive(card, prepared, weights, options)
    return PreparedModel("pocket", card, msgspec.to_builtins(prepared))


def _base_precision(options: ModelOptions, weights: Tensors) -> Precision:
    """Return the precision of the CPU model, which also clones the voices of a GPU's."""
    if options.precision not in (None, "f16"):
        return options.precision
    # The small releases, which have this layer, have too few weights for 8 bits to save much time.
    return "mixed" if "flow_lm.z_proj" in weights else "int8"


def _write_graphs(files: PocketFiles, weights: Tensors, precision: Precision, folder: Path) -> None:
    log.info("converting pocket/%s to %s graphs; this happens once", files.name, precision)
    lm, mimi, config = weights / "flow_lm", weights / "mimi", files.config
    times = len((lm / "flow_net.time_embed").numbered())
    if times != (2 if config.flow == "lsd" else 0):
        why = f"its sampling head takes {times} times, so it is not of the type {config.flow}"
        raise _unsupported(files, f"{why}; set flow_lm.flow.type in its config.yaml")
    try:
        tables = model.tables(lm) | {"first_position": voices.first_position(lm)}
        heads = model.backbone_heads(lm, config.backbone)
        graphs = {
            "backbone": (model.backbone(lm, heads, int8=precision == "int8"), precision, 1),
            "head": (model.flow_head(lm, config.flow), precision, 1),
            "codec": (model.codec(lm, mimi, config.codec), precision, 1),
        }
        if model.has_encoder(mimi):  # which runs once for a voice, so in f32
            encoder = model.encoder(mimi, config.encoder or config.codec)
            graphs["encoder"] = encoder, "f32", ENCODER_FRAMES
            tables |= model.cloning_tables(lm, mimi)
        if unread := [name for name in weights.unread() if not name.startswith(_CLONING_TENSORS)]:
            raise ValueError(f"it has a layer that we do not know, {unread[0]}")
        for name, (graph, own_precision, frames) in graphs.items():
            backend.compiler(own_precision).compile_stepper(graph, folder / name, frames)
    except (ValueError, IndexError) as error:
        raise _unsupported(files, first_line(error)) from None
    for name, table in tables.items():
        cache.save_array(folder / f"{name}.npy", table)


def _unsupported(files: PocketFiles, why: str) -> ModelError:
    return ModelError(f"{files.weights} is not a Pocket TTS architecture that we serve: {why}")


def _cached_voice(path: Path) -> Path:
    """Convert a voice to the KV cache's layout, as a file that every worker can map."""
    folder = cache.entry(
        f"pocket-voice-{cache.digest(path)}",
        lambda folder: cache.save_array(folder / "state.npy", voices.read_voice(path)),
    )
    return folder / "state.npy"


def _cached_copy(tokenizer: Path) -> Path:
    """Copy the tokenizer, so that a worker needs no file from outside the cache."""

    def write(folder: Path) -> None:
        shutil.copyfile(tokenizer, folder / tokenizer.name)

    key = cache.digest(tokenizer, tokenizer.name)
    return cache.entry(f"pocket-tokenizer-{key}", write) / tokenizer.name


def _check_tokenizer(path: Path, weights: Tensors) -> None:
    pieces = load_tokenizer(path).size
    expected = len(weights["flow_lm.conditioner.embed.weight"]) - 1  # the last row is padding
    if pieces != expected:
        raise ModelError(f"{path} has {pieces} pieces, but {weights.path} expects {expected}")


def _check_voices(states: dict[Path, Path], files: PocketFiles) -> None:
    lm = Tensors.open(files.weights) / "flow_lm"
    heads = model.backbone_heads(lm, files.config.backbone)
    expected = (len((lm / "transformer.layers").numbered()), heads.kv_count, heads.size)
    first_position, mismatched = voices.first_position(lm), []
    for path, state_path in states.items():
        state = np.load(state_path, mmap_mode="r")
        if state.shape[::2] != expected:
            raise ModelError(
                f"{path} is a voice of another model: its layers, heads and head size are "
                f"{state.shape[::2]}, and those of {files.weights} are {expected}"
            )
        if not voices.matches_first_position(state, first_position):
            mismatched.append(path.stem)
    # Only a warning, because this check has never been run on the released files.
    if mismatched:
        log.warning(
            "these voices seem to come from other weights than pocket/%s, and may never stop: %s",
            *(files.name, ", ".join(mismatched)),
        )
