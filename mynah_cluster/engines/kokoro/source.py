"""Get Kokoro from its ONNX repository on the hub, or from a folder with the same layout."""

import logging
from pathlib import Path

from mynah_cluster.engines import hub
from mynah_cluster.engines.kokoro import voices
from mynah_cluster.engines.kokoro.convert import convert
from mynah_cluster.engines.kokoro.detection import (
    GRAPH_PATH,
    TOKENIZER_PATH,
    VOICE_PATHS,
    folder_of,
)
from mynah_cluster.engines.kokoro.phonemes import LANGUAGES
from mynah_cluster.engines.published import PublishedModel
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import HubError, ModelError, quoted

NAME = "v1.0"
REPO = "onnx-community/Kokoro-82M-v1.0-ONNX"
REVISION = "1939ad2a8e416c0acfeecc08a694d14ef25f2231"
GRAPH = hub.HubFile(REPO, GRAPH_PATH, REVISION)
TOKENIZER = hub.HubFile(REPO, TOKENIZER_PATH, REVISION)

_LAYOUT = f"{GRAPH.path}, {TOKENIZER.path} and voices/*.bin"

log = logging.getLogger(__name__)


def voice_file(name: str) -> hub.HubFile:
    return hub.HubFile(REPO, f"voices/{name}.bin", REVISION)


def listings(everything: bool) -> list[PublishedModel]:
    model = PublishedModel.described(
        f"kokoro/{NAME}",
        tuple(LANGUAGES.values()),
        note=f"{len(voices.PUBLISHED)} voices",
        downloaded=all(file.cached() for file in (GRAPH, TOKENIZER, voice_file(voices.DEFAULT))),
        licence=voices.LICENCE,
        size=325_532_232,
        voices=voices.PUBLISHED,
        files=(GRAPH, TOKENIZER, *map(voice_file, voices.PUBLISHED)),
    )
    return [model]


def prepare_local(path: Path, options: ModelOptions) -> PreparedModel:
    folder = folder_of(path)
    graph, tokenizer = folder / GRAPH.path, folder / TOKENIZER.path
    if path.is_file() and path.absolute() != graph:
        raise ModelError(
            f"{path} is not served: name kokoro/{NAME}, or a folder with {_LAYOUT} from {REPO}"
        )
    files = {file.stem: file for file in folder.glob(VOICE_PATHS)}
    parts = {GRAPH.path: graph.is_file(), TOKENIZER.path: tokenizer.is_file()}
    if missing := [part for part, there in (parts | {"voices/*.bin": files}).items() if not there]:
        raise ModelError(f"{folder} has no {' and no '.join(missing)}; add that from {REPO}")
    if unprefixed := sorted(name for name in files if voices.language_of(name) is None):
        log.info(
            "these voices speak %s, as their names begin with no language's letter, like bf_: %s",
            *(voices.DEFAULT_LANGUAGE, ", ".join(unprefixed)),
        )
    in_order = {name: files[name] for name in voices.ordered(files)}
    return convert(folder.resolve().name, graph, tokenizer, in_order, options)


def prepare_named(name: str, options: ModelOptions) -> PreparedModel:
    if name != NAME:
        raise ModelError(f"Kokoro has no model {quoted(name)}; choose from: {NAME}")
    # The small files first, so that a refusal does not come after 325 MB.
    tokenizer, files = hub.fetch(TOKENIZER), _fetch_voices()
    return convert(name, hub.fetch(GRAPH), tokenizer, files, options)


def _fetch_voices() -> dict[str, Path]:
    files, failure = hub.fetch_available({name: voice_file(name) for name in voices.PUBLISHED})
    if not files:
        raise HubError(
            f"its voices were refused or could not be reached: {failure}. Name a folder instead, "
            f"with {_LAYOUT}. The first two are in {REPO}, and the voices are also in its makers' "
            "npm package: `npm pack kokoro-js`"
        )
    if failure:
        log.warning("kokoro/%s has only %d of its voices: %s", NAME, len(files), failure)
    return files
