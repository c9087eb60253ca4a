"""The stand-in is a model that NeMo accepts, has the release's layout, and exercises the engine."""

import hashlib
import tarfile

import numpy as np
import pytest

from mynah_cluster.engines.magpie.archive import Archive
from tests.reference.magpie import oracle
from tests.reference.magpie.oracle import torch
from tests.support import magpie_stand_in, magpie_weights
from tests.support.magpie_stand_in import CODEC, GENERATOR

WEIGHTS = {GENERATOR: magpie_weights.generator, CODEC: magpie_weights.codec}
# The count, and the SHA-256 of the sorted lines "name<tab>shape<tab>dtype", of the released tensors
# as mudler/magpie-tts.cpp lists them at 3008ff73.
RELEASED = {
    GENERATOR: (260, "8dc47557294a04c5aba57484d6db4e78109a6e07a0dbb2b33c0d04e67ddff026"),
    CODEC: (1000, "b5fe4a8f86a01eeb11f13308548fdc3ab188a619feda4bee7bfa2d141da8b050"),
}


def loaded_by_torch(path):
    with tarfile.open(path) as tar:
        return torch.load(tar.extractfile("./model_weights.ckpt"), weights_only=True)


@pytest.mark.parametrize("name", WEIGHTS)
def test_full_size_has_the_released_names_shapes_and_types(full_folder, name):
    state = loaded_by_torch(full_folder / name)
    lines = sorted(f"{key}\t{tuple(each.shape)}\t{each.dtype}\n" for key, each in state.items())
    assert (len(lines), hashlib.sha256("".join(lines).encode()).hexdigest()) == RELEASED[name]


@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize("size", magpie_stand_in.SIZES)
def test_nemo_saves_the_seeded_tensors_and_we_read_them_back(request, size, name):
    path = request.getfixturevalue(f"{size}_folder") / name
    seeded = WEIGHTS[name](magpie_stand_in.SIZES[size])
    saved, read = loaded_by_torch(path), Archive.open(path).tensors
    assert saved.keys() == seeded.keys()
    for key, tensor in seeded.items():
        assert saved[key].numpy().dtype == tensor.dtype, key
        assert np.array_equal(saved[key].numpy(), tensor), key
        assert np.array_equal(read[key], tensor), key


@pytest.mark.parametrize("name", WEIGHTS)
def test_both_writers_store_the_same_tensors(tmp_path, small_folder, name):
    ours = loaded_by_torch(magpie_stand_in.write(tmp_path) / name)
    torch.testing.assert_close(ours, loaded_by_torch(small_folder / name), rtol=0, atol=0)


@pytest.fixture
def model(small_folder):
    model = oracle.load(small_folder)
    model.inference_parameters.temperature = 0
    return model


def text_of(length):
    return [
        *np.random.RandomState(length).randint(90, size=length - 1),
        magpie_weights.TEXT_IDS - 1,
    ]


def test_an_utterance_lasts_as_its_text_does_and_ends_by_either_rule(model, monkeypatch):
    endings, detect = [], model.detect_eos

    def detect_eos(sampled, parallel, method):
        frames = [model.find_eos_frame_index(codes, method) for codes in (sampled, parallel)]
        if min(frames) < np.inf:
            endings.append("sampled" if frames[0] <= frames[1] else "parallel")
        return detect(sampled, parallel, method)

    monkeypatch.setattr(model, "detect_eos", detect_eos)
    for length in (6, 9, 12, 15, 18, 21, 40):
        frames = int(oracle.infer(model, text_of(length), speaker=length % 5).predicted_codes_lens)
        assert frames == pytest.approx(2 * magpie_weights.STEPS_PER_TOKEN * length + 5, abs=12)
    assert set(endings) == {"sampled", "parallel"}


def test_the_attention_prior_changes_what_is_said(model):
    with_prior = oracle.infer(model, text_of(20)).predicted_codes[..., :12]
    model.inference_parameters.apply_attention_prior = False
    without = oracle.infer(model, text_of(20)).predicted_codes[..., :12]
    assert torch.equal(with_prior[..., :2], without[..., :2])  # the first step has no prior yet
    assert (with_prior != without).float().mean() > 0.25
