import numpy as np
import pytest

from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.errors import ModelError
from tests.support import magpie_stand_in, magpie_weights
from tests.support import nanocodec_parity as parity
from tests.support.magpie_weights import SMALL
from tests.support.speech import snr


@pytest.fixture(scope="module")
def tensors():
    return Tensors.of("codec.nemo", magpie_weights.codec(SMALL))


@pytest.fixture(scope="module")
def graph(tmp_path_factory, tensors):
    config = magpie_stand_in.codec_config(SMALL)
    return parity.compiled(tmp_path_factory.mktemp("codec"), tensors, config)


@pytest.fixture(scope="module")
def session(graph):
    return parity.opened(graph)


def test_streamed_audio_is_what_nemo_decoded_whole(session):
    audio = parity.stream(session, parity.codes(parity.RECORDED_FRAMES))
    assert snr(audio, np.load(parity.RECORDING)) > parity.LEAST_DB


def test_every_tensor_of_the_decoder_is_used(graph, tensors):
    assert (tensors / "audio_decoder").unread() == []


def test_audio_is_the_same_alone_or_in_a_batch_on_two_threads(graph, session):
    utterances = [parity.codes(frames, seed=frames) for frames in (10, 4, 8)]
    together = parity.stream_together(parity.opened(graph, threads=2), utterances, slots=[3, 0, 1])
    for codes, audio in zip(utterances, together, strict=True):
        assert audio.tobytes() == parity.stream(session, codes).tobytes()


def test_a_calls_second_frame_moves_its_first_by_rounding_at_most(session):
    """The engine pads the frame that an utterance stops on, and drops it."""
    codes, padded = parity.codes(2), parity.codes(2)
    padded[1] = 0
    first, second = (parity.stream(session, each).reshape(2, -1) for each in (codes, padded))
    assert snr(second[0], first[0]) > parity.LEAST_DB
    assert snr(second[1], first[1]) < 20


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("_target_", "nemo.modules.HiFiGANDecoder", "HiFiGANDecoder, not CausalHiFiGANDecoder"),
        ("output_activation", "tanh", "output_activation is tanh, not clamp"),
    ],
)
def test_another_decoder_with_the_same_tensors_is_refused(tmp_path, tensors, key, value, named):
    config = magpie_stand_in.codec_config(SMALL)
    config["audio_decoder"][key] = value
    with pytest.raises(ModelError, match=f"codec.nemo .*{named}"):
        parity.compiled(tmp_path, tensors, config)
