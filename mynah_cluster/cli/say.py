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
    add_settings,
    add_text_options,
    model_options,
    pronunciations,
)
from mynah_cluster.config.declaration import flag_name
from mynah_cluster.errors import ConfigError, MynahError, RequestError, quoted
from mynah_cluster.text import files
from mynah_cluster.voices.store import VoiceStore, data_folder

if TYPE_CHECKING:
    from mynah_cluster.api.saving import Output
    from mynah_cluster.wire.messages import Word

_PROGRESS_BAR_MIN_CHARACTERS = 200
_PROGRESS_STEP_CHARACTERS = 20
_READ_BYTES = 65536
# The flags that are fields of a request too.
_FIELDS = (
    "voice",
    "language",
    "seed",
    "temperature",
    "top_k",
    "top_p",
    "repetition_penalty",
    "instructions",
    "guidance_scale",
    "speed",
    "sample_rate",
    "max_steps",
    "segment_pause",
    "loudness",
    "volume",
)

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "text", nargs="?", help="the text; without it, or with -, speak standard input as it comes"
    )
    source.add_argument("-f", "--file", type=Path, help="read the text from this file")
    add(
        "-o",
        "--output",
        required=True,
        help="a file such as out.wav or out.mp3, or - for standard output",
    )
    add("--format", choices=list(CONTENT_TYPES), help="(default: by the output's suffix, or wav)")
    add(
        "--subtitles",
        metavar="FILE",
        help="also write subtitles, to a file such as out.srt or .vtt",
    )
    add("--encoding", help="the text's encoding, if it is not UTF-8, UTF-16 or UTF-32")
    add("--model", help=MODEL_HELP)
    add("--voice", help="a preset's name or index, a mix like a(2)+b(1), or a cloned voice")
    add("--language", help="the text's language; the model must speak it (default: the voice's)")
    add("--seed", type=int, help="the random seed; -1 picks one (default: 42)")
    add("--temperature", type=float, help="the amount of sampling noise; 0 turns it off")
    add("--top-k", type=int, metavar="K", help="sample among the K likeliest codes")
    add("--top-p", type=float, metavar="P", help="sample among the likeliest that sum to P")
    add("--repetition-penalty", type=float, metavar="X", help="discourage repeats; 1 is off")
    add("--instructions", metavar="TEXT", help="how Breeze should speak, in words")
    add("--guidance-scale", type=float, metavar="X", help="how strongly to follow them; try 4")
    add("--speed", type=float, help="the speaking rate, 0.25 to 4, at the same pitch (default: 1)")
    add("--sample-rate", type=int, metavar="HZ", help="the output's rate (default: 24000)")
    add("--max-steps", type=int, metavar="N", help="stop after N frames of 80 ms")
    add("--no-normalize", action="store_true", help="pass the text to the model as it is")
    add(
        "--pronounce",
        action="append",
        default=[],
        metavar="WORD=SPOKEN",
        help="say a word as other words, or as IPA between slashes; may be repeated",
    )
    add_settings(parser, "loudness", "volume")
    add_text_options(parser)
    add_data_dir(parser)
    add_model_options(parser)


def run(arguments: Namespace) -> None:
    from mynah_cluster.api import load, saving

    options, entries = model_options(arguments), pronunciations(arguments)
    audio_format = arguments.format or saving.format_of(arguments.output)
    settings = _settings(arguments, audio_format)
    text = _text(arguments)
    settings["timestamps"] = arguments.subtitles is not None
    with _subtitles(arguments.subtitles) as words, _output(arguments.output) as output:
        model = load(
            arguments.model or model_of_cloned_voice(arguments.voice, arguments.data_dir),
            slots=1,
            data_dir=arguments.data_dir,
            pronunciations=entries,
            options=options,
        )
        with _progress(text) as pieces, model.stream(pieces, **settings) as speech:
            if arguments.seed == -1:
                log.info("the seed is %d", speech.seed)
            encoder = saving.encoder(audio_format, speech.sample_rate, speech.is_limited)
            saving.write(output, encoder, (chunk.pcm for chunk in speech))
            words += speech.take_words() if settings["timestamps"] else ()


def _settings(arguments: Namespace, audio_format: str) -> dict[str, Any]:
    """Check the request's fields before the model loads, and set the format's sample rate."""
    from mynah_cluster.synthesis import request
    from mynah_cluster.text.pronunciations import split_entry

    settings = {name: getattr(arguments, name) for name in _FIELDS}
    settings["pronunciations"] = dict(map(split_entry, arguments.pronounce))
    try:
        wanted = request.parse_settings(settings | {"response_format": audio_format}, stream=True)
    except RequestError as error:
        name = error.param or ""
        flag = "--pronounce" if name == "pronunciations" else flag_name(name)
        raise ConfigError(str(error).replace(name, flag, 1)) from None
    return settings | {"sample_rate": wanted.sample_rate, "normalize": not arguments.no_normalize}


def model_of_cloned_voice(voice: str | None, data_dir: str | None) -> str | None:
    """Return the model that a cloned voice was made with. One from a folder must be named."""
    from mynah_cluster.engines import registry

    if not (voice and (stored := VoiceStore(data_folder(data_dir)).find(voice))):
        return None
    if all(listing.name != stored.model for listing in registry.listings(everything=False)):
        raise ConfigError(f"{stored.name} was added with {stored.model}; name that with --model")
    return stored.model


def _text(arguments: Namespace) -> str | Iterator[str]:
    """Read a pipe in pieces, and a file whole, so that its errors show before any work."""
    if arguments.text not in (None, "-"):
        return "".join(_not_empty([arguments.text]))
    source = str(arguments.file or "standard input")
    pieces = _not_empty(
        files.decoded(_read_chunks(arguments.file, source), source, arguments.encoding)
    )
    with _reporting_read_errors(source):
        is_whole = stat.S_ISREG(os.stat(arguments.file or 0).st_mode)  # noqa: PTH116  (or an fd)
    return "".join(pieces) if is_whole else pieces


def _read_chunks(path: Path | None, source: str) -> Iterator[bytes]:
    with _reporting_read_errors(source), open(path or 0, "rb", 0, closefd=bool(path)) as file:
        if file.isatty():
            log.info("type the text, then Ctrl-D")
        while data := os.read(file.fileno(), _READ_BYTES):
            yield data


@contextmanager
def _reporting_read_errors(source: str) -> Iterator[None]:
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
    """Show a progress bar. A stream reads more text only when it has spoken what came before."""
    from tqdm import tqdm

    if not isinstance(text, str) or len(text) < _PROGRESS_BAR_MIN_CHARACTERS:
        yield text
        return
    with tqdm(total=len(text), unit=" characters") as bar:

        def pieces() -> Iterator[str]:
            for start in range(0, len(text), _PROGRESS_STEP_CHARACTERS):
                yield (piece := text[start : start + _PROGRESS_STEP_CHARACTERS])
                bar.update(len(piece))

        yield pieces()


@contextmanager
def _subtitles(name: str | None) -> Iterator[list["Word"]]:
    """Open the file at once, so that its errors show before any work, and write it at the end."""
    from mynah_cluster.api import saving
    from mynah_cluster.synthesis.subtitles import WRITERS

    words: list[Word] = []
    if name is None:
        yield words
        return
    if not (write := WRITERS.get(Path(name).suffix.lower().removeprefix("."))):
        raise ConfigError(f"--subtitles must end in .srt or .vtt, not {quoted(name)}")
    with saving.replacing(name) as output:
        yield words
        output.file.writelines(part.encode() for part in write(words))


@contextmanager
def _output(name: str) -> Iterator["Output"]:
    from mynah_cluster.api import saving

    if name == "-":
        with saving.failures_named("standard output"):
            yield saving.Output(sys.stdout.buffer)
    else:
        with saving.replacing(name) as output:
            yield output
