"""Speak a text into a file, with no server."""

import logging
import os
import stat
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mynah_cluster.audio.encoding import CONTENT_TYPES
from mynah_cluster.cli.options import (
    MODEL_HELP,
    add_data_dir,
    add_model_options,
    add_text_options,
    flag_name,
    model_options,
    pronunciations,
)
from mynah_cluster.errors import ConfigError, MynahError, RequestError
from mynah_cluster.text import files
from mynah_cluster.voices.store import VoiceStore, data_folder

if TYPE_CHECKING:
    from mynah_cluster.api.saving import Output

_CHARACTERS_WORTH_A_BAR = 200
_CHARACTERS_A_TICK = 20
_READ_BYTES = 65536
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

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "text", nargs="?", help="without it, or with -, standard input is spoken as it comes"
    )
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
    add("--voice", help="a preset's name or index, a mix like a(2)+b(1), or a cloned voice")
    add("--language", help="of the text; the model must speak it (the voice's)")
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
    from mynah_cluster.api import load, saving

    options, entries = model_options(arguments), pronunciations(arguments)
    audio_format = arguments.format or saving.format_of(arguments.output)
    settings = _settings(arguments, audio_format)
    text = _text(arguments)
    with _output(arguments.output) as output:
        model = load(
            arguments.model or _released_model_of(arguments.voice, arguments.data_dir),
            slots=1,
            data_dir=arguments.data_dir,
            pronunciations=entries,
            options=options,
        )
        with _progress(text) as pieces, model.stream(pieces, **settings) as speech:
            if arguments.seed == -1:
                log.info("the seed is %d", speech.seed)
            encoder = saving.encoder(audio_format, speech.sample_rate)
            saving.write(output, encoder, (chunk.pcm for chunk in speech))


def _settings(arguments: Namespace, audio_format: str) -> dict[str, Any]:
    """Checked before the model is loaded, and with the sample rate that the format wants."""
    from mynah_cluster.synthesis import request

    settings = {name: getattr(arguments, name) for name in _FIELDS}
    try:
        wanted = request.parse_settings(settings | {"response_format": audio_format}, stream=True)
    except RequestError as error:
        name = error.param or ""
        raise ConfigError(str(error).replace(name, flag_name(name), 1)) from None
    return settings | {"sample_rate": wanted.sample_rate, "normalize": not arguments.no_normalize}


def _released_model_of(voice: str | None, data_dir: str | None) -> str | None:
    """A cloned voice brings its own model, unless that came from a folder."""
    from mynah_cluster.engines import registry

    if not (voice and (stored := VoiceStore(data_folder(data_dir)).find(voice))):
        return None
    if all(listing.name != stored.model for listing in registry.listings(everything=False)):
        raise ConfigError(f"{stored.name} was added with {stored.model}; name that with --model")
    return stored.model


def _text(arguments: Namespace) -> str | Iterator[str]:
    """Whole where all of it is there, so that a fault shows before any work is done."""
    if arguments.text not in (None, "-"):
        return "".join(_not_empty([arguments.text]))
    source = str(arguments.file or "standard input")
    pieces = _not_empty(files.decoded(_reads(arguments.file, source), source, arguments.encoding))
    with _read_failures_named(source):
        is_whole = stat.S_ISREG(os.stat(arguments.file or 0).st_mode)  # noqa: PTH116  (or an fd)
    return "".join(pieces) if is_whole else pieces


def _reads(path: Path | None, source: str) -> Iterator[bytes]:
    with _read_failures_named(source), open(path or 0, "rb", 0, closefd=bool(path)) as file:
        if file.isatty():
            log.info("type the text, then Ctrl-D")
        while data := os.read(file.fileno(), _READ_BYTES):
            yield data


@contextmanager
def _read_failures_named(source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MynahError(f"cannot read {source}: {error.strerror}") from None


def _not_empty(pieces: Iterable[str]) -> Iterator[str]:
    is_empty = True
    for piece in pieces:
        is_empty = is_empty and not piece.strip()
        yield piece
    if is_empty:
        raise MynahError("text is empty: give the text to speak")


@contextmanager
def _progress(text: str | Iterator[str]) -> Iterator[Iterable[str]]:
    """A stream draws text only when it has spoken all before, so the drawing is its progress."""
    from tqdm import tqdm

    if not isinstance(text, str) or len(text) < _CHARACTERS_WORTH_A_BAR:
        yield text
        return
    with tqdm(total=len(text), unit=" characters") as bar:

        def pieces() -> Iterator[str]:
            for start in range(0, len(text), _CHARACTERS_A_TICK):
                yield (piece := text[start : start + _CHARACTERS_A_TICK])
                bar.update(len(piece))

        yield pieces()


@contextmanager
def _output(name: str) -> Iterator["Output"]:
    from mynah_cluster.api import saving

    if name == "-":
        with saving.failures_named("standard output"):
            yield saving.Output(sys.stdout.buffer)
    else:
        with saving.replacing(name) as output:
            yield output
