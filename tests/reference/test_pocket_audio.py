"""Our Pocket engine against `pocket-tts`, live, on stand-in weights."""

import io
import shutil
import wave
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
import yaml
from pocket_tts import export_model_state
from pocket_tts.utils.config import CONFIGS_DIR
from safetensors.numpy import load_file, save_file

from mynah_cluster.audio.pcm import from_pcm
from mynah_cluster.engines import registry
from mynah_cluster.engines.pocket.convert import convert
from mynah_cluster.engines.pocket.folder import read_folder
from mynah_cluster.engines.pocket.releases import RELEASES
from mynah_cluster.engines.seam import ModelOptions
from tests.reference import oracle
from tests.support import parity, sounds, speech, stand_in
from tests.support.cluster import serve


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    folder = stand_in.write(tmp_path_factory.mktemp("models") / "full", stand_in.FULL)
    oracle.make_it_stop(folder)
    return folder


@pytest.fixture(scope="module")
def full_trace(full):
    return oracle.trace(full)


def assert_parity(folder, trace, label, text=parity.SENTENCE, voice="alba", flow_steps=1):
    engine = speech.load(folder, "f32", flow_steps=flow_steps)
    index = [each.name for each in engine.card.voices].index(voice)
    results = parity.compare(engine, trace, text, index)
    print(f"\n{label}, stand-in weights, dB:", {k: round(v, 1) for k, v in results.items()})
    assert not parity.failing(results), results


def test_the_stand_in_has_the_released_files_size(full):
    assert (full / "model.safetensors").stat().st_size == 219_029_196


def test_every_stage_at_full_size(full, full_trace):
    assert_parity(full, full_trace, "6 layers")


@pytest.mark.parametrize("end", ["done", "capped"])
def test_an_utterance_through_http(full, end, tmp_path):
    folder = full
    if end == "capped":
        folder = shutil.copytree(full, tmp_path / "endless")
        stand_in.configure(folder, default_eos_threshold=99)
    expected = oracle.trace(folder)["audio"]
    with serve("--model", folder, "--precision", "f32", "--workers", 1) as cluster:
        body = cluster.post(input=parity.SENTENCE, temperature=0).content
        assert cluster.health()["ended"][end] == 1
    with wave.open(io.BytesIO(body)) as file:
        actual = from_pcm(file.readframes(file.getnframes()))
    decibels = speech.snr(actual, expected)
    print(f"\nthrough HTTP, stand-in weights: {len(actual) // 1920} frames, {decibels:.1f} dB")
    assert len(actual) == len(expected)
    assert decibels >= parity.UTTERANCE_DB


def test_24_layers(tmp_path):
    folder = stand_in.write(tmp_path / "deep", stand_in.DEEP)
    try:
        assert_parity(folder, oracle.trace(folder), "24 layers")
    finally:
        shutil.rmtree(folder)


@pytest.mark.parametrize("size", ["drifting", "18m", "7m", "2m"])
def test_the_other_releases_as_their_own_configs_build_them(size, tmp_path):
    """The reference gets the release's config, and we get only our table of releases."""
    name = "english_drifting_26-09" if size == "drifting" else f"english_{size}_2026-10"
    folder = stand_in.write(tmp_path / size, stand_in.SIZES[size])
    config = yaml.safe_load((CONFIGS_DIR / f"{name}.yaml").read_text())
    config["weights_path"] = str(folder / "model.safetensors")
    tokenizer = folder / Path(RELEASES[name].tokenizer.path).name
    config["flow_lm"]["lookup_table"]["tokenizer_path"] = str(tokenizer)
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    threshold, trace = oracle.make_it_stop(folder), oracle.trace(folder)
    assert_parity(folder, trace, size)

    ours = msgspec.structs.replace(RELEASES[name].config, stop_threshold=threshold)
    files = replace(read_folder(folder), config=ours, tokenizer=tokenizer)
    for precision in ("f32", None):
        engine = registry.load(convert(files, ModelOptions(precision)), slots=1, threads=1)
        results = parity.compare(engine, trace)
        print(engine.card.precision, {k: round(v, 1) for k, v in results.items()})
        assert not parity.failing(results, engine.card.precision), results


@pytest.mark.parametrize("precision", ["int8", "mixed"])
def test_our_kernels_at_full_size(full, full_trace, precision):
    results = parity.compare(speech.load(full, precision), full_trace)
    print(f"\n{precision}, stand-in weights, dB:", {k: round(v, 1) for k, v in results.items()})
    assert not parity.failing(results, precision), results


def test_a_voice_that_the_reference_exported(full, caplog):
    prompt = torch.from_numpy(np.random.RandomState(0).normal(0, 0.1, (1, 5 * 24_000))).float()
    state = oracle.load(full).get_state_for_audio_prompt(prompt)
    export_model_state(state, full / "embeddings" / "mine.safetensors")
    assert_parity(full, oracle.trace(full, voice="mine"), "an exported voice", voice="mine")
    assert "other weights" not in caplog.text


@pytest.mark.parametrize(
    ("seconds", "silence"), [(1, 0), (1.013, 0), (3.3, 0.03), (2, 4), (10, 0), (30, 0)]
)
def test_cloning_however_the_clip_ends(full, seconds, silence):
    clip = parity.recording_of_a_voice(seconds, silence)
    expected = oracle.cloned_cache(oracle.load(full), clip).numpy()
    decibels = speech.snr(parity.cloned_cache(speech.load(full, "f32"), clip), expected)
    print(
        f"\ncloning {seconds} s, then {silence} s of silence, stand-in weights: {decibels:.1f} dB"
    )
    assert decibels >= parity.STAGE_DB


def test_uploaded_voices_through_http(full, tmp_path):
    model, clip = oracle.load(full), parity.recording_of_a_voice(6)
    state = model.get_state_for_audio_prompt(torch.from_numpy(clip)[None])
    export_model_state(state, tmp_path / "export.safetensors")
    expected = model.generate_audio(state, parity.SENTENCE).numpy()
    uploads = {
        "clip": sounds.save(clip, "wav-float"),
        "export": (tmp_path / "export.safetensors").read_bytes(),
    }
    with serve("--model", full, "--precision", "f32", "--data-dir", tmp_path) as cluster:
        for name, data in uploads.items():
            assert cluster.upload(data, name=name).status_code == 201
            actual = from_pcm(cluster.pcm(parity.SENTENCE, voice=name, temperature=0))
            decibels = speech.snr(actual, expected)
            print(f"\nan uploaded {name} through HTTP, stand-in weights: {decibels:.1f} dB")
            assert decibels >= parity.UTTERANCE_DB


def test_a_voice_in_the_old_format(pocket_folder):
    assert_parity(pocket_folder, oracle.trace(pocket_folder, voice="jean"), "old", voice="jean")


@pytest.mark.parametrize("steps", [2, 5])
def test_more_solver_steps(pocket_folder, steps):
    trace = oracle.trace(pocket_folder, flow_steps=steps)
    assert_parity(pocket_folder, trace, f"{steps} solver steps", flow_steps=steps)


@pytest.mark.parametrize("frames", [0, 7])
def test_a_model_that_states_its_frames_after_the_stop(frames, tmp_path):
    folder = stand_in.configure(stand_in.write(tmp_path), model_recommended_frames_after_eos=frames)
    oracle.make_it_stop(folder)
    assert_parity(folder, oracle.trace(folder), f"{frames} frames after the stop")


def test_a_short_text_that_stops_at_once(tmp_path):
    folder = stand_in.configure(stand_in.write(tmp_path), default_eos_threshold=-99)
    trace = oracle.trace(folder, "Hold on.")
    assert len(trace["latents"]) == 6 + 5
    assert_parity(folder, trace, "a short text", "Hold on.")


def test_the_january_architecture(tmp_path):
    """english_2026-01: no BOS before the voice, wider cloning projections, padded prompts."""
    size, folder = stand_in.SMALL, stand_in.write(tmp_path / "january")
    weights = load_file(folder / "model.safetensors")
    del weights["flow_lm.bos_before_voice"]
    for name, shape in {
        "flow_lm.speaker_proj_weight": (size.width, size.codec_width),
        "mimi.downsample.conv.conv.weight": (size.codec_width, size.codec_width, 32),
    }.items():
        weights[name] = np.random.RandomState(0).normal(0, 0.05, shape).astype(np.float32)
    save_file(weights, folder / "model.safetensors")
    stand_in.configure(
        folder,
        pad_with_spaces_for_short_inputs=True,
        flow_lm__insert_bos_before_voice=False,
        mimi__inner_dim=size.codec_width,
    )
    assert_parity(folder, oracle.trace(folder, "hold on"), "january", "hold on")


@pytest.mark.parametrize("bug", parity.BUGS)
def test_a_planted_bug_is_caught(bug, full, full_trace, monkeypatch, tmp_path):
    stage, plant = parity.BUGS[bug]
    plant(monkeypatch)
    monkeypatch.setenv("MYNAH_CACHE", str(tmp_path / "cache"))
    results = parity.compare(speech.load(full, "f32"), full_trace)
    shutil.rmtree(tmp_path / "cache")
    print(f"\n{bug}: {stage} falls to {results[stage]:.1f} dB")
    assert stage in parity.failing(results)


@pytest.mark.parametrize("size", parity.RECORDINGS, ids=["small", "small and slim"])
def test_the_committed_recording_is_the_references(size, tmp_path):
    recorded = np.load(parity.RECORDINGS[size])
    for name, live in oracle.recording(tmp_path, size).items():
        assert speech.snr(recorded[name], live) > parity.STAGE_DB, name
