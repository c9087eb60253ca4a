"""Get Breeze from BreezeBlue's hub repository, or from a folder that is laid out as that is."""

import logging
from pathlib import Path

from mynah_cluster.engines import host_memory, hub
from mynah_cluster.engines.breeze import checkpoint, memory
from mynah_cluster.engines.breeze.checkpoint import Checkpoint, Locate
from mynah_cluster.engines.breeze.config import Config
from mynah_cluster.engines.breeze.convert import convert
from mynah_cluster.engines.breeze.detection import CODEC_FOLDER, INDEX
from mynah_cluster.engines.breeze.settings import LICENCE, NAME
from mynah_cluster.engines.published import PublishedModel
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import ModelError, quoted

REPO, REVISION = "BreezeBlue/Breeze-TTS-2", "c1c8ca18b70b30822735633991d9ebf4898e47d4"
_LAST_FILE = "model-00002-of-00002.safetensors"  # in the order of download
_FILES = (
    *(INDEX, checkpoint.CONFIG, checkpoint.TOKENIZER, "model-*-of-*.safetensors"),
    *(f"{CODEC_FOLDER}/{checkpoint.CONFIG}", checkpoint.CODEC_WEIGHTS),
)

log = logging.getLogger(__name__)


def listings(everything: bool) -> list[PublishedModel]:
    model = PublishedModel.described(
        f"breeze/{NAME}",
        ("en", "zh"),
        note="instructions and cloning",
        downloaded=_is_downloaded(),
        licence="non-commercial (BreezeBlue)",
        size=7_700_000_000,
        voices=("default",),
        files=tuple(map(_file, _FILES)),
    )
    return [model]


def prepare_local(path: Path, options: ModelOptions) -> PreparedModel:
    def locate(name: str) -> Path:
        if not (path / name).is_file():
            raise ModelError(f"{path} has no {name}; get it from {REPO}")
        return path / name

    return _prepare(path.resolve().name, locate, options, (path / "STAND-IN").exists())


def prepare_named(name: str, options: ModelOptions) -> PreparedModel:
    if name != NAME:
        raise ModelError(f"Breeze has no model {quoted(name)}; choose from: {NAME}")
    if not _is_downloaded():
        log.warning("breeze/%s is under the %s", NAME, LICENCE)
    return _prepare(name, lambda path: hub.fetch(_file(path)), options, stand_in=False)


def _prepare(name: str, locate: Locate, options: ModelOptions, stand_in: bool) -> PreparedModel:
    """Check the memory first, which takes only the config, and then get the weights."""
    name, precision = f"breeze/{name}", options.precision or "int8"
    config = checkpoint.read_json(locate(checkpoint.CONFIG), Config)
    needs = memory.needed(config, precision, options.device)
    host_memory.require([host_memory.Workers(f"{name} in {precision}", needs, count=1, slots=1)])
    return convert(name, Checkpoint.read(locate), options, stand_in)


def _file(path: str) -> hub.HubFile:
    return hub.HubFile(REPO, path, REVISION)


def _is_downloaded() -> bool:
    return _file(_LAST_FILE).cached() is not None
