"""`pocket-tts` in its int8 mode, or `piper-tts`, on one thread.

    python benchmarks/reference.py peer MODEL          a peer for `mynah bench --peer`
    python benchmarks/reference.py first-audio MODEL   the median seconds to the first chunk
    python benchmarks/reference.py serve FOLDER PORT   `pocket-tts serve`, with OpenAI's route

MODEL is a Pocket folder or a Piper .onnx.
"""

import json
import logging
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

from mynah_cluster.qualify.bank import TEXTS

FIRST_AUDIO_TEXTS = TEXTS[:16]

Speaker = Callable[[str], Iterator[float]]  # the seconds of audio in each chunk


def pocket(folder: Path) -> Speaker:
    from pocket_tts import TTSModel

    model = TTSModel.load_model(config=folder / "config.yaml", quantize=True)
    voice = model.get_state_for_audio_prompt(folder / "embeddings" / "alba.safetensors")
    return lambda text: (len(c) / 24_000 for c in model.generate_audio_stream(voice, text))


def piper(graph: Path) -> Speaker:
    import onnxruntime
    from piper import PiperConfig, PiperVoice

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    config = PiperConfig.from_dict(json.loads(Path(f"{graph}.json").read_bytes()))
    voice = PiperVoice(onnxruntime.InferenceSession(str(graph), options), config)
    return lambda text: (len(c.audio_float_array) / c.sample_rate for c in voice.synthesize(text))


def warmed(model: Path) -> Speaker:
    speak = pocket(model) if model.is_dir() else piper(model)
    sum(speak("Ready."))
    return speak


def peer(model: Path) -> None:
    texts = cycle(json.loads(input())["texts"])
    speak = warmed(model)
    print("ready", flush=True)
    for line in sys.stdin:
        start, audio = time.monotonic(), 0.0
        while (elapsed := time.monotonic() - start) < float(line):
            audio += sum(speak(next(texts)))
        print(audio / elapsed, flush=True)


def first_audio(model: Path) -> None:
    speak, delays = warmed(model), []
    for text in FIRST_AUDIO_TEXTS:
        start, chunks = time.monotonic(), speak(text)
        next(chunks)
        delays.append(time.monotonic() - start)
        sum(chunks)
    print(statistics.median(delays))


def serve(folder: Path, port: str) -> None:
    from pocket_tts import main

    @main.web_app.post("/v1/audio/speech")
    def speech(body: dict[str, object]) -> object:
        return main.text_to_speech(str(body["input"]), None, None)

    voice = folder / "embeddings" / "alba.safetensors"
    flags = {"host": "127.0.0.1", "port": port, "config": folder / "config.yaml"}
    flags["default-voice"] = voice
    main.cli_app(["serve", "--quantize", *(f"--{name}={value}" for name, value in flags.items())])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    job = {"peer": peer, "first-audio": first_audio, "serve": serve}[sys.argv[1]]
    job(Path(sys.argv[2]), *sys.argv[3:])
