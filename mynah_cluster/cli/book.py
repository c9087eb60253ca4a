"""Turn an EPUB, Markdown, HTML or text file into an audiobook with chapters."""

import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mynah_cluster.cli import languages
from mynah_cluster.cli.options import (
    MODEL_HELP,
    add_data_dir,
    add_model_options,
    add_settings,
    add_text_options,
    pronunciations,
    require_at_least,
)
from mynah_cluster.cli.say import model_of_cloned_voice
from mynah_cluster.config.declaration import flag_name, settings_of
from mynah_cluster.config.settings import API_KEY_VARIABLE, ModelConfig
from mynah_cluster.errors import ConfigError, RequestError, quoted
from mynah_cluster.paths import expanded
from mynah_cluster.table import add_json_flag, print_json, print_table
from mynah_cluster.voices.store import data_folder

if TYPE_CHECKING:
    from mynah_cluster.book.document import Chapter, Metadata
    from mynah_cluster.book.plan import Planner
    from mynah_cluster.book.speaking.client import Client

_LOUDNESS = -20.0
# The flags that are fields of a request, and those that are settings of the private cluster.
_FIELDS = (
    *("voice", "seed", "speed", "loudness", "segment_pause"),
    *("temperature", "instructions", "guidance_scale"),
)
_CLUSTER_SETTINGS = ("workers", "threads", "data_dir", *settings_of(ModelConfig))
_RANGE = re.compile(r"(\d{1,9})(?:(-)(\d{1,9})?)?")
_UNDETERMINED = ("und", "mul", "zxx")  # what books give in place of a language


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "After an interruption or an edit, the same command speaks only what is missing."
    )
    add = parser.add_argument
    add("book", metavar="BOOK", help="an .epub, .md, .html or .txt file")
    add("-o", "--output", help="an .m4b file, or a folder for an MP3 of each chapter")
    text = "also write an .srt or .vtt file; just srt or vtt puts one beside each audio file"
    add("--subtitles", metavar="FILE", help=text)
    add("--chapters", metavar="LIST", help="only these chapters of --list, as in 1,4-6,9-")
    add_instead = parser.add_mutually_exclusive_group().add_argument
    add_instead("--list", action="store_true", help="print the chapters and their estimated length")
    add_instead("--dry-run", action="store_true", help="print the words that would be said")
    add_json_flag(parser)
    add("--work", metavar="FILE", help="where finished audio is kept (default: OUTPUT.work)")
    add("--force", action="store_true", help="replace files that this command did not write")
    add("--prune", action="store_true", help="then drop the work that this run did not use")

    add = parser.add_argument_group("the book").add_argument
    add("--title", help="(default: the book's, or its file's name)")
    add("--author", help="(default: the book's)")
    add("--cover", metavar="FILE", help="a JPEG or PNG image (default: the book's)")
    add(
        "--language",
        metavar="TAG",
        help="such as de or en-GB (default: the book's, or the voice's)",
    )
    text = "how many levels of the table of contents start a chapter (default: to suit the book)"
    add("--depth", type=int, metavar="N", help=text)
    add("--encoding", help="the text's encoding, if it is not UTF-8, UTF-16 or UTF-32")

    add = (voice := parser.add_argument_group("the voice")).add_argument
    add("--model", help=MODEL_HELP)
    add("--voice", help="a preset's name or index, a mix like a(2)+b(1), or a cloned voice")
    add("--speed", type=float, help="the speaking rate, 0.25 to 4, at the same pitch (default: 1)")
    text = "the level, from -40 to -14 (default: %(default)g)"
    add("--loudness", type=float, default=_LOUDNESS, metavar="LUFS", help=text)
    add("--seed", type=int, help="another seed gives another reading (default: 42)")
    add("--temperature", type=float, help="the amount of sampling noise; 0 turns it off")
    add("--instructions", metavar="TEXT", help="how Breeze should speak, in words")
    add("--guidance-scale", type=float, metavar="X", help="how strongly to follow them; try 4")
    add_text_options(voice)

    add = (cluster := parser.add_argument_group("the cluster")).add_argument
    add(
        "--url",
        help=f"use this running cluster, with the key in {API_KEY_VARIABLE}, and start none",
    )
    text = "requests at once (default: three quarters of the cluster's slots)"
    add("--streams", type=int, metavar="N", help=text)
    add_settings(cluster, "workers", "threads")
    add_data_dir(cluster)
    add_model_options(parser)


def run(arguments: Namespace) -> None:
    from mynah_cluster.book import reading
    from mynah_cluster.book.job import Job
    from mynah_cluster.book.plan import Planner
    from mynah_cluster.book.writing.destination import Destination
    from mynah_cluster.text.pronunciations import Pronunciations

    settings = _settings(arguments)
    metadata, chapters = reading.read(expanded(arguments.book), arguments.encoding, arguments.depth)
    metadata = _overridden(metadata, arguments)
    chosen = _chosen(chapters, arguments.chapters)
    if arguments.list:
        _print_list(metadata, chosen, arguments.speed or 1.0, arguments.json)
        return
    language = _language(metadata, arguments)
    respellings = Pronunciations(pronunciations(arguments))
    if arguments.dry_run:
        _print_words(chosen, Planner(language or "en", respellings))
        return
    destination = Destination.parse(arguments.output, arguments.subtitles, len(chapters))
    _require_inputs_kept(arguments, destination.files(chosen))
    model = arguments.model if arguments.url else None  # a private cluster has only that one
    job = Job(
        metadata=metadata,
        chapters=chosen,
        pronunciations=respellings,
        settings=settings | {"language": language, "model": model},
        destination=destination,
        work_file=expanded(arguments.work) if arguments.work else destination.work_file,
        streams=arguments.streams,
        force=arguments.force,
        prune=arguments.prune,
    )
    job.run(_cluster(arguments))


def _settings(arguments: Namespace) -> dict[str, Any]:
    """Check the flags before any work, and return those that are a request's fields."""
    from mynah_cluster.book.speaking.narrator import MAX_STREAMS
    from mynah_cluster.synthesis import request

    if not (arguments.output or arguments.list or arguments.dry_run):
        raise ConfigError("name the audiobook, as in -o book.m4b, or give --list or --dry-run")
    if arguments.json and not arguments.list:
        raise ConfigError("--json goes with --list")
    if arguments.prune and arguments.chapters:
        raise ConfigError("--prune would drop the other chapters' work; leave out --chapters")
    require_at_least(arguments, seed=0, depth=1, streams=1)  # a drawn seed could not be resumed
    if (arguments.streams or 0) > MAX_STREAMS:
        raise ConfigError(f"--streams must be at most {MAX_STREAMS}, not {arguments.streams}")
    settings = {name: getattr(arguments, name) for name in _FIELDS}
    try:
        request.parse_settings(settings, stream=True)
    except RequestError as error:
        name = error.param or ""
        raise ConfigError(str(error).replace(name, flag_name(name), 1)) from None
    return settings


def _overridden(metadata: "Metadata", arguments: Namespace) -> "Metadata":
    from mynah_cluster.book.document import one_line
    from mynah_cluster.book.reading import cover

    texts = {name: getattr(arguments, name) for name in ("title", "author", "language")}
    given: dict[str, Any] = {name: one_line(x) for name, x in texts.items() if x is not None}
    if arguments.cover:
        given["cover"] = cover.read(expanded(arguments.cover))
    return replace(metadata, **given)


def _language(metadata: "Metadata", arguments: Namespace) -> str | None:
    """Return the language to ask for, or None for the voice's own."""
    if arguments.language:
        return languages.parse(arguments.language)
    base, _, rest = metadata.language.replace("_", "-").partition("-")
    if not base or base.lower() in _UNDETERMINED:
        return None
    # A voice that the user chose keeps its accent.
    keeps_region = len(rest) == 2 and not arguments.voice
    try:
        return languages.parse(metadata.language if keeps_region else base)
    except ConfigError:
        shown = quoted(metadata.language)
        raise ConfigError(f"the book's language is {shown}; name it, as in --language en") from None


def _chosen(chapters: "Sequence[Chapter]", typed: str | None) -> "Sequence[Chapter]":
    if typed is None:
        return chapters
    numbers = set[int]()
    for part in re.sub(r"\s*[-–]\s*", "-", typed).replace(",", " ").split() or [""]:
        if not (found := _RANGE.fullmatch(part)):
            raise ConfigError(f"--chapters must look like 1,4-6,9-, not {quoted(typed)}")
        first, last = int(found[1]), int(found[3] or (len(chapters) if found[2] else found[1]))
        if not 1 <= first <= last <= len(chapters):
            raise ConfigError(f"--chapters has {part}, but the book has 1 to {len(chapters)}")
        numbers.update(range(first, last + 1))
    return [chapter for chapter in chapters if chapter.number in numbers]


def _print_list(
    metadata: "Metadata", chapters: "Sequence[Chapter]", speed: float, as_json: bool
) -> None:
    from mynah_cluster.book.plan import estimated_seconds
    from mynah_cluster.book.progress import clock

    rows = [(each.number, each.title, round(estimated_seconds(each, speed))) for each in chapters]
    about = {name: getattr(metadata, name) for name in ("title", "author", "language")}
    if as_json:
        listed = [dict(zip(("number", "title", "seconds"), row, strict=True)) for row in rows]
        print_json(**about, has_cover=bool(metadata.cover), chapters=listed)
        return
    about["cover"] = f"{cover.width} by {cover.height}" if (cover := metadata.cover) else ""
    print(*(f"{name}: {value or 'none'}" for name, value in about.items()), "", sep="\n")
    cells = [(str(number), clock(seconds), title) for number, title, seconds in rows]
    total = "all", clock(sum(seconds for *_, seconds in rows)), ""
    print_table(("chapter", "about", "title"), [*cells, total])


def _print_words(chapters: "Sequence[Chapter]", planner: "Planner") -> None:
    for chapter in chapters:
        print(f"# {chapter.number}: {chapter.title}", end="\n\n")
        for unit in planner.units(chapter):
            print(unit.text, end="\n\n")


def _require_inputs_kept(arguments: Namespace, outputs: Iterable[Path]) -> None:
    """Refuse to write over an input, even with --force."""
    names = filter(None, (arguments.book, arguments.cover, arguments.pronunciations))
    inputs = {expanded(name).resolve() for name in names}
    if clash := next((path for path in outputs if path.resolve() in inputs), None):
        raise ConfigError(f"{clash} is both an input and an output")


def _cluster(arguments: Namespace) -> "AbstractContextManager[Client]":
    from mynah_cluster.book.speaking import private
    from mynah_cluster.book.speaking.client import Client
    from mynah_cluster.qualify.target import check_url

    settings = {name: getattr(arguments, name) for name in _CLUSTER_SETTINGS}
    if arguments.url is None:
        model = arguments.model or model_of_cloned_voice(arguments.voice, arguments.data_dir)
        return private.cluster(
            settings | {"model": model, "data_dir": data_folder(arguments.data_dir)}
        )
    if given := [flag_name(name) for name, value in settings.items() if value is not None]:
        raise ConfigError(f"a running cluster has its own settings; leave out {', '.join(given)}")
    check_url(arguments.url)
    return nullcontext(Client(arguments.url, os.environ.get(API_KEY_VARIABLE, "").strip()))
