"""Convert a voice's .onnx and .json into cached graphs, which workers memory-map."""

import json
import logging
import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from mynah_cluster import __version__
from mynah_cluster.catalog import ModelCard, Precision, Voice
from mynah_cluster.engines import cache
from mynah_cluster.engines.piper import punctuation
from mynah_cluster.engines.piper.phonemes import Phonemizer, ipa_symbols, locates_words
from mynah_cluster.engines.piper.settings import LAYOUT, NOT_COVERED, Layout, Scales, Settings
from mynah_cluster.engines.seam import ModelOptions, PreparedModel, cpu_only_error
from mynah_cluster.errors import ModelError
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.onnx import sessions

log = logging.getLogger(__name__)


class _Audio(Struct):
    """The `audio` section of a voice's .json."""

    sample_rate: Annotated[int, Meta(gt=0)]


class _Espeak(Struct):
    """The `espeak` section of a voice's .json."""

    voice: str


class _Language(Struct):
    """The `language` section of a voice's .json."""

    code: str


class _VoiceConfig(Struct):
    """The fields that we read from a voice's .json."""

    audio: _Audio
    espeak: _Espeak
    num_speakers: Annotated[int, Meta(ge=0, le=100_000)]
    phoneme_id_map: Annotated[dict[str, list[int]], Meta(min_length=1)]
    inference: Scales = Scales()
    language: _Language | None = None
    dataset: str | None = None
    speaker_id_map: dict[str, int] = {}
    default_speaker_id: Annotated[int, Meta(ge=0)] = 0


def convert(name: str, graph: Path, config_path: Path, options: ModelOptions) -> PreparedModel:
    document, config = _read_config(config_path)
    if options.precision == "int8":
        log.warning("piper/%s runs in f32: Piper voices have no int8 form", name)
    key = cache.digest(graph, sessions.runtime_identity())
    graphs = cache.entry(f"piper-{key}", partial(_write_graphs, name, graph))
    layout = msgspec.json.decode((graphs / LAYOUT).read_bytes(), type=Layout)

    voices = _voices(name, config)
    largest_id = max(max(ids, default=0) for ids in config.phoneme_id_map.values())
    if layout.speakers not in (None, len(voices)) or largest_id >= (layout.symbols or math.inf):
        raise ModelError(
            f"{config_path} is another voice's config: it has {len(voices)} speaker(s) and phoneme "
            f"ids up to {largest_id}, but {graph.name} has {layout.speakers} speaker(s) "
            f"and {layout.symbols} ids"
        )
    precision, kernels = options.precision or "mixed", None
    if precision in ("mixed", "f16"):
        kernels = _compiled_decoder(name, graph, graphs, layout, precision)
    card = ModelCard(
        name=f"piper/{name}",
        sample_rate=config.audio.sample_rate,
        languages=(_language_tag(config),),
        voices=voices,
        default_voice=min(config.default_speaker_id, len(voices) - 1),
        parameters=("temperature",),
        precision=precision if kernels else "f32",
        fingerprint=cache.digest(__version__, key, Path(kernels or "").name, document),
        perf_options=options.applied(),
        sentence_pause=punctuation.SENTENCE_PAUSE,
        timestamps="exact" if locates_words(document) else "estimated",
        phonemes=((_language_tag(config), symbols),) if (symbols := ipa_symbols(document)) else (),
    )
    prepared = Settings(str(graphs), layout, config.inference, document, kernels)
    return PreparedModel("piper", card, msgspec.to_builtins(prepared))


def _read_config(path: Path) -> tuple[dict[str, Any], _VoiceConfig]:
    try:
        document = json.loads(path.read_bytes())  # finds the encoding, and skips a byte order mark
        config = msgspec.convert(document, _VoiceConfig)
    except (ValueError, msgspec.ValidationError) as error:
        raise ModelError(f"{path} is truncated or not a Piper voice's config: {error}") from None
    try:
        Phonemizer(document)
    except ModelError as error:
        raise ModelError(f"cannot use the Piper voice {path}: {error}") from None
    return document, config


def _compiled_decoder(
    name: str, path: Path, graphs: Path, layout: Layout, precision: Precision
) -> str | None:
    """Return the folder of the decoder compiled from layers, or None if they do not cover it."""
    key = cache.digest(graphs.name, backend.compiler(precision).identity())
    write = partial(_write_kernels, path, graphs, layout, precision)
    folder = cache.entry(f"piper-{precision}-{key}", write)
    if (refusal := folder / NOT_COVERED).exists():
        why = refusal.read_text()
        if precision == "f16":
            raise ModelError(f"{cpu_only_error(f'piper/{name}')}: our layers do not cover {why}")
        log.warning("piper/%s runs on ONNX Runtime, in f32: our kernels do not cover %s", name, why)
        return None
    return str(folder)


# `build` is imported lazily: it needs `onnx`, whose import would slow a start from the cache.
def _write_graphs(name: str, path: Path, folder: Path) -> None:
    from mynah_cluster.engines.piper import build

    build.write_graphs(name, path, folder)


def _write_kernels(
    path: Path, graphs: Path, layout: Layout, precision: Precision, folder: Path
) -> None:
    from mynah_cluster.engines.piper import build

    build.write_kernels(path, graphs, layout, precision, folder)


def _voices(name: str, config: _VoiceConfig) -> tuple[Voice, ...]:
    if config.num_speakers <= 1:
        return (Voice(config.dataset or name),)
    names = {index: speaker for speaker, index in config.speaker_id_map.items()}
    return tuple(Voice(names.get(index, str(index))) for index in range(config.num_speakers))


def _language_tag(config: _VoiceConfig) -> str:
    code = config.language.code if config.language else config.espeak.voice
    language, dash, region = code.replace("_", "-").partition("-")
    return f"{language.lower()}{dash}{region.upper()}"
