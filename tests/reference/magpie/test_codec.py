"""Our streaming decoder against NeMo's, which decodes an utterance whole.

To rewrite the recording that `make test` replays:

    python -m tests.reference.magpie.test_codec
"""

import tempfile

import numpy as np
import pytest

from mynah_cluster.engines.magpie.archive import Archive
from mynah_cluster.engines.tensors import Tensors
from tests.reference.magpie import oracle
from tests.support import magpie_stand_in
from tests.support import nanocodec_parity as parity
from tests.support.speech import snr

CODES = parity.codes(40)  # longer than the decoder's look-back, of about 25 frames


def compiled(folder, model_folder, frames=2, precision="f32"):
    archive = Archive.open(model_folder / magpie_stand_in.CODEC)
    return parity.compiled(folder, archive.tensors, archive.config, frames, precision)


@pytest.fixture(scope="module", params=["small", "full"])
def folder(request):
    return request.getfixturevalue(f"{request.param}_folder")


@pytest.fixture(scope="module")
def graph(tmp_path_factory, folder):
    return compiled(tmp_path_factory.mktemp("codec"), folder)


@pytest.fixture(scope="module")
def small_audio(small_folder):
    return oracle.decode(oracle.load_codec(small_folder), CODES)


def test_audio_matches(folder, graph, tmp_path):
    expected = oracle.decode(oracle.load_codec(folder), CODES)
    decibels = snr(parity.stream(parity.opened(graph), CODES), expected)
    print(f"\n{folder.name} codec: {decibels:.1f} dB")
    assert decibels > parity.LEAST_DB
    on_kernels = parity.stream(parity.opened(compiled(tmp_path, folder, precision="mixed")), CODES)
    print(f"on our kernels: {snr(on_kernels, expected):.1f} dB")
    assert snr(on_kernels, expected) > parity.LEAST_KERNELS_DB
    # The comparison means little if the stand-in is silent, clipped or mostly an offset.
    assert 0.03 < expected.std() < 0.3
    assert np.mean(np.abs(expected) == 1) < 0.001
    assert abs(expected.mean()) < expected.std() / 3


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_audio_is_the_same_alone_or_in_a_batch_on_any_threads(graph, threads):
    utterances = [parity.codes(frames, seed) for seed, frames in enumerate((10, 6, 8, 2))]
    together = parity.stream_together(parity.opened(graph, threads), utterances, [3, 0, 1, 2])
    alone = parity.opened(graph)
    for codes, audio in zip(utterances, together, strict=True):
        assert audio.tobytes() == parity.stream(alone, codes).tobytes()


@pytest.mark.parametrize("frames", [1, 5])
def test_a_call_may_take_any_number_of_frames(tmp_path, small_folder, small_audio, frames):
    session = parity.opened(compiled(tmp_path, small_folder, frames))
    assert snr(parity.stream(session, CODES, frames), small_audio) > parity.LEAST_DB


def test_extreme_alphas_and_clipping_match(tmp_path, small_folder):
    """Snake divides by its alphas, which must work for any that training may leave."""
    codec = oracle.load_codec(small_folder)
    state = {name: tensor.numpy() for name, tensor in codec.state_dict().items()}  # views
    for name, tensor in state.items():
        if name.endswith("alpha") and tensor.size >= 6:
            tensor[0, :4, 0] = 0, 1e-6, -0.8, 12
    state["audio_decoder.post_conv.conv.parametrizations.weight.original0"] *= 10
    expected = oracle.decode(codec, CODES)
    assert 0.01 < np.mean(np.abs(expected) == 1) < 0.5

    config = magpie_stand_in.codec_config(magpie_stand_in.SMALL)
    graph = parity.compiled(tmp_path, Tensors.of("codec", state), config)
    assert snr(parity.stream(parity.opened(graph), CODES), expected) > parity.LEAST_DB


@pytest.mark.parametrize("bug", parity.BUGS)
def test_a_planted_bug_is_caught(tmp_path, monkeypatch, small_folder, small_audio, bug):
    parity.BUGS[bug](monkeypatch)
    decibels = snr(
        parity.stream(parity.opened(compiled(tmp_path, small_folder)), CODES), small_audio
    )
    print(f"\n{bug}: {decibels:.1f} dB")
    assert decibels < parity.LEAST_DB


def recording(folder):
    return oracle.decode(oracle.load_codec(folder), parity.codes(parity.RECORDED_FRAMES))


def test_the_recording_is_nemos(small_folder):
    assert snr(np.load(parity.RECORDING), recording(small_folder)) > parity.LEAST_DB + 10


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        np.save(parity.RECORDING, recording(magpie_stand_in.write(scratch)))
