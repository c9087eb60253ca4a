"""The GPU's step code, compared with the CPU's f32 engine."""

import random
import shutil
from collections import defaultdict
from contextlib import contextmanager
from unittest.mock import Mock

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from mynah_cluster.audio.pcm import from_pcm
from mynah_cluster.engines.pocket import device_caches
from mynah_cluster.engines.pocket.settings import RESIDENT_VOICE_POSITIONS
from mynah_cluster.engines.seam import Clone, Segment
from mynah_cluster.errors import DeviceError, MynahError, RequestError
from mynah_cluster.runtime.cuda import launch
from mynah_cluster.runtime.onnx import sessions
from mynah_cluster.wire.messages import Reason
from mynah_cluster.worker.replica import Replica
from tests.support import stand_in
from tests.support.devices import BOTH
from tests.support.half import half_peaks, teacher_forced
from tests.support.parity import SENTENCE, recording_of_a_voice
from tests.support.speech import learn, load, run_segment, samples, say, snr, speak

# Half precision has 11 bits, so that one rounding is 66 dB down. An int8 cache has 7.
LEAST_DB = {(): 50, ("cuda_graphs",): 50, ("int8_kv",): 35}
LEAST_DB |= {("contiguous_kv",): 50, ("contiguous_kv", "int8_kv"): 35}
LAYOUTS = pytest.mark.parametrize("perf", [(), ("contiguous_kv",)], ids=["paged", "contiguous"])
SEGMENTS = [Segment(SENTENCE[: 20 + 9 * n], n % 2, seed=n, number=n) for n in range(9)]


@pytest.fixture(scope="module", params=BOTH)
def device(request):
    return request.param


@pytest.fixture(scope="module")
def exact(pocket_folder):
    return load(pocket_folder, "f32")


@pytest.fixture(scope="module")
def expected(exact):
    return [run_segment(exact, segment) for segment in SEGMENTS]


def test_each_frame_is_close_to_f32_under_teacher_forcing(pocket_folder, exact, device):
    figures = teacher_forced(exact, load(pocket_folder, "f16", slots=1, device=device))
    assert min(figures.values()) >= LEAST_DB[()], figures


@pytest.mark.parametrize("perf", LEAST_DB, ids=lambda perf: "".join(perf) or "off")
def test_rows_that_join_pause_and_leave_keep_their_own_speech(
    pocket_folder, expected, device, perf
):
    """Five slots are reused, run at widths of 1, 2, 4 and 5, and pad with idle and free ones."""
    engine, rng = load(pocket_folder, "f16", slots=5, device=device, perf=perf), random.Random(1)
    waiting, rows, heard = list(range(len(SEGMENTS))), {}, defaultdict(list)
    while waiting or rows:
        while waiting and len(rows) < 5 and rng.random() < 0.6:
            if rng.random() < 0.3:  # one that is cancelled, before its prefill or after
                cancelled = engine.open(SEGMENTS[-1])
                for _ in range(rng.randrange(3)):
                    engine.step([cancelled])
                engine.close(cancelled)
            number = waiting.pop(0)
            rows[number] = engine.open(SEGMENTS[number])
        stepping = rng.sample(list(rows), rng.randint(len(rows) // 2, len(rows)))
        outputs = engine.step([rows[n] for n in stepping]) if stepping else []
        for number, output in zip(stepping, outputs, strict=True):
            heard[number].append(samples(output))
            if output.finished:
                engine.close(rows.pop(number))
    figures = [snr(np.concatenate(heard[n]), audio) for n, audio in enumerate(expected)]
    assert min(figures) >= LEAST_DB[perf], figures


def test_solver_steps_and_the_cap_are_the_cpus(pocket_folder, tmp_path, device):
    endless = shutil.copytree(pocket_folder, tmp_path / "endless")
    edit_weights(endless, "flow_lm.out_eos.bias", lambda bias: bias - 100)
    segment = Segment("No.", 1, seed=0)
    engine = load(endless, "f16", slots=1, flow_steps=3, device=device)
    wanted = run_segment(load(endless, "f32", flow_steps=3), segment)
    assert snr(run_segment(engine, segment), wanted) >= LEAST_DB[()]
    row = engine.open(segment)
    outputs = [engine.step([row])[0] for _ in range(len(wanted) // 1920)]
    assert [(each.finished, each.capped) for each in outputs[-2:]] == [(False, False), (True, True)]


def test_no_half_precision_value_comes_near_overflow(pocket_folder, monkeypatch):
    peaks = half_peaks(pocket_folder, SEGMENTS[0], monkeypatch)
    assert len(peaks) > 1000
    assert 1 < np.max(peaks) < np.finfo(np.float16).max / 100


def edit_weights(folder, name, edit):
    weights = load_file(folder / "model.safetensors")
    weights[name] = edit(weights[name].astype(np.float32)).astype(weights[name].dtype)
    save_file(weights, folder / "model.safetensors")


@LAYOUTS
def test_an_overflow_fails_its_row_alone_and_leaves_the_slot_clean(
    pocket_folder, expected, device, perf
):
    engine = load(pocket_folder, "f16", slots=2, device=device, perf=perf)
    layers, _, heads, _, size = engine._prompter.voices[0].shape
    huge = Clone("huge", np.full((layers, 2, heads, 20, size), 1e6, np.float32).tobytes())
    replica = Replica(engine, 2, logs_failures=False)
    replica.clones.keep(huge)
    replica.add(speak("This one breaks.", "broken", clone="huge"))
    replica.add(speak("This one does not.", "sound"))
    ends = {}
    while not replica.is_empty:
        ends |= {end.stream: end for end in replica.step().ends}
    assert (ends["broken"].reason, ends["sound"].reason) == (Reason.FAILED, Reason.DONE)
    assert "overflowed" in ends["broken"].detail
    assert snr(run_segment(engine, SEGMENTS[0]), expected[0]) >= LEAST_DB[()]


def test_a_weight_that_half_precision_cannot_hold_is_refused(tmp_path):
    folder = stand_in.write(tmp_path / "loud")
    edit_weights(folder, "flow_lm.transformer.layers.1.linear2.weight", lambda w: w * 1e7)
    with pytest.raises(MynahError, match="too large for f16"):
        load(folder, "f16")


@LAYOUTS
def test_a_cloned_voice_is_a_cpu_workers_and_more_voices_than_fit_take_turns(
    pocket_folder, exact, device, perf
):
    engine = load(pocket_folder, "f16", slots=1, device=device, perf=perf)
    plain = load(pocket_folder)
    clone = learn(engine, recording_of_a_voice())
    assert (engine.card.state_key, clone) == (
        plain.card.state_key,
        learn(plain, recording_of_a_voice()),
    )
    for voice, cloned in [(0, clone), (1, None), (0, clone), (0, None)]:
        segment = Segment("Hello there.", voice, seed=1, clone=cloned)
        assert snr(run_segment(engine, segment), run_segment(exact, segment)) >= 50


def test_a_voice_that_is_too_long_for_a_slot_is_refused(pocket_folder):
    engine = load(pocket_folder, "f16", slots=1)
    layers, _, heads, _, size = engine._prompter.voices[0].shape
    state = np.zeros((layers, 2, heads, RESIDENT_VOICE_POSITIONS + 1, size), np.float32)
    with pytest.raises(RequestError, match="has room for 31 s"):
        engine.open(Segment("Hello.", 0, 0, clone=Clone("long", state.tobytes())))
    assert say(engine, speak("Hello."))


def test_a_failed_device_ends_the_worker_and_not_just_its_streams(pocket_folder, monkeypatch):
    replica = Replica(load(pocket_folder, "f16", slots=2), 2)
    replica.add(speak("Hello there."))
    replica.step()
    monkeypatch.setattr(
        sessions.Session, "run_with_iobinding", Mock(side_effect=RuntimeError("700"))
    )
    with pytest.raises(DeviceError, match="the device failed: 700"):
        replica.step()


def test_a_burst_is_prefilled_within_the_budget_of_each_step(pocket_folder, monkeypatch):
    runs, real = [], launch.Launch.run
    engine = load(pocket_folder, "f16", slots=80)
    run_segment(engine, Segment("No.", 0, 0))  # which uploads the voice
    replica = Replica(engine, 80, clock=lambda: 0.05 * len(runs))
    monkeypatch.setattr(launch.Launch, "run", lambda *a: runs.append(a[1]) or real(*a))
    for number in range(80):
        replica.add(speak("Hello there.", str(number)))
    assert [step.width for step in replica.step().steps] == [32]
    assert len(runs) == 4 and runs[-1] == {"slots": 32}


@LAYOUTS
def test_segments_that_are_prepared_during_a_step_sound_the_same(pocket_folder, monkeypatch, perf):
    engine, runs = load(pocket_folder, "f16", slots=2, perf=perf), []
    real = sessions.Session.run_with_iobinding
    monkeypatch.setattr(
        sessions.Session, "run_with_iobinding", lambda *a: runs.append(None) or real(*a)
    )
    request = speak("Hello there.\n\nGood morning.\n\nGoodbye.")
    expected, replica = say(engine, request), Replica(engine, 2)

    @contextmanager
    def waiting():
        before = len(runs)
        while replica.look_ahead():
            pass
        yield
        assert len(runs) == before + 1  # the step's own, and none for looking ahead

    monkeypatch.setattr(engine, "open", Mock(wraps=engine.open))
    replica.add(request)
    heard = b""
    while not replica.is_empty:
        heard += b"".join(chunk.pcm for chunk in replica.step(waiting()).chunks)
    assert heard == expected and engine.open.call_count == 1


def long_voice(engine, number):
    layers, _, heads, _, size = engine._prompter.voices[0].shape
    shape = layers, 2, heads, RESIDENT_VOICE_POSITIONS - number, size
    return Clone(str(number), np.random.default_rng(number).standard_normal(shape, "f").tobytes())


def test_rows_of_one_voice_share_its_pages_and_upload_it_once(pocket_folder, monkeypatch):
    engine = load(pocket_folder, "f16", slots=3)
    cache, clone = engine._cache._cache, long_voice(engine, 0)
    monkeypatch.setattr(cache, "packed", Mock(wraps=cache.packed))
    rows = [engine.open(Segment(SENTENCE, 0, seed, clone=clone)) for seed in range(3)]
    pages, whole = cache.table.rows[rows], RESIDENT_VOICE_POSITIONS // 16
    assert cache.packed.call_count == 1 and (pages[:, :whole] == pages[0, :whole]).all()
    own = pages[:, whole:][pages[:, whole:] > 0]
    assert len(set(own)) == len(own) > 3 and not set(own) & set(pages[0, :whole])


def test_streams_in_more_voices_than_fit_wait_their_turn_and_keep_their_speech(
    pocket_folder, exact, monkeypatch
):
    monkeypatch.setattr(device_caches, "_VOICES", 1)
    engine = load(pocket_folder, "f16", slots=4)
    clones, replica = [long_voice(engine, n) for n in range(4)], Replica(engine, 4)
    for clone in clones:
        replica.clones.keep(clone)
        replica.add(speak(SENTENCE, clone.key, clone=clone.key, max_steps=5))
    heard, widths = defaultdict(bytes), set()
    while not replica.is_empty:
        report = replica.step()
        widths |= {step.width for step in report.steps}
        for chunk in report.chunks:
            heard[chunk.stream] += chunk.pcm
    assert max(widths) < 4
    for clone in clones:
        alone = say(exact, speak(SENTENCE, max_steps=5), clone)
        assert snr(from_pcm(heard[clone.key]), from_pcm(alone)) >= LEAST_DB[()]


def test_a_failed_upload_of_a_voice_leaves_no_row_with_another_voice(
    pocket_folder, expected, monkeypatch
):
    engine = load(pocket_folder, "f16", slots=1, perf=["contiguous_kv"])
    run_segment(engine, SEGMENTS[0])
    row = engine.open(SEGMENTS[1])  # in another voice, which needs the bank's only entry
    with monkeypatch.context() as patch:
        patch.setattr(
            engine._cache._voices._writer, "run_with_iobinding", Mock(side_effect=OSError("700"))
        )
        with pytest.raises(DeviceError, match="the device failed: 700"):
            engine.step([row])
    assert snr(samples(engine.step([row])[0]), expected[1][:1920]) >= 40
    engine.close(row)
    assert snr(run_segment(engine, SEGMENTS[0]), expected[0]) >= LEAST_DB[()]
