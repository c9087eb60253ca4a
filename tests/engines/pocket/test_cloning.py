import gc
import weakref
from unittest.mock import Mock

import numpy as np
import pytest
from safetensors.numpy import load_file, save

from mynah_cluster.engines.pocket.cloning import ended_on_a_pause
from mynah_cluster.engines.seam import Segment
from mynah_cluster.errors import MynahError
from mynah_cluster.runtime.onnx import sessions
from tests.support import speech, stand_in
from tests.support.parity import recording_of_a_voice

TEXT = speech.speak("Locker seven is open.")


@pytest.fixture(scope="module")
def engine(pocket_folder):
    return speech.load(pocket_folder)


def test_a_prompt_ends_in_a_fade_and_one_frame_of_silence():
    sound = np.full(4800, 0.5, np.float32)
    ended = ended_on_a_pause(np.concatenate([sound, np.full(9000, 0.005, np.float32)]))
    assert len(ended) == 4800 + 1920
    assert np.array_equal(ended[:4320], sound[:4320])
    assert (np.diff(ended[4320:4800]) < 0).all()
    assert not ended[4799:].any()


def test_a_clone_is_the_same_on_any_threads_and_after_any_other(engine, pocket_folder):
    clip = recording_of_a_voice()
    first = speech.learn(engine, clip)
    speech.learn(engine, recording_of_a_voice(20))
    assert speech.learn(engine, clip).key == first.key
    assert speech.learn(speech.load(pocket_folder, threads=2), clip).key == first.key


def test_voices_that_take_turns_in_a_slot_stay_themselves(engine):
    clones = [None, *(speech.learn(engine, recording_of_a_voice(s)) for s in (1, 2))]
    first = [speech.say(engine, TEXT, clone) for clone in clones]
    assert len(set(first)) == 3
    for clone, expected in zip(clones, first, strict=True):
        speech.say(engine, TEXT, clone)
        speech.learn(engine, recording_of_a_voice(1.5))
        assert speech.say(engine, TEXT, clone) == expected


@pytest.mark.parametrize("precision", ["int8", "f32"])
def test_a_long_voice_beside_a_row_does_not_change_it(pocket_folder, precision):
    """In f32 the voice makes every slot's cache grow."""
    engine, fresh = (speech.load(pocket_folder, precision) for _ in range(2))
    long, segment = speech.learn(engine, recording_of_a_voice(30)), Segment(TEXT.text, 0, seed=1)
    expected = speech.run_segment(fresh, segment)
    row = fresh.open(segment)
    fresh.prefill(row)
    outputs = fresh.step([row])
    assert speech.say(fresh, TEXT, long) == speech.say(engine, TEXT, long)
    while not outputs[-1].finished:
        outputs += fresh.step([row])
    assert np.array_equal(np.concatenate([output.audio for output in outputs]), expected)


@pytest.mark.parametrize(("name", "index"), [("alba", 0), ("jean", 1)])
def test_an_imported_preset_speaks_as_the_preset(engine, pocket_folder, name, index):
    data = (pocket_folder / "embeddings" / f"{name}.safetensors").read_bytes()
    clone = speech.learn(engine, data, "export")
    assert speech.say(engine, TEXT, clone) == speech.say(
        engine, speech.speak(TEXT.text, voice=index)
    )


def test_rows_share_one_copy_of_a_clone_which_goes_when_the_clone_does(pocket_folder, monkeypatch):
    engine, packed = speech.load(pocket_folder), []
    clone, pack = speech.learn(engine, recording_of_a_voice(1)), engine.backbone.pack

    def watched(cache):
        prefix = yield from pack(cache)
        packed.append(weakref.ref(prefix))
        return prefix

    monkeypatch.setattr(engine.backbone, "pack", watched)
    rows = [speech.prefilled(engine, Segment("No.", 0, seed, clone=clone)) for seed in range(2)]
    assert len(packed) == 1
    for slot in range(len(rows)):
        engine.close(rows[slot])
        engine.backbone.start(slot)
    del clone, rows
    gc.collect()
    assert packed[0]() is None


def test_exports_that_are_refused(engine, pocket_folder, tmp_path):
    good = load_file(pocket_folder / "embeddings" / "alba.safetensors")
    foreign = stand_in.write(tmp_path, seed=1) / "embeddings" / "alba.safetensors"
    cache, offset = (f"transformer.layers.1.self_attn/{name}" for name in ("cache", "offset"))
    for data, why in [
        (foreign.read_bytes(), "other weights"),
        (save({k: v for k, v in good.items() if ".0." in k}), "other weights"),
        (save(good)[:-100], "truncated"),
        (save({"weight": np.ones(3)}), "no complete attention cache"),
        (save(good | {cache: good[cache] * np.nan}), "not finite"),
        (save(good | {cache: good[cache] > 0}), "BOOL"),
        (save(good | {offset: np.zeros(0, np.int64)}), "no complete attention cache"),
    ]:
        with pytest.raises(MynahError, match=why) as caught:
            speech.learn(engine, data, "export")
        assert "failed" not in str(caught.value)


def test_weights_whose_encoder_is_zero_say_how_to_get_others(tmp_path):
    engine = speech.load(stand_in.without_encoder(stand_in.write(tmp_path)))
    assert engine.card.clones_from == ("export",)
    with pytest.raises(MynahError, match=r"cannot clone voices.*HF_TOKEN"):
        speech.learn(engine, recording_of_a_voice())


@pytest.mark.parametrize("options", [{}, {"perf": ["int8_kv"]}, {"precision": "f16"}], ids=str)
def test_cloning_opens_no_session_and_no_file(engine, pocket_folder, monkeypatch, options):
    clip, export = recording_of_a_voice(1), (pocket_folder / "embeddings/jean.safetensors")
    expected = speech.learn(engine, clip), speech.learn(engine, export.read_bytes(), "export")
    served = speech.load(pocket_folder, slots=1, **options)
    monkeypatch.setattr(sessions.Session, "__init__", Mock(side_effect=AssertionError("a session")))
    monkeypatch.setattr(np, "load", Mock(side_effect=AssertionError("a file")))
    found = speech.learn(served, clip), speech.learn(served, export.read_bytes(), "export")
    assert found == expected
