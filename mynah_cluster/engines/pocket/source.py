"""Get a Pocket model from Kyutai's two hub repositories, or from a local folder."""

import logging
from pathlib import Path

from mynah_cluster.engines import hub
from mynah_cluster.engines.pocket import folder
from mynah_cluster.engines.pocket.convert import PocketFiles, convert
from mynah_cluster.engines.pocket.releases import (
    GATED_REPO,
    RELEASES,
    VOICE_LICENCES,
    Release,
)
from mynah_cluster.engines.published import PublishedModel
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import HubError, ModelError, quoted

_LICENCE = "CC-BY-4.0"  # of the weights. Each voice has its own

log = logging.getLogger(__name__)


def listings(everything: bool) -> list[PublishedModel]:
    return [_listing(RELEASES[name]) for name in sorted(RELEASES)]


def _listing(release: Release) -> PublishedModel:
    weights = release.gated_weights.cached() or release.open_weights.cached()
    voices = map(release.voice, VOICE_LICENCES)
    return PublishedModel.described(
        f"pocket/{release.name}",
        [release.language.tag],
        note=release.note,
        downloaded=weights is not None,
        licence=_LICENCE,
        size=weights.stat().st_size if weights else _usual_size(release),
        voices=tuple(sorted(VOICE_LICENCES)),
        files=(release.gated_weights, release.open_weights, release.tokenizer, *voices),
    )


def _usual_size(release: Release) -> int | None:
    """Return the size of the weights of a release of this shape, where that is known."""
    if release.millions:
        return {18: 112_000_000}.get(release.millions)
    if release.name.endswith("_24l"):
        return 1_300_000_000 if release.language.tag == "en" else 672_000_000
    return 219_000_000


def prepare_local(path: Path, options: ModelOptions) -> PreparedModel:
    return convert(folder.read_folder(path), options)


def prepare_named(name: str, options: ModelOptions) -> PreparedModel:
    if name not in RELEASES:
        raise ModelError(f"Pocket has no model {quoted(name)}; choose from: {', '.join(RELEASES)}")
    release = RELEASES[name]
    weights = _weights(release)
    tokenizer = hub.fetch(release.tokenizer)
    files = PocketFiles(
        name, release.language, release.config, weights, tokenizer, _voices(release)
    )
    return convert(files, options)


def _weights(release: Release) -> Path:
    """Fetch the gated weights, which can clone, if the token allows. Else fetch the open ones."""
    if not (release.gated_weights.cached() or hub.has_token()):
        return hub.fetch(release.open_weights)
    has_open = release.open_weights.cached() is not None
    try:
        return hub.fetch(release.gated_weights, has_substitute=has_open)
    except HubError as error:
        if not (has_open or isinstance(error, hub.RefusedError)):
            raise
        weights = hub.fetch(release.open_weights)
        log.info(
            "using Pocket's open weights, which cannot clone voices: %s. "
            "The terms of %s must be accepted for your token to open it.",
            *(error, GATED_REPO),
        )
        return weights


def _voices(release: Release) -> dict[str, Path]:
    default = release.language.default_voice
    voices = {default: hub.fetch(release.voice(default))}
    files = {name: release.voice(name) for name in VOICE_LICENCES}
    others, failure = hub.fetch_available(files, optional=True)  # not every release has them all
    voices |= others
    if failure:
        log.warning("pocket/%s has only %d of its voices: %s", release.name, len(voices), failure)
    return voices
