"""Kokoro's real weights, with seeded voices, against the published graph."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from mynah_cluster.engines import registry
from mynah_cluster.engines.kokoro import encoder, engine, timing
from mynah_cluster.engines.kokoro.phonemes import Phonemizer
from mynah_cluster.engines.seam import ModelOptions, Segment
from mynah_cluster.errors import ModelError
from tests.support.speech import load, pause_level, prefilled, run_segment, snr

TEXT = "Well, it is six."


@pytest.fixture(scope="module")
def kokoro(kokoro_folder):
    return load(kokoro_folder)


@pytest.fixture(scope="module")
def published(kokoro_folder):
    """The whole graph's audio for TEXT, from the weights of some voice files."""
    settings = registry.prepare(str(kokoro_folder), ModelOptions()).settings
    ids = Phonemizer(settings["vocabulary"], Path(settings["phonemes"])).encode(TEXT, "en-US").ids
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(kokoro_folder / "onnx/model.onnx"), options)

    def audio(speed=1, **weights):
        style = sum(
            np.fromfile(kokoro_folder / f"voices/{name}.bin", "<f4").reshape(-1, 256) * weight
            for name, weight in weights.items()
        )
        feed = {"input_ids": [[0, *ids, 0]], "style": style[[len(ids) - 1]], "speed": [speed]}
        return session.run(None, feed)[0].ravel()

    return audio


def index(model, name):
    return [voice.name for voice in model.card.voices].index(name)


def around(ours, whole):
    """The published audio before, under and after ours, which is some whole frames of it."""
    starts = range(0, len(whole) - len(ours) + 1, 600)
    start = max(starts, key=lambda start: snr(ours, whole[start : start + len(ours)]))
    return np.split(whole, [start, start + len(ours)])


def test_f32_is_the_published_audio_less_its_padding_and_the_kernels_keep_to_it(
    kokoro, kokoro_folder, published
):
    segment = Segment(TEXT, index(kokoro, "af_bella"), seed=0)
    reference = run_segment(load(kokoro_folder, "f32"), segment)
    before, same, after = around(reference, published(af_bella=1))
    assert snr(reference, same) > 90
    assert len(before) >= 2400
    assert max(before.std(), after.std()) < same.std() / 300

    ours = run_segment(kokoro, segment)
    assert kokoro.card.precision == "mixed"
    assert snr(ours, reference) > 40
    assert pause_level(ours, reference, 24_000) < pause_level(reference, reference, 24_000) + 1


def test_a_mix_and_a_speed_reach_the_model_itself(kokoro, published):
    mix = (index(kokoro, "af_bella"), 0.75), (index(kokoro, "af_sky"), 0.25)
    ours = run_segment(kokoro, Segment(TEXT, 0, seed=0, mix=mix, speed=1.5))
    assert snr(ours, around(ours, published(1.5, af_bella=0.75, af_sky=0.25))[1]) > 40


def test_rows_take_turns_to_decode_when_memory_is_short_and_no_byte_changes(kokoro, monkeypatch):
    segments = [Segment(text, voice, seed=0) for voice, text in enumerate([TEXT, "No.", "Go on."])]
    alone = [run_segment(kokoro, segment).tobytes() for segment in segments]
    rows = [prefilled(kokoro, segment) for segment in segments]
    kokoro.step(rows)
    assert kokoro._decoding == rows
    for row in rows:
        kokoro.close(row)

    monkeypatch.setattr(engine, "DECODING_BYTES", 1)
    waiting = [prefilled(kokoro, segment) for segment in segments]
    heard, at_once = dict.fromkeys(waiting, b""), []
    while waiting:
        outputs = dict(zip(waiting, kokoro.step(waiting), strict=True))
        at_once.append(len(kokoro._decoding))
        for row, output in outputs.items():
            heard[row] += output.audio.tobytes()
        waiting = [row for row in waiting if not outputs[row].finished]
    is_the_same = list(heard.values()) == alone
    assert is_the_same
    assert max(at_once) == 1


def test_a_row_that_is_closed_half_way_holds_no_memory(kokoro):
    row = prefilled(kokoro, Segment(TEXT, 0, seed=0))
    assert [len(kokoro.step([row])[0].audio) for _ in range(5)] == [0] * 5
    assert kokoro._decoding == [row]
    kokoro.close(row)
    assert kokoro._decoding == []


def test_a_segment_that_would_last_too_long_is_spoken_faster(kokoro, monkeypatch):
    segment = Segment(TEXT, 0, seed=0, speed=0.5)
    assert len(run_segment(kokoro, segment)) > 40 * 600
    monkeypatch.setattr(encoder, "MOST_FRAMES", 40)
    assert 20 * 600 < len(run_segment(kokoro, segment)) <= 40 * 600


def test_text_with_no_phonemes_is_a_short_silence(kokoro):
    assert run_segment(kokoro, Segment("你好 世界", 0, seed=0)).tolist() == [0] * 4800


def energy(pattern):
    return np.repeat([8.0 if frame == "#" else -9.0 for frame in pattern], 2).astype(np.float32)


def test_the_padding_is_trimmed_to_a_gap_that_suits_the_ending():
    levels = energy("........#####..####............")
    assert timing.kept_frames(levels, ends_at_a_mark=True, speed=1) == range(7, 25)
    assert timing.kept_frames(levels, ends_at_a_mark=True, speed=2) == range(7, 22)
    assert timing.kept_frames(levels, ends_at_a_mark=False, speed=1) == range(7, 21)
    assert timing.kept_frames(energy("...."), ends_at_a_mark=True, speed=1) == range(4)


def test_words_lie_where_they_sound_and_a_pause_belongs_to_none():
    # Of the ids of "ab, cd e." between the two pads.
    durations = np.array([10, 2, 9, 2, 2, 2, 2, 2, 9, 4, 1])
    levels = energy("......#########.......#############..........")
    words = [range(1, 3), range(4, 4), range(5, 7), range(8, 9)]
    spans = timing.word_frames(words, durations, levels, speed=1)
    assert spans == [range(6, 15), range(21, 21), range(23, 27), range(29, 35)]


def test_a_foreign_graph_or_tokenizer_is_named(kokoro_folder, piper_graph, tmp_path):
    folder = shutil.copytree(kokoro_folder, tmp_path / "kokoro", symlinks=True)
    graph, tokenizer = folder / "onnx/model.onnx", folder / "tokenizer.json"
    foreign = onnx.helper.make_model(onnx.helper.make_graph([], "other", [], []))
    for path, data, why in [
        (tokenizer, json.dumps({"model": {"vocab": {"a": 178}}}).encode(), "has ids up to 178"),
        (graph, piper_graph.read_bytes()[:9999], "model.onnx is truncated"),
        (graph, foreign.SerializeToString(), "model.onnx is not the f32 onnx/model.onnx"),
        (tokenizer, b'{"model": {', "tokenizer.json is truncated"),
        (tokenizer, b'{"model": {}}', "tokenizer.json is truncated or not Kokoro's"),
    ]:
        path.unlink()
        path.write_bytes(data)
        with pytest.raises(ModelError, match=why):
            registry.prepare(str(folder), ModelOptions())
