"""Get a Piper voice from the rhasspy/piper-voices repository, or from a local file."""

import json
import logging
import re
import unicodedata
from pathlib import Path

from mynah_cluster.engines import hub
from mynah_cluster.engines.piper.convert import convert
from mynah_cluster.engines.piper.detection import graph_at
from mynah_cluster.engines.seam import Listing, ModelOptions, PreparedModel
from mynah_cluster.errors import HubError, ModelError, quoted

_REPO = "rhasspy/piper-voices"
_INDEX = hub.HubFile(_REPO, "voices.json")
_NAME = re.compile(r"(?P<locale>(?P<language>[a-z]+)_[A-Z]+)-(?P<voice>\w+)-(?P<quality>\w+)")
_SUGGESTED = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")

log = logging.getLogger(__name__)


def listings(everything: bool) -> list[Listing]:
    names = {*_SUGGESTED, *(path.stem for path in hub.cached_files(_REPO, "**/*.onnx"))}
    if everything:
        try:
            index = hub.fetch(_INDEX, refresh=True)
        except HubError as error:
            if (cached := _INDEX.cached()) is None:
                raise HubError(f"cannot list Piper's voices: {error}") from None
            log.warning("Piper's list of voices may be out of date: %s", error)
            index = cached
        names.update(json.loads(index.read_bytes()))
    return [
        Listing(
            f"piper/{name}",
            parts["locale"].replace("_", "-"),
            f"{parts['quality']} quality",
            downloaded=bool(_hub_file(parts, ".onnx").cached()),
        )
        for name in sorted(names)
        if (parts := _NAME.fullmatch(name))
    ]


def prepare_local(path: Path, options: ModelOptions) -> PreparedModel:
    graph = graph_at(path) or path
    beside = [graph.with_name(f"{graph.name}.json"), graph.with_suffix(".json")]
    config = next(filter(Path.is_file, beside), None)
    if config is None:
        raise ModelError(f"{graph} needs its config beside it, as {beside[0].name}")
    return convert(graph.stem, graph, config, options)


def prepare_named(name: str, options: ModelOptions) -> PreparedModel:
    name = unicodedata.normalize("NFC", name)
    advice = f"names look like piper/{_SUGGESTED[0]}, and `mynah models --all` lists them"
    parts = _NAME.fullmatch(name)
    if parts is None:
        raise ModelError(f"Piper has no voice or file {quoted(name)}; {advice}")
    try:
        config = hub.fetch(_hub_file(parts, ".onnx.json"))
    except hub.MissingFileError:
        raise ModelError(f"the hub has no voice {name} in {_REPO}; {advice}") from None
    return convert(name, hub.fetch(_hub_file(parts, ".onnx")), config, options)


def _hub_file(parts: re.Match[str], suffix: str) -> hub.HubFile:
    folder = "/".join(parts.group("language", "locale", "voice", "quality"))
    return hub.HubFile(_REPO, f"{folder}/{parts[0]}{suffix}")
