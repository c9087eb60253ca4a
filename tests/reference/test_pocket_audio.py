"""Our Pocket engine against `pocket-tts`, live, on stand-in weights."""

import io
import shutil
import wave

import numpy as np
import pytest
import torch
import yaml
from pocket_tts import export_model_state
from safetensors.numpy import load_file, save_file

from mynah_cluster.audio.pcm import from_pcm
from tests.reference import oracle
from tests.support import parity, speech, stand_in
from tests.support.cluster import serve


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return stand_in.write(tmp_path_factory.mktemp("models") / "full", stand_in.FULL)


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


@pytest.mark.parametrize("last_word", ["over", "dark"])
def test_an_utterance_through_http(full, last_word):
    text = parity.SENTENCE.replace("over", last_word)
    expected = oracle.trace(full, text)["audio"]
    with serve("--model", full, "--precision", "f32", "--workers", 1) as cluster:
        body = cluster.post(input=text, temperature=0).content
        assert cluster.health()["ended"]["done"] == 1, "it should stop by itself"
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


def test_a_voice_that_the_reference_exported(full, caplog):
    prompt = torch.from_numpy(np.random.RandomState(0).normal(0, 0.1, (1, 5 * 24_000))).float()
    state = oracle.load(full).get_state_for_audio_prompt(prompt)
    export_model_state(state, full / "embeddings" / "mine.safetensors")
    assert_parity(full, oracle.trace(full, voice="mine"), "an exported voice", voice="mine")
    assert "other weights" not in caplog.text


def test_a_voice_in_the_old_format(pocket_folder):
    assert_parity(pocket_folder, oracle.trace(pocket_folder, voice="jean"), "old", voice="jean")


@pytest.mark.parametrize("steps", [2, 5])
def test_more_solver_steps(pocket_folder, steps):
    trace = oracle.trace(pocket_folder, flow_steps=steps)
    assert_parity(pocket_folder, trace, f"{steps} solver steps", flow_steps=steps)


def test_the_length_cap_and_a_model_that_wants_no_frames_after_its_stop(tmp_path):
    for name, setting in {
        "default_eos_threshold": 99,
        "model_recommended_frames_after_eos": 0,
    }.items():
        folder = stand_in.write(tmp_path / name)
        config = stand_in.config(folder, stand_in.SMALL) | {name: setting}
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        text = "Hold on." if setting else parity.SENTENCE
        assert_parity(folder, oracle.trace(folder, text), name, text)


def test_the_january_architecture(tmp_path):
    """english_2026-01: no BOS before the voice, wider cloning projections, padded prompts."""
    size, folder = stand_in.SMALL, stand_in.write(tmp_path / "january")
    weights = load_file(folder / "model.safetensors")
    del weights["flow_lm.bos_before_voice"]
    weights["flow_lm.speaker_proj_weight"] = np.zeros((size.width, size.codec_width), np.float32)
    weights["mimi.downsample.conv.conv.weight"] = np.zeros((64, 64, 32), np.float32)
    save_file(weights, folder / "model.safetensors")
    config = stand_in.config(folder, size) | {"pad_with_spaces_for_short_inputs": True}
    config["flow_lm"]["insert_bos_before_voice"] = False
    config["mimi"]["inner_dim"] = size.codec_width
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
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


def test_the_committed_recording_is_the_references(pocket_folder):
    recorded = np.load(parity.RECORDING)
    for name, live in oracle.trace(pocket_folder).items():
        assert speech.snr(recorded[name], live) > parity.STAGE_DB, name
