"""`pocket-tts` in its int8 mode, as a peer for `mynah bench --peer`.

python benchmarks/pocket_reference.py FOLDER
"""

import json
import logging
import sys
import time
import warnings
from itertools import cycle
from pathlib import Path

from pocket_tts import TTSModel


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    texts = cycle(json.loads(input())["texts"])
    model = TTSModel.load_model(config=folder / "config.yaml", quantize=True)
    voice = model.get_state_for_audio_prompt(folder / "embeddings" / "alba.safetensors")
    model.generate_audio(voice, next(texts))
    print("ready", flush=True)
    for line in sys.stdin:
        start, samples = time.monotonic(), 0
        while (elapsed := time.monotonic() - start) < float(line):
            samples += len(model.generate_audio(voice, next(texts)))
        print(samples / model.sample_rate / elapsed, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
