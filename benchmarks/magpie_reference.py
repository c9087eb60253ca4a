"""Benchmark NeMo's MagpieTTS and NanoCodec on one thread. It needs the `nemo` extra.

    python -m benchmarks.magpie_reference peer FOLDER    a peer for `mynah bench --peer`
    python -m benchmarks.magpie_reference codec FOLDER   its codec alone, in turns with ours

The peer runs `infer_batch` with its key-value cache on, guided, and through the codec. It is given
one sentence at a time, which favours it: its steps get slower as an utterance grows longer.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from itertools import cycle
from pathlib import Path

import numpy as np
import sentencex

from mynah_cluster.engines.magpie.archive import Archive
from tests.reference.magpie import oracle
from tests.support import magpie_stand_in, nanocodec_parity

SAMPLE_RATE = 22_050
CODEC_FRAMES, CODEC_ROUNDS, CODEC_BATCH = 64, 5, 4


def peer(folder: Path) -> None:
    texts = json.loads(input())["texts"]
    sentences = cycle([each.strip() for text in texts for each in sentencex.segment("en", text)])
    with redirect_stdout(sys.stderr):
        model = oracle.load(folder)

    def speak(text: str) -> int:
        return int(oracle.infer(model, oracle.tokens(model, text)).predicted_audio_lens)

    speak("Ready.")
    print("ready", flush=True)
    for line in sys.stdin:
        start, samples = time.monotonic(), 0
        while (elapsed := time.monotonic() - start) < float(line):
            samples += speak(next(sentences))
        print(samples / SAMPLE_RATE / elapsed, flush=True)


def codec(folder: Path) -> None:
    theirs, archive = oracle.load_codec(folder), Archive.open(folder / magpie_stand_in.CODEC)
    with tempfile.TemporaryDirectory() as scratch:
        graph = nanocodec_parity.compiled(Path(scratch), archive.tensors, archive.config)
        ours = nanocodec_parity.opened(graph)
    codes = nanocodec_parity.codes(CODEC_FRAMES)

    def streamed(rows: int) -> int:
        calls = np.repeat(codes.reshape(-1, 1, 2, codes.shape[1]), rows, axis=1)
        return sum(ours.run(range(rows), 2, {"codes": each}).size for each in calls)

    candidates: dict[str, Callable[[], int]] = {
        "NeMo, whole": lambda: oracle.decode(theirs, codes).size,
        "ours, streamed, 1 row": lambda: streamed(1),
        f"ours, streamed, {CODEC_BATCH} rows": lambda: streamed(CODEC_BATCH),
    }
    rates: dict[str, list[float]] = {name: [] for name in candidates}
    for _ in range(CODEC_ROUNDS):
        for name, decode in candidates.items():
            start = time.process_time()
            rates[name].append(decode() / SAMPLE_RATE / (time.process_time() - start))
    for name, measured in rates.items():
        print(f"{name:24} {statistics.median(measured):.2f} audio seconds a CPU second")


if __name__ == "__main__":
    {"peer": peer, "codec": codec}[sys.argv[1]](Path(sys.argv[2]))
