"""Convert Kokoro's published files into cached ones, which workers memory-map."""

import json
import logging
from collections.abc import Callable, Mapping
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from mynah_cluster import __version__
from mynah_cluster.catalog import ModelCard, Precision
from mynah_cluster.engines import cache
from mynah_cluster.engines.kokoro import phonemes
from mynah_cluster.engines.kokoro import voices as voice_files
from mynah_cluster.engines.kokoro.settings import SAMPLE_RATE, STYLES, SYMBOLS, Settings
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import ModelError
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.onnx import sessions

OWN_SPEEDS = (0.5, 2.0)
SENTENCE_PAUSE = 0.22  # seconds, in addition to the silence that ends a segment

log = logging.getLogger(__name__)


class _Model(Struct):
    """The part of tokenizer.json that has the vocabulary."""

    vocab: Annotated[dict[str, Annotated[int, Meta(ge=0)]], Meta(min_length=1)]


class _Tokenizer(Struct):
    """The fields that we read from tokenizer.json."""

    model: _Model


def convert(
    name: str, graph: Path, tokenizer: Path, voices: Mapping[str, Path], options: ModelOptions
) -> PreparedModel:
    if options.precision == "int8":
        log.warning("kokoro/%s runs in mixed precision: it has no int8 form", name)
    precision: Precision = "mixed" if options.precision in (None, "int8") else options.precision
    vocabulary = _read_vocabulary(tokenizer)

    def cached(part: str, build: Callable[[Path], None], *depends_on: object) -> Path:
        return cache.entry(f"kokoro-{part}-{cache.digest(*depends_on)}", build)

    table = np.stack([voice_files.read(path) for path in voices.values()])
    content = sha256(table.data).digest()
    styles = cached("voices", lambda folder: cache.save_array(folder / STYLES, table), content)
    weights = cache.digest(graph)
    runtime = None if precision == "f16" else sessions.runtime_identity()
    encoder = cached("encoder", partial(_write_encoder, graph, bool(runtime)), weights, runtime)
    if (largest := max(vocabulary.values())) >= (symbols := int((encoder / SYMBOLS).read_text())):
        raise ModelError(f"{tokenizer} has ids up to {largest}, but {graph} has {symbols} symbols")
    compiler = backend.compiler(precision).identity()
    decoder = cached(precision, partial(_write_decoder, graph, precision), weights, compiler)
    tables = cached("phonemes", phonemes.write_tables, phonemes.identity())

    described, default = voice_files.described(list(voices)), voice_files.default(list(voices))
    spoken = dict.fromkeys(voice.language for voice in (described[default], *described))
    missing = phonemes.missing_extras()
    folders = encoder, decoder, styles, tables
    card = ModelCard(
        name=f"kokoro/{name}",
        sample_rate=SAMPLE_RATE,
        languages=tuple(tag for tag in spoken if tag and tag not in missing) or ("en-US",),
        voices=described,
        default_voice=default,
        parameters=(),
        precision=precision,
        fingerprint=cache.digest(__version__, vocabulary, *(x.name for x in folders)),
        perf_options=options.applied(),
        missing_extras=missing,
        mixes_voices=True,
        own_speeds=OWN_SPEEDS,
        sentence_pause=SENTENCE_PAUSE,
        timestamps="exact",
        phonemes=phonemes.ipa_symbols(vocabulary),
    )
    prepared = Settings(str(encoder), str(decoder), str(styles), str(tables), vocabulary)
    return PreparedModel("kokoro", card, msgspec.to_builtins(prepared))


def _read_vocabulary(path: Path) -> dict[str, int]:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), _Tokenizer).model.vocab
    except ValueError as error:
        raise ModelError(f"{path} is truncated or not Kokoro's tokenizer: {error}") from None


# `build` is imported lazily: it needs `onnx`, whose import would slow a start from the cache.
def _write_encoder(graph: Path, is_for_a_cpu: bool, folder: Path) -> None:
    from mynah_cluster.engines.kokoro import build

    build.write_encoder(graph, folder, is_for_a_cpu)


def _write_decoder(graph: Path, precision: Precision, folder: Path) -> None:
    from mynah_cluster.engines.kokoro import build

    build.write_decoder(graph, precision, folder)
