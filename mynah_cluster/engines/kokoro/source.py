"""Where Kokoro comes from: its ONNX repository on the hub, or a folder laid out as that is."""

import logging
from pathlib import Path

from mynah_cluster.engines import hub
from mynah_cluster.engines.kokoro import voices
from mynah_cluster.engines.seam import Listing, ModelOptions, PreparedModel
from mynah_cluster.errors import HubError, ModelError, quoted

NAME = "v1.0"
REPO = "onnx-community/Kokoro-82M-v1.0-ONNX"
REVISION = "1939ad2a8e416c0acfeecc08a694d14ef25f2231"
GRAPH = hub.HubFile(REPO, "onnx/model.onnx", REVISION)
TOKENIZER = hub.HubFile(REPO, "tokenizer.json", REVISION)

_VOICES = "voices/[!.]*.bin"  # macOS leaves a hidden ._name beside each file that it copies
_LAYOUT = f"{GRAPH.path}, {TOKENIZER.path} and voices/*.bin"

log = logging.getLogger(__name__)


def voice_file(name: str) -> hub.HubFile:
    return hub.HubFile(REPO, f"voices/{name}.bin", REVISION)


def listings(everything: bool) -> list[Listing]:
    downloaded = all(file.cached() for file in (GRAPH, TOKENIZER, voice_file(voices.DEFAULT)))
    note = f"8 languages, {len(voices.PUBLISHED)} voices"
    return [Listing(f"kokoro/{NAME}", "multilingual", note, downloaded)]


def recognises(path: Path) -> bool:
    """Also what is only a part of such a folder, so that the error can name what it lacks."""
    if path.is_file():
        is_meant = "kokoro" in path.name.lower() or _has_parts(_folder_of(path))
        return path.suffix == ".onnx" and is_meant and not _has_piper_config(path)
    if any(map(_has_piper_config, path.glob("*.onnx"))):
        return False
    return path.is_dir() and ((path / GRAPH.path).is_file() or _has_parts(_folder_of(path)))


def prepare_local(path: Path, options: ModelOptions) -> PreparedModel:
    folder = _folder_of(path)
    graph, tokenizer = folder / GRAPH.path, folder / TOKENIZER.path
    if path.is_file() and path.absolute() != graph:
        raise ModelError(
            f"{path} is not served: name kokoro/{NAME}, or a folder with {_LAYOUT} from {REPO}"
        )
    files = {file.stem: file for file in folder.glob(_VOICES)}
    parts = {GRAPH.path: graph.is_file(), TOKENIZER.path: tokenizer.is_file()}
    if missing := [part for part, there in (parts | {"voices/*.bin": files}).items() if not there]:
        raise ModelError(f"{folder} has no {' and no '.join(missing)}; add that from {REPO}")
    if unlettered := sorted(name for name in files if voices.language_of(name) is None):
        log.info(
            "these voices speak %s, as their names begin with no language's letter, like bf_: %s",
            *(voices.UNLETTERED_LANGUAGE, ", ".join(unlettered)),
        )
    in_order = {name: files[name] for name in voices.ordered(files)}
    return _converted(folder.resolve().name, graph, tokenizer, in_order, options)


def prepare_named(name: str, options: ModelOptions) -> PreparedModel:
    if name != NAME:
        raise ModelError(f"Kokoro has no model {quoted(name)}; choose from: {NAME}")
    # The small files first, so that a refusal does not come after 325 MB.
    tokenizer, files = hub.fetch(TOKENIZER), _fetched_voices()
    return _converted(name, hub.fetch(GRAPH), tokenizer, files, options)


def _converted(
    name: str, graph: Path, tokenizer: Path, files: dict[str, Path], options: ModelOptions
) -> PreparedModel:
    # Imported late: the registry asks this module about every other engine's models too.
    from mynah_cluster.engines.kokoro.convert import convert

    for file in files.values():
        voices.read(file)
    return convert(name, graph, tokenizer, files, options)


def _fetched_voices() -> dict[str, Path]:
    """After one failure, only those that are in the cache."""
    files: dict[str, Path] = {}
    failure = None
    for name in voices.PUBLISHED:
        if failure is None or voice_file(name).cached():
            try:
                files[name] = hub.fetch(voice_file(name))
            except HubError as error:
                failure = error
    if not files:
        raise HubError(
            f"its voices were refused or could not be reached: {failure}. Name a folder instead, "
            f"with {_LAYOUT}. The first two are in {REPO}, and the voices are also in its makers' "
            "npm package: `npm pack kokoro-js`"
        )
    if failure:
        log.warning("kokoro/%s has only %d of its voices: %s", NAME, len(files), failure)
    return files


def _folder_of(path: Path) -> Path:
    """The model's folder, given that, its onnx folder or a file in either."""
    folder = (path.parent if path.is_file() else path).absolute()
    is_inner = folder.name == "onnx" and not (folder / GRAPH.path).exists()
    return folder.parent if is_inner else folder


def _has_parts(folder: Path) -> bool:
    has_graphs = (folder / "onnx").is_dir()
    return any(folder.glob(_VOICES)) or (has_graphs and (folder / TOKENIZER.path).is_file())


def _has_piper_config(graph: Path) -> bool:
    return graph.with_suffix(".json").is_file() or graph.with_suffix(".onnx.json").is_file()
