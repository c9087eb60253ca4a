"""Kokoro's voices: their names, their languages and their files of style vectors."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mynah_cluster.catalog import Voice
from mynah_cluster.engines.kokoro.phonemes import LANGUAGES
from mynah_cluster.errors import ModelError
from mynah_cluster.runtime.arrays import Floats

ROWS, WIDTH = 510, 256  # a style vector for each number of phonemes
DEFAULT = "af_heart"
LICENCE = "Apache-2.0"
DEFAULT_LANGUAGE = LANGUAGES["a"]

# A request that names only a language gets its first voice here.
_PUBLISHED = """
af_heart af_alloy af_aoede af_bella af_jessica af_kore af_nicole af_nova af_river af_sarah af_sky
am_adam am_echo am_eric am_fenrir am_liam am_michael am_onyx am_puck am_santa
bf_emma bf_alice bf_isabella bf_lily bm_daniel bm_fable bm_george bm_lewis
ef_dora em_alex em_santa
ff_siwis
hf_alpha hf_beta hm_omega hm_psi
if_sara im_nicola
jf_alpha jf_gongitsune jf_nezumi jf_tebukuro jm_kumo
pf_dora pm_alex pm_santa
zf_xiaobei zf_xiaoni zf_xiaoxiao zf_xiaoyi zm_yunjian zm_yunxi zm_yunxia zm_yunyang
"""
PUBLISHED = tuple(_PUBLISHED.split())

_ROW_BYTES = WIDTH * 4
_MAX_ROWS = 512  # as the hub's af.bin has. No segment is long enough to reach the last two.
_LANGUAGE_PREFIX = re.compile(rf"([{''.join(LANGUAGES)}])[fm](?:_|$)")
_OTHER_FORMATS = {
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    b"PK\x03\x04": "a PyTorch or NumPy archive; save the tensor as raw float32",
    b"\x93NUMPY": "a .npy file; save the array as raw float32",
}


def read(path: Path) -> Floats:
    """Read a voice's style vectors, as [510, 256]. Raises ModelError, which names the file."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_ROWS * _ROW_BYTES + 1)
    except OSError as error:
        raise ModelError(f"cannot read the voice {path}: {error.strerror}") from None
    for start, what in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise ModelError(f"{path} is not a Kokoro voice, but {what}")
    if len(data) % _ROW_BYTES or len(data) < ROWS * _ROW_BYTES:
        raise ModelError(
            f"{path} is truncated or not a Kokoro voice: it has {path.stat().st_size:,} bytes, and "
            f"{ROWS} x {WIDTH} float32 values take {ROWS * _ROW_BYTES:,}; replace or delete it"
        )
    styles = np.frombuffer(data, "<f4", ROWS * WIDTH).reshape(ROWS, WIDTH).astype(np.float32)
    if not np.isfinite(styles).all():
        raise ModelError(f"{path} is damaged: some values are not finite; replace or delete it")
    if not styles.any(axis=1).all():
        raise ModelError(f"{path} is damaged: some rows are all zeros; replace or delete it")
    return styles


def language_of(name: str) -> str | None:
    """Return the language that the first letter of a name like "ef_dora" gives, or None."""
    prefix = _LANGUAGE_PREFIX.match(name.lower())
    return LANGUAGES[prefix[1]] if prefix else None


def ordered(names: Iterable[str]) -> list[str]:
    """Sort names: the published voices in their usual order, and then any others by name."""
    present = set(names)
    return [*(name for name in PUBLISHED if name in present), *sorted(present - set(PUBLISHED))]


def described(names: Iterable[str]) -> tuple[Voice, ...]:
    """Return the voices for the model card. The licence of a user's own file is not known."""
    return tuple(
        Voice(
            name,
            licence=LICENCE if name in PUBLISHED else None,
            language=language_of(name) or DEFAULT_LANGUAGE,
        )
        for name in names
    )


def default(names: Iterable[str]) -> int:
    """Return the index of the default voice."""
    return next((index for index, name in enumerate(names) if name == DEFAULT), 0)
