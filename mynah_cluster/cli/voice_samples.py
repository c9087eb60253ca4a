"""`mynah voices sample`: speak one text in many voices, to compare them by ear."""

import hashlib
import html
import logging
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from mynah_cluster.catalog import ModelCard, folded
from mynah_cluster.cli import languages
from mynah_cluster.cli.options import (
    MODEL_HELP,
    add_model_options,
    model_options,
    require_at_least,
)
from mynah_cluster.errors import ConfigError, RequestError
from mynah_cluster.paths import expanded
from mynah_cluster.table import add_json_flag, print_json, print_table
from mynah_cluster.voices import resolve, sample_texts
from mynah_cluster.voices.store import VoiceStore

if TYPE_CHECKING:
    from mynah_cluster.api.audio import Audio

_PAUSE_SECONDS = 0.8  # between the voices of one file
_PAGE_NAME = "mynah-voices.html"
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>Voice samples</title>
<style>body {{ font-family: system-ui }} th, td {{ padding: .3em 1em; text-align: left }}</style>
<h1>Voice samples</h1>
<table>
<tr><th>voice<th>model<th>language<th>licence<th>sample
{rows}
</table>
"""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Take:
    """One voice to be heard, and what it says."""

    model: str  # as --model takes it
    voice: str
    language: str
    licence: str | None
    text: str


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("voices", nargs="*", metavar="VOICE", help="presets, mixes or clones (default: them all)")
    text = f"{MODEL_HELP}; repeatable. With only --language, the downloaded models that speak it"
    add("--model", action="append", help=text)
    add("--language", metavar="TAG", help="only the voices that speak it, such as de or en-GB")
    add("--text", help="what they say (default: a greeting in each voice's language)")
    add(
        "-o",
        "--output",
        default="voice-samples",
        help="a folder, which gets a file for each voice and a page that plays them; or one file, "
        "such as all.mp3 or -, in which each voice says its name first (default: voice-samples)",
    )
    add("--limit", type=int, default=60, metavar="N", help="the most voices a model (default: 60)")
    add_json_flag(parser)
    add_model_options(parser)


def run(store: VoiceStore, arguments: Namespace) -> None:
    """Speak a sample in each voice, to hear them before choosing."""
    from mynah_cluster.api import saving
    from mynah_cluster.engines import registry
    from mynah_cluster.synthesis import request

    require_at_least(arguments, limit=1)
    options, output = model_options(arguments), arguments.output
    language = None if arguments.language is None else languages.parse(arguments.language)
    if arguments.text is not None:
        request.parse({"text": arguments.text}, stream=False)
    if arguments.json and output == "-":
        raise ConfigError("--json and -o - cannot both have standard output")
    is_folder = output != "-" and (
        output.endswith("/") or expanded(output).is_dir() or not Path(output).suffix
    )
    audio_format = "wav" if is_folder else saving.format_of(output)  # all ahead of any download

    cards = {}
    for name in arguments.model or _default_models(language):
        card = registry.prepare(name, options).card
        cards[name if name and card.weights != "released" else card.name] = card
    takes = choose(cards, store, arguments.voices, language, arguments.text, arguments.limit)
    takes = _with_licences(takes)
    spoken = _speak(takes, arguments, announce=not is_folder)
    if is_folder:
        _report(takes, "file", _write_folder(expanded(output), takes, spoken), arguments)
    else:
        _report(takes, "start", _write_file(output, audio_format, spoken), arguments)


def choose(
    cards: dict[str, ModelCard],
    store: VoiceStore,
    voices: Sequence[str],
    language: str | None,
    text: str | None,
    limit: int,
) -> list[Take]:
    """Return the named voices, or else each model's voices of a language, grouped by model."""
    served = list(cards.values())
    speakers = [resolve.speaker_for(served, store, None, name, language) for name in voices]
    takes = []
    for model, card in cards.items():
        own = [each for each in speakers if each.card is card]
        if not voices and len(own := _speakers(card, store, language)) > limit:
            log.info("%s has %d voices; --limit keeps the first %d", card.name, len(own), limit)
            own = own[:limit]
        for speaker in own:
            tag = card.locale(card.language_for(speaker.preset, language))
            licence = None if speaker.stored else card.voices[speaker.preset].licence
            words = text or sample_texts.for_language(tag)
            takes.append(Take(model, speaker.name, tag, licence, words))
    if not takes:
        spoken = dict.fromkeys(tag for card in served for tag in card.languages)
        raise RequestError(f"no voice speaks {language}; choose from: {', '.join(spoken)}")
    return list(dict.fromkeys(takes))


def _speakers(card: ModelCard, store: VoiceStore, language: str | None) -> list[resolve.Speaker]:
    """Return the cloned voices and the presets with which a model speaks a language."""
    clones = [voice for voice in store.voices() if card.can_clone(voice.kind, voice.transcript)]
    hidden = {folded(voice.name) for voice in clones}
    speakers = [resolve.Speaker(card, card.default_voice, voice) for voice in clones]
    for index, voice in enumerate(card.voices):
        if folded(voice.name) not in hidden and not card.lacks_extra_for(voice.language):
            speakers.append(resolve.Speaker(card, index))

    def speaks(speaker: resolve.Speaker) -> bool:
        own = card.voices[speaker.preset].language
        tags = [own] if own else card.languages
        return not language or any(languages.matches(language, tag) for tag in tags)

    return list(filter(speaks, speakers))


def _with_licences(takes: Sequence[Take]) -> list[Take]:
    """Give a voice that has no licence of its own that of its model."""
    from mynah_cluster.engines import registry

    licences = {model.name: model.licence for model in registry.listings(everything=False)}
    return [replace(take, licence=take.licence or licences.get(take.model)) for take in takes]


def _default_models(language: str | None) -> Sequence[str | None]:
    from mynah_cluster.engines.storage import inventory

    if language is None:
        return [None]
    found = [
        item.name
        for item in inventory.items()
        if item.about.downloaded
        and any(languages.matches(language, t) for t in item.about.languages)
    ]
    if not found:
        raise ConfigError(
            f"no downloaded model speaks {language}; name one with --model, "
            f"from `mynah models --all --language {language}`"
        )
    return found


def _speak(takes: Sequence[Take], arguments: Namespace, announce: bool) -> "Iterator[Audio]":
    """Yield each take's audio, with one model loaded at a time."""
    from mynah_cluster.api import load

    for name, group in groupby(takes, lambda take: take.model):
        model = load(name, slots=1, data_dir=arguments.data_dir, options=model_options(arguments))
        for take in group:
            log.info("%s of %s", take.voice, model.name)
            said_name = re.sub(r"[\W_]+", " ", take.voice)
            text = f"{said_name}.\n\n{take.text}" if announce else take.text
            yield model.synthesize(text, voice=take.voice, language=take.language)


def _write_folder(folder: Path, takes: Sequence[Take], spoken: "Iterable[Audio]") -> list[str]:
    """Write a file for each take, and a page that plays them. Return the files' paths."""
    from mynah_cluster.api import saving

    with saving.failures_named(str(folder)):
        folder.mkdir(parents=True, exist_ok=True)
    names, rows = file_names(takes), []
    for take, name, audio in zip(takes, names, spoken, strict=True):
        audio.save(folder / name)
        cells = take.voice, take.model, take.language, take.licence or ""
        player = f'<audio controls preload="none" src="{html.escape(name)}"></audio>'
        rows.append("<tr><td>" + "<td>".join([*map(html.escape, cells), player]))
    with saving.replacing(str(folder / _PAGE_NAME)) as page:
        page.file.write(_PAGE.format(rows="\n".join(rows)).encode(errors="replace"))
    log.info("to listen, open %s", folder / _PAGE_NAME)
    return [str(folder / name) for name in names]


def file_names(takes: Sequence[Take]) -> list[str]:
    """Name a file for each take. A model's files name its voices, so they may hold anything."""
    names: dict[str, str] = {}
    for take in takes:
        stem = re.sub(r"[^\w-]+", "-", f"{Path(take.model).name[:36]}-{take.voice[:24]}").strip("-")
        if not stem or folded(stem) in names:
            stem += f"_{hashlib.sha256(ascii(take).encode()).hexdigest()[:6]}"
        names[folded(stem)] = f"{stem}.wav"
    return list(names.values())


def _write_file(name: str, audio_format: str, spoken: "Iterable[Audio]") -> list[float]:
    """Write the takes one after another. Return the second at which each starts."""
    from mynah_cluster.api import saving

    rate, starts = 24_000, [0.0]  # the Python API's rate, whichever the model

    def chunks() -> Iterator[bytes]:
        for audio in spoken:
            starts.append(starts[-1] + audio.duration + _PAUSE_SECONDS)
            yield audio.pcm + bytes(2 * round(_PAUSE_SECONDS * rate))

    piped = nullcontext(saving.Output(sys.stdout.buffer))
    with saving.failures_named(name), piped if name == "-" else saving.replacing(name) as output:
        saving.write(output, saving.encoder(audio_format, rate), chunks())
    return [round(start, 2) for start in starts[:-1]]


def _report(
    takes: Sequence[Take], column: str, places: Sequence[object], arguments: Namespace
) -> None:
    rows = list(zip(takes, places, strict=True))
    if arguments.json:
        print_json(samples=[asdict(take) | {column: place} for take, place in rows])
    elif arguments.output != "-":
        print_table(
            ["voice", "model", "language", "licence", column],
            [[t.voice, t.model, t.language, t.licence or "-", str(place)] for t, place in rows],
        )
