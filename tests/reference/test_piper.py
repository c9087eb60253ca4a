"""Our Piper engine against `piper-tts`, and its speech as whisper-base transcribes it."""

import json
import sys
import types

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from piper import PiperVoice, SynthesisConfig

from mynah_cluster.audio.pcm import from_pcm
from mynah_cluster.engines import hub
from mynah_cluster.engines.piper import windows
from mynah_cluster.engines.seam import Segment
from mynah_cluster.qualify.bank import TEXTS
from mynah_cluster.qualify.verify import whisper, word_error_rate
from tests.support import speech
from tests.support.cluster import mynah, serve

TEXT = "After the long winter, the harbour opened again, and the first ferry left at dawn."
SPOKEN = [
    "The quick brown fox jumps over the lazy dog.",
    "Your parcel will arrive tomorrow. Please make sure that somebody is at home.",
    "After the long winter the river opened again, and the first boat left in the morning.",
    *TEXTS[:12],
]


def reference_audio(graph, text, speaker=None):
    quiet = SynthesisConfig(speaker_id=speaker, noise_scale=0, noise_w_scale=0)
    (chunk,) = PiperVoice.load(graph).synthesize(text, quiet)
    return chunk.audio_float_array


def snr_up_to_gain(actual, expected):
    if len(actual) != len(expected):
        return -np.inf
    return speech.snr(actual * (actual @ expected) / (actual @ actual), expected)


@pytest.fixture(scope="module")
def cluster(piper_model):
    with serve("--model", piper_model.card.name) as cluster:
        yield cluster


def test_the_same_audio_through_http_with_noise_off(piper_model, piper_graph):
    with serve("--model", piper_model.card.name, "--precision", "f32") as cluster:
        actual = from_pcm(cluster.pcm(TEXT, temperature=0, sample_rate=22_050))
    decibels = snr_up_to_gain(actual, reference_audio(piper_graph, TEXT))
    print(f"\nPiper through HTTP: {decibels:.1f} dB")
    assert decibels >= 65


def test_the_default_precision_through_http_with_noise_off(cluster, piper_graph):
    actual = from_pcm(cluster.pcm(TEXT, temperature=0, sample_rate=22_050))
    assert snr_up_to_gain(actual, reference_audio(piper_graph, TEXT)) >= 40


@pytest.mark.parametrize(("precision", "least"), [("f32", 90), (None, 40)])
@pytest.mark.parametrize("name", ["en_US-ljspeech-medium", "en_GB-cori-high"])
def test_the_same_floats_with_noise_off(name, precision, least):
    engine = speech.load(f"piper/{name}", precision)
    assert engine.card.precision == (precision or "mixed")
    actual = speech.run_segment(engine, Segment(TEXT, 0, 0, temperature=0))
    graph = hub.cached_files("rhasspy/piper-voices", f"**/{name}.onnx")[0]
    decibels = snr_up_to_gain(actual, reference_audio(graph, TEXT))
    print(f"\n{name}, {engine.card.precision}: {decibels:.1f} dB")
    assert decibels >= least


def test_windows_with_too_little_context_are_caught(piper_graph, monkeypatch):
    plan = windows.plan

    def planted(stages, frames):
        return plan([replace(stage, context=stage.context // 2) for stage in stages], frames)

    monkeypatch.setattr(windows, "plan", planted)
    actual = speech.run_segment(speech.load(piper_graph, "f32"), Segment(TEXT, 0, 0, temperature=0))
    assert snr_up_to_gain(actual, reference_audio(piper_graph, TEXT)) < 65


@pytest.mark.filterwarnings("ignore")
def test_a_multi_speaker_voice_exported_from_pipers_own_model(piper_graph, tmp_path, monkeypatch):
    """Seeded weights: no published multi-speaker voice is needed to check the graph's shape."""
    training_only = "piper.train.vits.monotonic_align"
    monkeypatch.setitem(sys.modules, training_only, types.ModuleType(training_only))
    from piper.train.vits.models import SynthesizerTrn

    torch.manual_seed(0)
    model = SynthesizerTrn(
        *(256, 513, 32, 64, 64, 128, 2, 2, 3, 0.0, "2", (3, 5, 7), ((1, 2), (2, 6), (3, 12))),
        *((8, 8, 4), 64, (16, 16, 8)),
        n_speakers=3,
        gin_channels=32,
    ).eval()
    for parameter in model.parameters():  # the flows start as identities, which would hide bugs
        if not parameter.any():
            parameter.data.normal_(0, 0.05)

    def forward(text, lengths, scales, sid):
        noise = {"noise_scale": scales[0], "length_scale": scales[1], "noise_scale_w": scales[2]}
        return model.infer(text, lengths, sid=sid, **noise)[0].unsqueeze(1)

    model.forward, graph = forward, tmp_path / "three.onnx"
    example = torch.randint(256, (1, 50)), torch.tensor([50]), torch.ones(3), torch.tensor([0])
    torch.onnx.export(
        *(model, example, graph),
        dynamo=False,
        opset_version=15,
        input_names=["input", "input_lengths", "scales", "sid"],
        output_names=["output"],
        dynamic_axes={"input": {0: "batch", 1: "phonemes"}, "output": {0: "batch", 2: "time"}},
    )
    config = json.loads(piper_graph.with_suffix(".onnx.json").read_text()) | {"num_speakers": 3}
    graph.with_suffix(".onnx.json").write_text(json.dumps(config))

    engine = speech.load(graph, "f32")
    assert all(stage.context is not None for stage in engine._layout.stages)
    heard = [speech.run_segment(engine, Segment(TEXT, n, 0, temperature=0)) for n in range(3)]
    for speaker, actual in enumerate(heard):
        assert snr_up_to_gain(actual, reference_audio(graph, TEXT, speaker)) >= 90
    assert snr_up_to_gain(heard[0], heard[1]) < 40


def test_whisper_hears_the_words(cluster):
    listen = whisper()
    streams = (cluster.post("/v1/audio/speech", input=t, sample_rate=16_000) for t in SPOKEN)
    rate = word_error_rate(SPOKEN, [listen(from_pcm(s.content[44:]), "en") for s in streams])
    print(f"\nwhisper-base: {rate:.1%} of {len(' '.join(SPOKEN).split())} words")
    assert rate < 0.10


def test_verify_with_a_listener_passes_piper_and_fails_a_stand_in(piper_graph, pocket_folder):
    passed, failed = mynah("verify", piper_graph), mynah("verify", pocket_folder)
    print(passed.stdout.decode())
    assert (passed.returncode, failed.returncode) == (0, 1)
    assert b"not measured" not in passed.stdout
    assert b"too many words were misheard" in failed.stderr
