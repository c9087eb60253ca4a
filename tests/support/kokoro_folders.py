"""A Kokoro folder with the real graph. The hub may refuse the voices, so these are seeded."""

import sys
from pathlib import Path

import numpy as np

from mynah_cluster.engines import hub

REPO = "onnx-community/Kokoro-82M-v1.0-ONNX"
REVISION = "1939ad2a8e416c0acfeecc08a694d14ef25f2231"
VOICES = ("af_heart", "af_bella", "af_sky", "af_alloy", "bf_emma", "ef_dora", "jf_alpha")


def write(folder, voices=VOICES):
    for name in ("onnx/model.onnx", "tokenizer.json"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(hub.fetch(hub.HubFile(REPO, name, REVISION)))
    (folder / "voices").mkdir()
    for seed, name in enumerate(voices):
        styles(seed).tofile(folder / "voices" / f"{name}.bin")
    return folder


def styles(seed):
    """Draw a voice's styles: one vector that varies a little with the text's length."""
    rng = np.random.default_rng(seed)
    return (rng.normal(0, 0.05, 256) + rng.normal(0, 0.005, (510, 256))).astype("<f4")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
