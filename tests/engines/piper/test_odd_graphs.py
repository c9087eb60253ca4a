"""Graphs with the inputs of a Piper voice and another decoder than its own."""

import numpy as np
import pytest
from onnx import numpy_helper, parser

from mynah_cluster.engines.piper import model, surgery
from mynah_cluster.engines.piper.settings import PRIOR_NOISE
from mynah_cluster.runtime.onnx.importer import NotCoveredError

FRAMES = 5
UPSAMPLE = "ConvTranspose<strides=[2], pads=[1, 1]>"
USUAL = f"a = Add(z, g) y = {UPSAMPLE}(a, to_mono)"
SPEAKER = np.zeros((1, 4, 1), np.float32)


def cut(nodes, outputs="float y"):
    """`nodes` read the prior's noise `z`, and `g` from the encoder."""
    voice = parser.parse_model(
        '<ir_version: 8, opset_import: ["": 15]>'
        f"voice (int64 input, int64 input_lengths, float scales) => ({outputs}) {{"
        f"g = Cast<to=1>(input) d = RandomNormalLike(g) z = RandomNormalLike(g) {nodes} }}"
    )
    voice.graph.initializer.extend(
        numpy_helper.from_array(np.ones((4, channels, 4), np.float32), name)
        for name, channels in {"to_mono": 1, "to_four": 4}.items()
    )
    return surgery.cut(voice)


def decoder(nodes, g=SPEAKER):
    return model.decoder(*cut(nodes), {PRIOR_NOISE: np.zeros((1, 4, FRAMES), np.float32), "g": g})


def test_an_input_is_a_vector_or_a_sequence_by_its_shape():
    assert decoder(USUAL).inputs["g"].is_vector
    assert not decoder(USUAL, SPEAKER.repeat(FRAMES, axis=2)).inputs["g"].is_vector


@pytest.mark.parametrize("shape", [(4,), (4, 1), (1, 2, 2), (2, 4, FRAMES), (1, 1, 4, 1)])
def test_an_input_of_another_shape_is_refused(shape):
    with pytest.raises(NotCoveredError, match="input g, of the shape"):
        decoder(USUAL, np.zeros(shape, np.float32))


def test_an_input_of_another_type_is_refused():
    with pytest.raises(NotCoveredError, match="int64"):
        decoder(USUAL, SPEAKER.astype(np.int64))


@pytest.mark.parametrize(
    ("nodes", "why"),
    [
        (f"y = {UPSAMPLE}(z, to_four)", "4 channel"),
        ("y = ConvTranspose<strides=[2]>(z, to_mono)", "and 2 more"),
    ],
)
def test_audio_that_is_not_whole_frames_of_one_channel_is_refused(nodes, why):
    with pytest.raises(NotCoveredError, match=why):
        decoder(nodes)


def test_an_upsampling_with_computed_weights_keeps_its_rate_and_runs_whole():
    layout, _ = cut(f"w = Neg(to_four) a = {UPSAMPLE}(z, w) y = {UPSAMPLE}(a, to_mono)")
    assert [(stage.rate, stage.context) for stage in layout.stages] == [(1, None), (2, 1)]
    assert layout.frame_samples == 4


@pytest.mark.parametrize(
    ("nodes", "outputs", "why"),
    [
        (USUAL, "", "not made from the prior"),
        (USUAL, "float g", "not made from the prior"),
        (f"a = {UPSAMPLE}(z, to_four) b = {UPSAMPLE}(a, to_mono) y = Neg(z)", "float y", "chain"),
    ],
)
def test_what_cannot_be_cut_is_no_piper_graph(nodes, outputs, why):
    with pytest.raises(ValueError, match=why):
        cut(nodes, outputs)
