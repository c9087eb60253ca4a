"""Download and convert models, so that they later start with no network."""

import textwrap
from argparse import ArgumentParser, Namespace
from collections import defaultdict

import msgspec

from mynah_cluster.catalog import ModelCard, install_extra
from mynah_cluster.cli.options import MODEL_HELP, add_model_options, model_options
from mynah_cluster.table import add_json_flag, print_json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("models", nargs="*", metavar="MODEL", help=MODEL_HELP)
    add_json_flag(parser)
    add_model_options(parser)


def run(arguments: Namespace) -> None:
    from mynah_cluster.engines import registry

    options = model_options(arguments, runs=False)
    cards = (registry.prepare(name, options).card for name in arguments.models or [None])
    if arguments.json:
        print_json(models=list(map(_fields, cards)))
    else:
        for card in cards:
            _describe(card)


def _fields(card: ModelCard) -> dict[str, object]:
    names = "name", "languages", "precision", "licence", "missing_extras", "voices"
    return {name: msgspec.to_builtins(getattr(card, name)) for name in names}


def _describe(card: ModelCard) -> None:
    print(f"{card.name} is ready: {', '.join(card.languages)}, {card.precision}")
    if card.licence:
        print(f"  licence: {card.licence}")
    for language in card.missing_extras:
        print(f"  for {language} too: {install_extra(language)}")
    groups = defaultdict(list)
    for voice in card.voices:
        language = f"{voice.language} " if voice.language else ""
        licence = f" (licence: {voice.licence})" if voice.licence else ""
        groups[f"{language}voices{licence}"].append(voice.name)
    for heading, voices in groups.items():
        line = f"{heading}: {', '.join(voices)}"
        print(textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="    "))
