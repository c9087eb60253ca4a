"""The GPU's form of each engine, against its f32 form. `test_resident.py` has more of Pocket's."""

import random
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load_file, save_file

from mynah_cluster.cli import hosting
from mynah_cluster.cluster import shape
from mynah_cluster.config.settings import Config
from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import NOT_FINITE, Clone, ModelOptions, Segment
from mynah_cluster.errors import ModelError
from mynah_cluster.host.cpus import Cpus
from mynah_cluster.runtime.backend import Feed, finished
from mynah_cluster.runtime.cuda import program, tensors
from mynah_cluster.runtime.onnx import sessions
from mynah_cluster.runtime.sampling import Draws
from tests.support import breeze_parity
from tests.support.devices import BOTH, gpu
from tests.support.gpu_engines import SEGMENTS, alike_rows, each_in_one_launch, run_schedule
from tests.support.speech import load, prefilled, run_segment, samples, snr

pytestmark = pytest.mark.slow
# One rounding to half precision is 66 dB down, and these models have some dozens in a row.
LEAST_DB = 45
WITH_CODES = pytest.mark.parametrize("fixture", ["magpie_folder", "breeze_folder"])


@pytest.fixture(scope="module", params=BOTH)
def device(request):
    return request.param


def varied(engine):
    """Segments with every kind of prompt and of sampling that the engine has."""
    first, second, third, *rest = SEGMENTS
    segments = [replace(first, temperature=0), replace(second, top_k=3000), third, *rest]
    if engine.card.needs_transcript:
        state = finished(engine.learn_transcribed(breeze_parity.CLIP.tobytes(), "We waited.")).state
        guided = {"instructions": "Slowly.", "guidance_scale": 4, "clone": Clone("clip", state)}
        segments[2] = replace(third, top_p=0.6, repetition_penalty=0.3, **guided)
        segments[3] = replace(segments[3], clone=guided["clone"])
    return segments


def audio_of(outputs):
    return np.concatenate([samples(output) for output in outputs])


@WITH_CODES
def test_logits_and_audio_are_close_to_f32_under_teacher_forcing(fixture, device, request):
    """A sampled code may flip at a near tie, so the f16 engine is given the f32 engine's."""
    folder, sample, taught, figures = request.getfixturevalue(fixture), Draws.sample, [], []
    exact, engine = load(folder, "f32"), load(folder, "f16", device=device)
    segments = varied(exact)

    def record(draws, logits, draw):
        taught.append((logits, sample(draws, logits, draw)))
        return taught[-1][1]

    def force(draws, logits, draw):
        expected, codes = taught.pop(0)
        figures.extend(map(snr, logits, expected))
        return codes

    with mock.patch.object(Draws, "sample", record):
        wanted = run_schedule(exact, segments, random.Random(0))
    with mock.patch.object(Draws, "sample", force):
        heard = run_schedule(engine, segments, random.Random(0))
    assert not taught and len(figures) > 300 and min(figures) > LEAST_DB
    assert min(map(snr, map(audio_of, heard), map(audio_of, wanted))) > LEAST_DB


@WITH_CODES
@pytest.mark.parametrize("more", [(), pytest.param(("cuda_graphs",), marks=pytest.mark.gpu)])
def test_a_fused_step_gives_the_same_bytes(fixture, device, more, request):
    folder, heard = request.getfixturevalue(fixture), []
    for perf in ((), ("fused_depth", *more)):
        engine = load(folder, "f16", device=device, perf=perf)
        outputs = run_schedule(engine, varied(engine), random.Random(1), most_steps=9)
        heard.append([(audio_of(each).tobytes(), each[-1].finished) for each in outputs])
    assert [a == b for a, b in zip(*heard, strict=True)] == [True] * len(SEGMENTS)
    assert fixture != "breeze_folder" or any(finished for _, finished in heard[0])


def test_piper_in_one_piece_or_several_is_close_to_f32(piper_graph, device):
    exact, engine = load(piper_graph, "f32"), load(piper_graph, "f16", device=device)
    long = "The quiet ferry was late, so we waited by the old harbour wall until it was quite dark."
    segments = [Segment(long, 0, seed=1), *SEGMENTS[:2]]
    heard = run_schedule(engine, segments, random.Random(0))
    assert [len(outputs) for outputs in heard] == [2, 1, 1]
    for outputs, segment in zip(heard, segments, strict=True):
        assert snr(audio_of(outputs), run_segment(exact, segment)) > 40


def test_each_stage_of_kokoro_is_close_to_f32(kokoro_folder, device):
    """Its decoder reads the phase of rounding noise, so the whole is only for Whisper to judge."""
    exact, engine = load(kokoro_folder, "f32"), load(kokoro_folder, "f16", device=device)
    inputs = [finished(prefilled(exact, segment).inputs) for segment in SEGMENTS[:2]]
    wanted, decoded = (finished(e._decoder.run([*map(Feed, inputs)])) for e in (exact, engine))
    assert min(snr(a["audio"], b["audio"]) for a, b in zip(decoded, wanted, strict=True)) > 50

    def without_polar_form(values):
        sizes, phases = np.hsplit(values["spectrum"], 2)
        return values | {"spectrum": np.stack([sizes * np.cos(phases), sizes * np.sin(phases)])}

    own = without_polar_form(finished(prefilled(engine, SEGMENTS[1]).inputs))
    figures = {name: snr(own[name], each) for name, each in without_polar_form(inputs[1]).items()}
    assert figures.pop("spectrum") > 40  # its phase is a running sum of the pitch
    assert min(figures.values()) > 80


@each_in_one_launch
def test_a_step_is_one_upload_one_launch_and_one_download_and_allocates_nothing(
    form, device, request, monkeypatch
):
    engine, calls = form.load(request, device), []
    engine.step(rows := alike_rows(engine, 2))  # the CPU provider binds a shape at its first use
    for row in rows:
        engine.close(row)
    rows = alike_rows(engine, 2)
    if "pocket" in form.fixture:  # whose first step also prefills
        engine.step(rows)
    for kind, names in {
        tensors.Allocator: ["put"],
        onnxruntime.OrtValue: ["update_inplace", "numpy", "__init__"],
        onnxruntime.IOBinding: ["bind_input", "bind_output", "bind_cpu_input"],
        sessions.Session: ["run", "run_with_iobinding"],
    }.items():
        for name in names:
            real = getattr(kind, name)
            monkeypatch.setattr(kind, name, lambda *a, f=real, n=name: calls.append(n) or f(*a))
    assert all(len(output.audio) for output in engine.step(rows))
    assert calls == ["update_inplace", "run_with_iobinding", "numpy"]


@pytest.mark.parametrize("perf", [(), ("fused_depth",)], ids=["stepwise", "fused"])
def test_an_overflow_fails_its_row_alone_and_leaves_its_slot_clean(breeze_folder, device, perf):
    engine = load(breeze_folder, "f16", slots=2, device=device, perf=perf)

    def first_outputs(spoil):
        rows = [prefilled(engine, segment) for segment in SEGMENTS[:2]]
        engine.backbone.embedded[0] += spoil
        outputs = engine.step(rows)
        for row in rows:
            engine.close(row)
        return outputs

    before, spoilt, after = first_outputs(0), first_outputs(np.inf), first_outputs(0)
    assert spoilt[0] is NOT_FINITE
    assert [each.audio.tobytes() for each in (spoilt[1], *after)] == [
        each.audio.tobytes() for each in (before[1], *before)
    ]


def test_breezes_cloned_voice_is_a_cpu_workers(breeze_folder, device):
    engines = load(breeze_folder), load(breeze_folder, "f16", device=device)
    clip = breeze_parity.CLIP.tobytes()
    on_cpu, on_gpu = (finished(each.learn_transcribed(clip, "We waited.")) for each in engines)
    assert on_cpu == on_gpu and on_cpu.frames
    assert engines[0].card.state_key == engines[1].card.state_key


def test_a_weight_that_half_precision_cannot_hold_is_refused(breeze_folder, tmp_path):
    codec = shutil.copytree(breeze_folder, tmp_path / "loud") / "audio_tokenizer/model.safetensors"
    weights = load_file(codec)
    weights["decoder.pre_conv.conv.weight"] *= 1e7
    save_file(weights, codec)
    with pytest.raises(ModelError, match="too large for f16"):
        load(tmp_path / "loud", "f16")


def test_rows_of_like_lengths_share_a_launch_and_each_is_in_one():
    sizes, rng = program.sizes_for(slots=32, most_frames=None), random.Random(0)
    assert [*program.batches([100, 10, 90, 60], sizes)] == [
        ({"rows": 4, "frames": 128}, [0, 2, 3]),
        ({"rows": 1, "frames": 16}, [1]),
    ]
    for _ in range(200):
        lengths = [rng.randint(1, rng.choice([40, 2048])) for _ in range(rng.randint(1, 70))]
        batches = [*program.batches(lengths, sizes)]
        assert sorted(n for _, rows in batches for n in rows) == [*range(len(lengths))]
        for size, rows in batches:
            assert size in sizes and len(rows) <= size["rows"]
            assert max(lengths[n] for n in rows) <= size["frames"]
    with pytest.raises(ValueError, match="room for 2048 frames, not 2049"):
        [*program.batches([2049], sizes)]


@WITH_CODES
def test_a_gpu_has_its_own_fingerprint_and_slots_that_suit_the_model(fixture, request):
    folder, perf = str(request.getfixturevalue(fixture)), frozenset(["cuda_graphs"])
    on_cpu, model = (
        registry.prepare(folder, ModelOptions("f16", device=each, perf=perf))
        for each in ("cpu", "cuda")
    )
    assert (model.card.device, model.card.perf_options) == ("cuda", ("cuda_graphs",))
    assert on_cpu.card.fingerprint != model.card.fingerprint and not on_cpu.card.perf_options
    planned = shape.plan_with_gpus(shape.ShapeRequest(), Cpus((0, 1, 2)), [gpu()], {})
    suited = hosting.suited(planned, Config(), [model])
    assert suited.slots == suited.max_batch == {"magpie": 64, "breeze": 16}[model.engine]
    assert hosting.suited(planned, Config(slots=256), [model]) == planned
