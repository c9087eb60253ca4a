"""Every quality of Piper voice on our kernels, with one speaker and with several.

Few published voices can be downloaded, so these have seeded weights. Piper's own training code
builds them, at the published sizes, and they are exported as its `export_onnx` does.
"""

import json

import numpy as np
import pytest
import torch
from piper import PiperVoice, SynthesisConfig
from piper.train.vits.models import SynthesizerTrn

from mynah_cluster.engines.seam import Segment
from tests.support.speech import load, run_segment, snr

TEXT = "The first ferry left at dawn."
LONG_TEXT = (
    "After the long winter, the harbour opened again, and the first ferry left at dawn, "
    "with the post, two doctors, a crate of hens and everybody who had waited since November."
)

# "low" is "medium" at 16 kHz, which only the config says.
MEDIUM = {
    "inter_channels": 192,
    "hidden_channels": 192,
    "filter_channels": 768,
    "resblock": "2",
    "resblock_kernel_sizes": (3, 5, 7),
    "resblock_dilation_sizes": ((1, 2), (2, 6), (3, 12)),
    "upsample_rates": (8, 8, 4),
    "upsample_initial_channel": 256,
    "upsample_kernel_sizes": (16, 16, 8),
}
QUALITIES = {
    "x_low": MEDIUM | {"inter_channels": 96, "hidden_channels": 96, "filter_channels": 384},
    "medium": MEDIUM,
    "high": MEDIUM
    | {
        "resblock": "1",
        "resblock_kernel_sizes": (3, 7, 11),
        "resblock_dilation_sizes": ((1, 3, 5),) * 3,
        "upsample_rates": (8, 8, 2, 2),
        "upsample_initial_channel": 512,
        "upsample_kernel_sizes": (16, 16, 4, 4),
    },
}

pytestmark = pytest.mark.filterwarnings("ignore")  # the tracer warns of Piper's code


def seeded_model(quality, speakers):
    torch.manual_seed(0)
    model = SynthesizerTrn(
        n_vocab=256,
        spec_channels=513,
        segment_size=32,
        n_heads=2,
        n_layers=1,  # of the text encoder, which stays on ONNX Runtime and is slow to export
        kernel_size=3,
        p_dropout=0.1,
        n_speakers=speakers,
        gin_channels=512 if speakers > 1 else 0,
        **QUALITIES[quality],
    ).eval()
    model.dec.remove_weight_norm()
    for parameter in model.parameters():  # the flows start as identities, which would hide bugs
        if not parameter.any():
            parameter.data.normal_(0, 0.05)
    for layer in model.dec.ups:  # these start so small that the audio is mostly their biases
        layer.weight.data.normal_(0, (2 * layer.in_channels) ** -0.5)
    return model


def export(model, graph, config, **options):
    def forward(text, lengths, scales, sid):
        noise = {"noise_scale": scales[0], "length_scale": scales[1], "noise_scale_w": scales[2]}
        return model.infer(text, lengths, sid=sid, **noise)[0].unsqueeze(1)

    model.forward, sid = forward, torch.tensor([0]) if model.n_speakers > 1 else None
    torch.onnx.export(
        *(model, (torch.randint(256, (1, 20)), torch.tensor([20]), torch.ones(3), sid), graph),
        dynamo=False,
        opset_version=15,
        input_names=["input", "input_lengths", "scales", "sid"],
        output_names=["output"],
        dynamic_axes={
            "input": {0: "batch_size", 1: "phonemes"},
            "input_lengths": {0: "batch_size"},
            "output": {0: "batch_size", 2: "time"},
        },
        **options,
    )
    config = config | {"num_speakers": model.n_speakers}
    graph.with_suffix(".onnx.json").write_text(json.dumps(config))
    return graph


def whole_graph(voice, speaker=0):
    """What `piper-tts` makes with noise off, before it normalises the volume."""
    quiet = SynthesisConfig(speaker_id=speaker, noise_scale=0, noise_w_scale=0)
    (phonemes,) = voice.phonemize(TEXT)
    return voice.phoneme_ids_to_audio(voice.phonemes_to_ids(phonemes), quiet)


def quiet_audio(engine, speaker=0):
    return run_segment(engine, Segment(TEXT, speaker, 0, temperature=0))


@pytest.fixture(scope="module")
def config(piper_graph):
    return json.loads(piper_graph.with_suffix(".onnx.json").read_text())


@pytest.mark.parametrize("speakers", [1, 3])
@pytest.mark.parametrize("quality", QUALITIES)
def test_a_quality_runs_on_the_kernels(quality, speakers, config, tmp_path):
    graph = export(seeded_model(quality, speakers), tmp_path / "seeded.onnx", config)
    ours, plain, voice = load(graph), load(graph, "f32"), PiperVoice.load(graph)
    assert (ours.card.precision, plain.card.precision) == ("mixed", "f32")
    assert all(stage.context is not None for stage in plain._layout.stages)

    last = speakers - 1
    actual, expected = quiet_audio(ours, last), whole_graph(voice, last)
    decibels = [snr(quiet_audio(plain, last), expected), snr(actual, expected)]
    for text in ("A", LONG_TEXT):
        segment = Segment(text, last, seed=7)
        decibels.append(snr(run_segment(ours, segment), run_segment(plain, segment)))
    print(f"\n{quality}, {speakers} speaker(s): {np.round(decibels, 1)} dB")
    assert decibels[0] >= 90
    assert min(decibels[1:]) >= 40

    if speakers > 1:
        first = quiet_audio(ours, 0)
        assert snr(first, whole_graph(voice, 0)) >= 40
        shared = min(len(first), len(actual))  # each speaker has its own durations
        assert snr(first[:shared], actual[:shared]) < 20


def test_weights_that_the_graph_computes(config, tmp_path):
    model = seeded_model("x_low", 1)
    for layer in model.dec.ups:
        torch.nn.utils.weight_norm(layer)
    graph = export(model, tmp_path / "unfolded.onnx", config, do_constant_folding=False)
    ours, expected = load(graph), whole_graph(PiperVoice.load(graph))
    assert ours.card.precision == "mixed"
    assert snr(quiet_audio(ours), expected) >= 40
    assert snr(quiet_audio(load(graph, "f32")), expected) >= 90


def test_a_graph_that_the_kernels_lack_falls_back(config, tmp_path, caplog):
    model = seeded_model("x_low", 1)
    model.dec.conv_pre = torch.nn.Conv1d(96, 256, 7, padding=3, groups=2)
    graph = export(model, tmp_path / "grouped.onnx", config)
    engine = load(graph)
    assert engine.card.precision == "f32"
    assert "piper/grouped runs on ONNX Runtime" in caplog.text and "groups" in caplog.text
    assert snr(quiet_audio(engine), whole_graph(PiperVoice.load(graph))) >= 90
