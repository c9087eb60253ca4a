"""Run a reference on one thread: `pocket-tts` in int8, `piper-tts`, or Kokoro's published graph.

    python benchmarks/reference.py peer MODEL          a peer for `mynah bench --peer`
    python benchmarks/reference.py first-audio MODEL   for each line of input, the seconds to its
                                                       first chunk and the seconds of its audio
    python benchmarks/reference.py serve FOLDER PORT   `pocket-tts serve`, with OpenAI's route

MODEL is a Pocket folder, a Piper .onnx or a Kokoro folder. With PEER=kokoro-onnx in the
environment, that package runs Kokoro's graph instead. With PEER=ptts, that Rust runtime runs
Pocket, in the weight format that PTTS_QUANT names (default: q8k, its fastest of 8 bits).
With PEER_DEVICE=cuda, a published graph runs on the GPU.
"""

import json
import logging
import os
import re
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import onnxruntime
import yaml
from safetensors.numpy import load_file, save_file

KOKORO_VOICE = "af_heart"

Speaker = Callable[[str], Iterator[float]]  # the seconds of audio in each chunk


def pocket(folder: Path) -> Speaker:
    from pocket_tts import TTSModel

    model = TTSModel.load_model(config=folder / "config.yaml", quantize=True)
    voice = model.get_state_for_audio_prompt(folder / "embeddings" / "alba.safetensors")
    return lambda text: (len(c) / 24_000 for c in model.generate_audio_stream(voice, text))


def ptts(folder: Path) -> Speaker:
    """Run the backbone in 8 bits, as `pocket-tts` does. The flow head and codec stay in f32."""
    model = load_ptts(folder, os.environ.get("PTTS_QUANT", "q8k"))
    return lambda text: (len(c) / 24_000 for c in model.stream(text, voice="alba"))


def load_ptts(folder: Path, quant: str):
    """Load a Pocket folder through a temporary copy in the layout of `ptts`."""
    import ml_dtypes  # noqa: F401  (which gives NumPy bfloat16)
    import ptts

    config = yaml.safe_load((folder / "config.yaml").read_bytes())
    # It refuses a tensor that it does not use, and these are only for cloning.
    unused = ("flow_lm.bos_before_voice", "flow_lm.speaker_proj", "mimi.encoder", "mimi.downsample")
    weights = load_file(folder / "model.safetensors")
    weights = {name: each for name, each in weights.items() if not name.startswith(unused)}
    ptts.set_num_threads(1)
    with tempfile.TemporaryDirectory() as copy:
        save_file(weights, Path(copy, "model.safetensors"))
        Path(copy, "config.json").write_text(json.dumps(ptts_config(config)))
        Path(copy, "tokenizer.json").symlink_to(folder.absolute() / "tokenizer.json")
        model = ptts.TTS(copy, device="cpu", quant=quant, lang="none")
    model.add_voice_from_embedding("alba", voice_prompt(folder, config))
    return model


def voice_prompt(folder: Path, config: dict) -> np.ndarray:
    """Draw a prompt as long as alba's. `ptts` cannot read a stored cache, and makes its own."""
    state = load_file(folder / "embeddings" / "alba.safetensors")
    length = int(state["transformer.layers.0.self_attn/offset"][0])
    shape = length, config["flow_lm"]["transformer"]["d_model"]
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def ptts_config(config: dict) -> dict:
    """Restate Kyutai's config.yaml, with the defaults of `pocket-tts`."""
    lm, mimi = config["flow_lm"], config["mimi"]
    backbone, table = lm["transformer"], lm["lookup_table"]
    sections = {
        f"{section}_{name}": value
        for section in ("quantizer", "transformer")
        for name, value in mimi[section].items()
    }
    return {
        "flow_lm": backbone
        | {"dim_feedforward": backbone["d_model"] * backbone["hidden_scale"]}
        | {"n_bins": table["n_bins"], "lut_dim": table["dim"]}
        | {"flow_dim": lm["flow"]["dim"], "flow_depth": lm["flow"]["depth"]}
        | {"ldim": mimi["quantizer"]["dimension"]},
        "mimi": {"transformer_max_period": 10_000} | mimi | mimi["seanet"] | sections,
        "lsd_decode_steps": 1,
        "eos_threshold": -4.0,
    }


def piper(graph: Path) -> Speaker:
    from piper import PiperConfig, PiperVoice

    config = PiperConfig.from_dict(json.loads(Path(f"{graph}.json").read_bytes()))
    voice = PiperVoice(session(graph), config)
    return lambda text: (len(c.audio_float_array) / c.sample_rate for c in voice.synthesize(text))


def kokoro(folder: Path) -> Speaker:
    """Run the graph on stock ONNX Runtime with our phonemes. Its padding counts as audio."""
    from mynah_cluster.engines import cache
    from mynah_cluster.engines.kokoro import phonemes

    graph, styles = session(folder / "onnx" / "model.onnx"), kokoro_styles(folder)
    vocabulary = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    tables = cache.entry(f"kokoro-phonemes-{phonemes.identity()}", phonemes.write_tables)
    phonemizer = phonemes.Phonemizer(vocabulary, tables)

    def speak(text: str) -> Iterator[float]:
        for sentence in sentences(text):
            ids = phonemizer.encode(sentence, "en-US").ids
            feed = {"input_ids": [[0, *ids, 0]], "style": styles[len(ids) - 1], "speed": [1]}
            yield graph.run(None, feed)[0].size / 24_000

    return speak


def kokoro_onnx(folder: Path) -> Speaker:
    from kokoro_onnx import Kokoro

    styles = kokoro_styles(folder)
    with tempfile.NamedTemporaryFile(suffix=".npz") as voices:
        np.savez(voices.name, styles)
        model = Kokoro.from_session(session(folder / "onnx" / "model.onnx"), voices.name)
    return lambda text: (len(model.create(each, styles)[0]) / 24_000 for each in sentences(text))


def kokoro_styles(folder: Path) -> np.ndarray:
    return np.fromfile(folder / "voices" / f"{KOKORO_VOICE}.bin", "<f4").reshape(-1, 1, 256)


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?]) ", text)


def session(graph: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if os.environ.get("PEER_DEVICE") != "cuda":
        return onnxruntime.InferenceSession(str(graph), options, ["CPUExecutionProvider"])
    onnxruntime.preload_dlls()
    # By default it times every convolution algorithm for each new length, which would flatter us.
    cuda = "CUDAExecutionProvider", {"cudnn_conv_algo_search": "HEURISTIC"}
    opened = onnxruntime.InferenceSession(str(graph), options, [cuda])
    if cuda[0] not in opened.get_providers():
        sys.exit("ONNX Runtime fell back to the CPU")
    return opened


def engine_of(model: Path) -> str:
    return "kokoro" if (model / "onnx").is_dir() else "pocket" if model.is_dir() else "piper"


def warmed(model: Path) -> Speaker:
    peers = {"pocket": pocket, "piper": piper, "kokoro": kokoro}
    peers |= {"ptts": ptts, "kokoro-onnx": kokoro_onnx}
    speak = peers[os.environ.get("PEER") or engine_of(model)](model)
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
    speak = warmed(model)
    print("ready", flush=True)
    for line in sys.stdin:
        start, chunks = time.monotonic(), speak(line.strip())
        first = next(chunks)
        print(time.monotonic() - start, first + sum(chunks), flush=True)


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
