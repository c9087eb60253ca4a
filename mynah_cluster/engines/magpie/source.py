"""Get Magpie from NVIDIA's two hub repositories, or from a folder with their two archives."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from mynah_cluster.engines import hub
from mynah_cluster.engines.magpie import releases
from mynah_cluster.engines.magpie.archive import Archive
from mynah_cluster.engines.magpie.convert import convert
from mynah_cluster.engines.magpie.detection import ARCHIVES
from mynah_cluster.engines.magpie.releases import CODEC, MODEL, NAME
from mynah_cluster.engines.magpie.text import extras
from mynah_cluster.engines.published import PublishedModel
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import ModelError, quoted

_LANGUAGES = ("en", "ar", "de", "es", "fr", "hi", "it", "ja", "ko", "pt-BR", "vi", "zh")
_VOICES = ("Aria", "Jason", "John", "Leo", "Sofia")


def listings(everything: bool) -> list[PublishedModel]:
    model = PublishedModel.described(
        f"magpie/{NAME}",
        _LANGUAGES,
        note=f"{len(_VOICES)} voices",
        downloaded=bool(MODEL.cached() and CODEC.cached()),
        licence=releases.LICENCE.partition(",")[0],
        size=1_900_000_000,
        voices=_VOICES,
        files=(MODEL, CODEC),
    )
    return [model]


def prepare_local(path: Path, options: ModelOptions) -> PreparedModel:
    if path.is_file():
        raise ModelError(f"{path} is one archive; name the folder that holds Magpie and its codec")
    archives = [Archive.open(each) for each in sorted(path.glob(ARCHIVES))]
    model = _only(archives, releases.is_model, "Magpie model", MODEL)
    codec = _only(archives, releases.is_codec, "codec", CODEC)
    return _prepare(path.resolve().name, model, codec, options, (path / "STAND-IN").exists())


def prepare_named(name: str, options: ModelOptions) -> PreparedModel:
    if name in releases.RELEASES.values() and name != NAME:
        raise ModelError(f"magpie/{name} is not served: it has another architecture than {NAME}")
    if name != NAME:
        raise ModelError(f"Magpie has no model {quoted(name)}; choose from: {NAME}")
    model, codec = (Archive.open(hub.fetch(file)) for file in (MODEL, CODEC))
    return _prepare(name, model, codec, options, stand_in=False)


def _only(
    archives: list[Archive], fits: Callable[[Archive], bool], role: str, published: hub.HubFile
) -> Archive:
    """Return the one archive whose contents fit the role, whatever its file name."""
    folder, found = archives[0].path.parent, list(filter(fits, archives))
    names = ", ".join(archive.path.name for archive in found or archives)
    if not found:
        raise ModelError(
            f"{folder} has no {role}, only {names}; add {published.path} from {published.repo}"
        )
    if len(found) > 1:
        raise ModelError(f"{folder} has more than one {role}: {names}; keep one")
    return found[0]


def _prepare(
    name: str, model: Archive, codec: Archive, options: ModelOptions, stand_in: bool
) -> PreparedModel:
    releases.check_model(model)
    releases.check_codec(codec)
    prepared = convert(name, model, codec, options, stand_in)
    card = replace(prepared.card, licence=releases.LICENCE, missing_extras=extras.missing())
    return replace(prepared, card=card)
