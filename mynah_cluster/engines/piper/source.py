"""Get a Piper voice from the rhasspy/piper-voices repository, or from a local file."""

import json
import logging
import re
import unicodedata
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
from msgspec import Struct

from mynah_cluster.engines import hub
from mynah_cluster.engines.piper.convert import convert
from mynah_cluster.engines.piper.detection import graph_at
from mynah_cluster.engines.published import PublishedModel
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import HubError, ModelError, first_line, quoted

_REPO = "rhasspy/piper-voices"
_INDEX = hub.HubFile(_REPO, "voices.json")
_NAME = re.compile(r"(?P<locale>(?P<language>[a-z]+)_[A-Z]+)-(?P<voice>\w+)-(?P<quality>\w+)")
# With their sizes. All were trained on recordings in the public domain.
_SUGGESTED = {
    "en_US-ljspeech-medium": 63_531_379,
    "en_US-john-medium": 63_531_379,
    "en_GB-cori-high": 114_219_352,
}
_LICENCE_LINE = re.compile(r"^[*\- \t]*licen[cs]e:[ \t]*(\S.*)", re.IGNORECASE | re.MULTILINE)

log = logging.getLogger(__name__)


class _File(Struct):
    """A file's entry in the repository's index."""

    size_bytes: int | None = None


class _Voice(Struct):
    """The fields that we list, of a voice's entry in the index or of its own config."""

    files: dict[str, _File] = {}
    dataset: str | None = None
    speaker_id_map: dict[str, int] = {}


def listings(everything: bool) -> list[PublishedModel]:
    index = _index(refresh=everything)
    names = {*_SUGGESTED, *(path.stem for path in hub.cached_files(_REPO, "**/*.onnx"))}
    names.update(path.name.partition(".")[0] for path in hub.cached_files(_REPO, "**/*.onnx.json"))
    return [
        _listing(parts, index.get(name, _Voice()))
        for name in sorted(names.union(index) if everything else names)
        if (parts := _NAME.fullmatch(name))
    ]


def _index(refresh: bool) -> dict[str, _Voice]:
    """Read the list of voices. Without `refresh` there is no request, and it may be empty."""
    path = _INDEX.cached()
    try:
        path = hub.fetch(_INDEX, refresh=True, quiet=True) if refresh else path
    except HubError as error:
        if path is None:
            raise HubError(f"cannot list Piper's voices: {error}") from None
        log.warning("Piper's list of voices may be out of date: %s", error)
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, _Voice]) if path else {}
    except (OSError, ValueError) as error:
        if refresh:
            raise HubError(f"cannot read Piper's voices in {path}: {first_line(error)}") from None
        return {}


def _listing(parts: re.Match[str], voice: _Voice) -> PublishedModel:
    graph, config, card = _hub_file(parts, ".onnx"), _hub_file(parts, ".onnx.json"), _card(parts)
    size = voice.files.get(graph.path, _File()).size_bytes or _SUGGESTED.get(parts[0])
    if path := config.cached():
        with suppress(OSError, ValueError):  # which preparing it reports
            voice = msgspec.convert(json.loads(path.read_bytes()), _Voice)
    speakers = tuple(voice.speaker_id_map) if len(voice.speaker_id_map) > 1 else ()
    weights = graph.cached()
    return PublishedModel.described(
        f"piper/{parts[0]}",
        [parts["locale"].replace("_", "-")],
        note=f"{parts['quality']} quality" + (f", {len(speakers)} voices" if speakers else ""),
        downloaded=weights is not None,
        licence=_licence(card) or ("public domain" if parts[0] in _SUGGESTED else None),
        licence_file=card,
        size=weights.stat().st_size if weights else size,
        voices=speakers or (voice.dataset or parts["voice"],),
        files=(graph, config, card),
    )


def _licence(card: hub.HubFile) -> str | None:
    """Return the licence that a downloaded model card gives for the voice's recordings."""
    path = card.cached()
    found = _LICENCE_LINE.search(path.read_text("utf-8", "replace")) if path else None
    return found[1].strip() if found else None


def prepare_local(path: Path, options: ModelOptions) -> PreparedModel:
    graph = graph_at(path) or path
    beside = [graph.with_name(f"{graph.name}.json"), graph.with_suffix(".json")]
    config = next(filter(Path.is_file, beside), None)
    if config is None:
        raise ModelError(f"{graph} needs its config beside it, as {beside[0].name}")
    return convert(graph.stem, graph, config, options)


def prepare_named(name: str, options: ModelOptions) -> PreparedModel:
    name = unicodedata.normalize("NFC", name)
    advice = f"names look like piper/{next(iter(_SUGGESTED))}, and `mynah models --all` lists them"
    parts = _NAME.fullmatch(name)
    if parts is None:
        raise ModelError(f"Piper has no voice or file {quoted(name)}; {advice}")
    try:
        config = hub.fetch(_hub_file(parts, ".onnx.json"))
    except hub.MissingFileError:
        raise ModelError(f"the hub has no voice {name} in {_REPO}; {advice}") from None
    if not (graph := _hub_file(parts, ".onnx")).cached():
        with suppress(HubError):  # only `mynah models` reads it
            hub.fetch(_card(parts), quiet=True)
    return convert(name, hub.fetch(graph), config, options)


def _card(parts: re.Match[str]) -> hub.HubFile:
    graph = _hub_file(parts, ".onnx")
    return replace(graph, path=f"{graph.path.rpartition('/')[0]}/MODEL_CARD")


def _hub_file(parts: re.Match[str], suffix: str) -> hub.HubFile:
    folder = "/".join(parts.group("language", "locale", "voice", "quality"))
    return hub.HubFile(_REPO, f"{folder}/{parts[0]}{suffix}")
