"""Speak a text into a file, with no server."""

import logging
import os
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from mynah_cluster.audio.encoding import CONTENT_TYPES
from mynah_cluster.cli.options import (
    MODEL_HELP,
    add_data_dir,
    add_model_options,
    add_text_options,
    flag_name,
    lone_threads,
    model_options,
    pronunciations,
)
from mynah_cluster.errors import ConfigError, MynahError, RequestError
from mynah_cluster.text import files
from mynah_cluster.voices import casting
from mynah_cluster.voices.records import StoredVoice
from mynah_cluster.voices.store import VoiceStore, data_folder

if TYPE_CHECKING:
    from mynah_cluster.engines.seam import AnyEngine, Clone

_SEGMENTS_WORTH_A_BAR = 4
# The flags that are fields of a request too.
_FIELDS = (
    "voice",
    "language",
    "seed",
    "temperature",
    "speed",
    "sample_rate",
    "max_steps",
    "segment_pause",
)
_SUFFIXES = {"": "wav", "raw": "pcm", "ogg": "opus", "ulaw": "mulaw"} | {
    f: f for f in CONTENT_TYPES
}

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group()
    source.add_argument("text", nargs="?", help="without it, or with -, standard input is read")
    source.add_argument("-f", "--file", type=Path, help="read the text from this file")
    add(
        "-o",
        "--output",
        required=True,
        help="a file such as out.wav or out.mp3, or - for standard output",
    )
    add("--format", choices=list(CONTENT_TYPES), help="(by the output's suffix, else wav)")
    add("--encoding", help="of the text, where it is not UTF-8, UTF-16 or UTF-32")
    add("--model", help=MODEL_HELP)
    add("--voice", help="a preset's name or index, or a cloned voice")
    add("--language", help="fail unless the model speaks this")
    add("--seed", type=int, help="-1 draws one (42)")
    add("--temperature", type=float, help="0 turns the noise off")
    add("--speed", type=float, help="0.25 to 4, at the same pitch (1)")
    add("--sample-rate", type=int, metavar="HZ", help="(24000)")
    add("--max-steps", type=int, metavar="N", help="stop after this many times 80 ms")
    add("--no-normalize", action="store_true", help="pass the text to the model as it is")
    add_text_options(parser)
    add_data_dir(parser)
    add_model_options(parser)


def run(arguments: Namespace) -> None:
    from tqdm import tqdm

    from mynah_cluster.engines import registry
    from mynah_cluster.frontdoor import request
    from mynah_cluster.text.pronunciations import Pronunciations
    from mynah_cluster.worker import script
    from mynah_cluster.worker.alone import speak_alone

    options = model_options(arguments)
    respellings = Pronunciations(pronunciations(arguments))
    store = VoiceStore(data_folder(arguments.data_dir))
    fields = {name: getattr(arguments, name) for name in _FIELDS}
    fields |= {"normalize": not arguments.no_normalize}
    fields |= {"response_format": _format(arguments), "text": _read_text(arguments)}
    try:
        wanted = request.parse(fields, stream=False, max_characters=None)
    except RequestError as error:
        if error.param not in _FIELDS:
            raise
        raise ConfigError(str(error).replace(error.param, flag_name(error.param), 1)) from None
    if arguments.seed == -1:
        log.info("the seed is %d", wanted.seed)

    with _output(arguments.output) as (file, can_rewrite):
        model = registry.prepare(
            arguments.model or _released_model_of(wanted.voice, store), options
        )
        speaker = casting.cast([model.card], store, None, wanted.voice, wanted.language)
        engine = registry.load(model, slots=1, threads=lone_threads())
        clone = _clone(speaker.stored, store, engine) if speaker.stored else None
        speak = wanted.speak(model.card, speaker.preset, respellings)
        encoder = wanted.encoder(model.card)
        segments = sum(isinstance(line, str) for line in script.lines(speak, engine.split))

        file.write(encoder.header())
        size = 0
        with tqdm(total=segments, unit="segment", disable=segments < _SEGMENTS_WORTH_A_BAR) as bar:
            for chunk in speak_alone(engine, speak, clone):
                size += file.write(encoder.encode(chunk.pcm))
                file.flush()
                bar.update(chunk.segment - bar.n)
            bar.update(1)
        size += file.write(encoder.flush())
        if can_rewrite:
            file.seek(0)
            file.write(encoder.header(size))


def _released_model_of(voice: str | int | None, store: VoiceStore) -> str | None:
    """A cloned voice brings its own model, unless that came from a folder."""
    from mynah_cluster.engines import registry

    if not (isinstance(voice, str) and (stored := store.find(voice))):
        return None
    if all(listing.name != stored.model for listing in registry.listings(everything=False)):
        raise ConfigError(f"{stored.name} was added with {stored.model}; name that with --model")
    return stored.model


def _clone(voice: StoredVoice, store: VoiceStore, engine: "AnyEngine") -> "Clone":
    from mynah_cluster.engines.seam import Clone
    from mynah_cluster.wire.messages import Learn
    from mynah_cluster.worker.alone import learn_alone

    card = engine.card
    if state := store.state(voice, card):
        return Clone(voice.sha256, state)
    learnt = learn_alone(engine, Learn("learn", card.name, voice.kind, store.sample(voice).data))
    store.keep_state(voice, card, learnt.state)
    return Clone(voice.sha256, learnt.state)


def _format(arguments: Namespace) -> str:
    suffix = Path(arguments.output).suffix.lower().removeprefix(".")
    if arguments.format is None and suffix not in _SUFFIXES:
        known = ", ".join(f".{each}" for each in CONTENT_TYPES)
        raise ConfigError(f"cannot write .{suffix} files; end the output's name in one of {known}")
    return str(arguments.format or _SUFFIXES[suffix])


def _read_text(arguments: Namespace) -> str:
    if arguments.file:
        try:
            return files.decode(
                arguments.file.read_bytes(), str(arguments.file), arguments.encoding
            )
        except OSError as error:
            raise MynahError(f"cannot read {arguments.file}: {error.strerror}") from None
    if arguments.text not in (None, "-"):
        return str(arguments.text)
    if sys.stdin.isatty():
        log.info("type the text, then Ctrl-D")
    return files.decode(sys.stdin.buffer.read(), "standard input", arguments.encoding)


@contextmanager
def _output(name: str) -> Iterator[tuple[BinaryIO, bool]]:
    """The file, and whether its header can be rewritten. An old file stays until we succeed."""
    try:
        if name == "-":
            yield sys.stdout.buffer, False
        elif name.endswith("/") or (Path(name).exists() and not Path(name).is_file()):
            with open(name, "wb") as file:  # noqa: PTH123  (a pipe or a device; Path drops a slash)
                yield file, False
        else:
            target = Path(name).resolve()
            partial = target.with_name(f".mynah-{os.getpid()}.partial")
            try:
                with partial.open("wb") as file:
                    yield file, True
                if target.exists():
                    shutil.copymode(target, partial)
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise MynahError(f"cannot write {name}: {error.strerror}") from None
