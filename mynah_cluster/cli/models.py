"""List the models that --model accepts, with their languages, sizes and licences."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mynah_cluster.cli import languages
from mynah_cluster.table import add_json_flag, format_size, print_json, print_table

if TYPE_CHECKING:
    from mynah_cluster.engines.storage.inventory import Item

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--all", action="store_true", help="ask the hub for every Piper voice")
    add("--language", metavar="TAG", help="only the models that speak it, such as de or pt-BR")
    add("--downloaded", action="store_true", help="only the models that take room on this disk")
    text = "ask the hub for the licences that are not shown: one small file for each Piper voice"
    add("--licences", "--licenses", action="store_true", help=text)
    add_json_flag(parser)


def run(arguments: Namespace) -> None:
    items = _chosen(arguments)
    if arguments.licences:
        _fetch_licences(items)
        items = _chosen(arguments)
    if arguments.json:
        print_json(models=list(map(_fields, items)))
        return
    if items:
        header = ["model", "language", "downloaded", "size", "on disk", "licence", "about"]
        print_table(header, list(map(_row, items)))
    else:
        log.info("no model matches")
    if not (arguments.all or arguments.downloaded):
        print("\nPiper has voices in dozens of languages: `mynah models --all` lists them.")
    if any(item.about.licence_file and not item.about.licence for item in items):
        print("\nEach Piper voice has its own licence: add --licences to look them up.")


def _chosen(arguments: Namespace) -> "list[Item]":
    from mynah_cluster.engines.storage import inventory

    wanted = None if arguments.language is None else languages.parse(arguments.language)
    return [
        item
        for item in inventory.items(everything=arguments.all)
        if not wanted or any(languages.matches(wanted, tag) for tag in item.about.languages)
        if not arguments.downloaded or item.about.downloaded or item.conversions
    ]


def _fetch_licences(items: "Sequence[Item]") -> None:
    from mynah_cluster.engines import hub

    unknown = (item.about for item in items if not item.about.licence)
    files = {model.name: model.licence_file for model in unknown if model.licence_file}
    if failure := hub.fetch_available(files, optional=True, quiet=True)[1]:
        log.warning("some licences are not shown: %s", failure)


def _role(item: "Item") -> str | None:
    from mynah_cluster.engines import registry

    return {registry.DEFAULT_MODEL: "default", registry.FALLBACK_MODEL: "fallback"}.get(item.name)


def _row(item: "Item") -> list[str]:
    about, on_disk = item.about, item.downloaded_bytes + item.converted_bytes
    notes = [
        "in use" if item.in_use else "",
        about.note,
        f"the {role}" if (role := _role(item)) else "",
        f"in {' '.join(about.languages)}" if about.language == "multilingual" else "",
    ]
    return [
        item.name,
        about.language,
        "yes" if about.downloaded else "no",
        format_size(about.size) if about.size else "-",
        format_size(on_disk) if on_disk else "-",
        _shortened(about.licence or "-"),
        ", ".join(filter(None, notes)),
    ]


def _shortened(licence: str, width: int = 32) -> str:
    return licence if len(licence) <= width else f"{licence[: width - 3]}..."


def _fields(item: "Item") -> dict[str, object]:
    about = item.about
    return {
        "name": item.name,
        "served_as": about.name,
        "local": item.path is not None,
        "role": _role(item),
        "languages": about.languages,
        "voices": about.voices,
        "licence": about.licence,
        "about": about.note,
        "size_bytes": about.size,
        "downloaded": about.downloaded,
        "downloaded_bytes": item.downloaded_bytes,
        "converted_bytes": item.converted_bytes,
        "in_use": item.in_use,
    }
