"""Any uploaded file gives a voice or a refusal, and takes bounded memory and time."""

import asyncio
import json
import math
import struct
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load, save

from mynah_cluster.audio.clips import CLIP_RATE, read_clip
from mynah_cluster.engines.seam import Clone, Segment
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.errors import RequestError
from mynah_cluster.runtime.backend import finished
from mynah_cluster.voices import clip_process, exports, samples
from tests.support import sounds, speech
from tests.support.hostile_uploads import hostile_exports, hostile_recordings, voice, with_header

SIZES = st.sampled_from([0, 1, 2, 4, 64, -1, 2**31, 2**62, 2**64])
JSON = st.recursive(
    st.none() | st.booleans() | SIZES | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=6,
)
FIELDS = (
    st.tuples(st.just("dtype"), st.sampled_from(["F16", "BF16", "F64", "I32", "I64", "F4"]) | JSON)
    | st.tuples(st.just("shape"), st.lists(SIZES, max_size=6) | JSON)
    | st.tuples(st.just("data_offsets"), st.lists(SIZES, min_size=2, max_size=2) | JSON)
)
EDITS = st.lists(st.tuples(st.integers(-400, 400), st.binary(min_size=1, max_size=4)), max_size=4)


@pytest.fixture(scope="module")
def engine(pocket_folder):
    return speech.load(pocket_folder)


@pytest.fixture(scope="module")
def good(pocket_folder):
    """A preset voice's tensors, cut to four positions."""
    stored = load((pocket_folder / "embeddings/alba.safetensors").read_bytes())
    return {
        name: tensor[:, :, :4].copy() if name.endswith("cache") else np.array([4])
        for name, tensor in stored.items()
    }


def edited(data, edits):
    data = bytearray(data)
    for at, replacement in edits:
        data[at : at + len(replacement) or None] = replacement
    return bytes(data)


def check_import(engine, data):
    """Check that a file is refused in a few words, or gives a finite state of the model's shape."""
    try:
        learnt = finished(engine.learn("export", data))
    except RequestError as error:
        assert len(str(error)) < 300
        return
    state = np.frombuffer(learnt.state, np.float32).reshape(2, 2, 2, learnt.frames, 64)
    assert 0 < learnt.frames <= 751
    assert np.abs(state).max() <= 65504


@pytest.mark.parametrize("name", hostile_exports())
def test_a_hostile_export_is_refused(engine, name):
    with pytest.raises(RequestError, match=r"^the (file|voice) .{,250}$"):
        finished(engine.learn("export", hostile_exports()[name]))


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("10,000 empty layers", "bytes, over 65536"),
        ("300 empty tensors", "300 tensors, over 256"),
        ("100 dimensions", "length <= 8"),
        ("a terabyte that is not there", "has the shape"),
        ("a header nested 20,000 deep", "damaged header"),
    ],
)
def test_the_front_door_refuses_a_header_that_no_model_could_take(name, why):
    with pytest.raises(RequestError, match=why) as caught:
        samples.read(hostile_exports()[name])
    assert (caught.value.status, caught.value.code) == (400, "invalid_voice_file")


def test_the_header_of_a_voice_with_24_layers_passes():
    assert len(exports.read_header(voice(24, (2, 1, 4, 16, 64)))) == 48


@given(st.integers(0, 4), st.lists(st.sampled_from([1, 2, 3, 64]), max_size=3), st.data())
def test_no_tensor_is_read_from_a_voice_of_another_shape(engine, layers, others, data):
    shape = data.draw(st.sampled_from([[2, 1, 4, 2, 64], [2, 1, 4, *others[:2]], others]))
    layers += (layers, shape) == (2, [2, 1, 4, 2, 64])
    with pytest.MonkeyPatch.context() as patch, pytest.raises(RequestError):
        patch.setattr(Tensors, "in_memory", Mock(side_effect=AssertionError))
        finished(engine.learn("export", voice(layers, shape)))


@given(st.lists(st.tuples(st.integers(0, 3), FIELDS), max_size=3))
def test_any_change_to_a_header(engine, good, changes):
    data = save(good)
    end = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:end])
    for number, (field, value) in changes:
        header[sorted(header)[number]][field] = value
    check_import(engine, with_header(header, data[end:]))


@given(EDITS, st.none() | st.integers(0, 9000))
def test_any_change_to_an_exports_bytes(engine, good, edits, length):
    check_import(engine, edited(save(good), edits)[:length])


@pytest.mark.filterwarnings("error")
@given(st.floats(width=32), st.integers(0, 1023), st.lists(st.floats(width=32), max_size=2))
def test_any_value_in_a_cache_or_an_offset(engine, good, value, place, offset):
    cache = good[name := "transformer.layers.0.self_attn/cache"].copy()
    cache.flat[place] = value
    changes = {name: cache, name.replace("cache", "offset"): np.array([*offset, 4], np.float32)}
    check_import(engine, save(good | changes))


@pytest.mark.parametrize("value", [65504, math.nan])
def test_a_voice_of_extreme_values_changes_no_other_rows_audio(pocket_folder, value):
    engine, segment = speech.load(pocket_folder, slots=2), Segment("Hello.", 0, seed=1)
    alone = speech.run_segment(engine, segment)
    clone = Clone("extreme", np.full((2, 2, 2, 200, 64), value, np.float32).tobytes())
    rows = [speech.prefilled(engine, s) for s in (Segment("No.", 0, 0, clone=clone), segment)]
    beside = np.concatenate([engine.step(rows)[1].audio for _ in range(4)])
    assert np.array_equal(beside, alone[: len(beside)])
    engine.close(rows[0])
    assert np.array_equal(speech.run_segment(engine, segment), alone)  # in the slot that it left


@pytest.fixture(scope="module")
def recordings():
    kinds = "wav", "wav-float", "flac", "mp3", "aac", "aiff"
    return [sounds.save(sounds.speech_like(1.2), kind) for kind in kinds]


@settings(max_examples=settings().max_examples // 2)
@given(st.data(), EDITS)
def test_any_change_to_a_recording(recordings, data, edits):
    """In this process, for speed. The server runs the same function within limits."""
    recording = recordings[data.draw(st.integers(0, len(recordings) - 1))]
    try:
        clip = read_clip(edited(recording, edits), 2)
    except RequestError as error:
        assert error.code in {"not_audio", "silent_clip", "clip_too_short"}
    else:
        assert CLIP_RATE <= len(clip.samples) <= 2 * CLIP_RATE
        assert np.abs(clip.samples).max() < 4


def test_a_recording_is_the_same_from_the_limited_process():
    data = sounds.save(sounds.speech_like(3, 44_100), "flac", 44_100)
    clip = read_clip(data, 2)
    expected = samples.Sample("clip", clip.samples.tobytes(), clip.notes, cut=True)
    assert asyncio.run(samples.read_async(data, 2)) == expected


def test_a_recording_is_stopped_at_the_limit_on_time(monkeypatch):
    monkeypatch.setattr(clip_process, "MAX_CPU_SECONDS", 0)
    with pytest.raises(RequestError, match="cannot be decoded in 0 s of CPU time") as caught:
        samples.read(hostile_recordings()["a flac with 400,000 tags"])
    assert caught.value.code == "not_audio"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_recording_is_stopped_at_the_limit_on_memory():
    program = """
import resource as r, sys
from mynah_cluster.voices import samples
try:
    samples.read(sys.stdin.buffer.read())
except samples.RequestError:
    print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""
    data = hostile_recordings()["a wav whose title unpacks to 600 MB"]
    assert 20 < int(subprocess.check_output([sys.executable, "-c", program], input=data)) < 450
