import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from mynah_cluster.engines import cache, registry
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.errors import ModelError
from tests.support import stand_in
from tests.support.speech import load, say, speak

WEIGHTS, ALBA = "model.safetensors", "embeddings/alba.safetensors"


@pytest.fixture
def folder(pocket_folder, tmp_path):
    return shutil.copytree(pocket_folder, tmp_path / "copy")


def hello(folder, **options):
    return say(load(folder, **options), speak("It’s the table."))


def truncate(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:5000])


def replace_with(name, data):
    return lambda folder: (folder / name).write_bytes(data)


def edit(name, change):
    return lambda folder: save_file(change(load_file(folder / name)), folder / name)


def with_tensor(name, value):
    return edit(WEIGHTS, lambda tensors: tensors | {name: np.asarray(value, np.float32)})


def without(name, part):
    return edit(name, lambda tensors: {k: v for k, v in tensors.items() if part not in k})


DAMAGE = {
    "model.safetensors is truncated": truncate(WEIGHTS),
    "not a safetensors file": replace_with(WEIGHTS, b"version https://git-lfs.github.com/spec/v1"),
    "it has no flow_lm.conditioner": edit(WEIGHTS, lambda _: {"bert": np.zeros(3)}),
    "it has no mimi.decoder.model.3.block.3": without(WEIGHTS, "decoder.model.3.block.3"),
    "takes 0 times, so it is not of the type lsd": without(WEIGHTS, "time_embed"),
    "do not know, flow_lm.y_proj": with_tensor("flow_lm.y_proj.weight", [1]),
    "architecture that we serve: .* does not fit": with_tensor(
        "flow_lm.out_eos.weight", np.ones((1, 7))
    ),
    "emb_std is not finite": with_tensor("flow_lm.emb_std", [np.nan] * 32),
    "has 4000 pieces": with_tensor("flow_lm.conditioner.embed.weight", np.ones((9, 128))),
    "tokenizer.json is truncated": truncate("tokenizer.json"),
    "neither tokenizer": lambda folder: [path.unlink() for path in folder.glob("tokenizer.*")],
    "has no voices": lambda folder: shutil.rmtree(folder / "embeddings"),
    "alba.safetensors is truncated": truncate(ALBA),
    "not a Pocket TTS voice": lambda folder: shutil.copy(folder / WEIGHTS, folder / ALBA),
    "a voice of another model": without(ALBA, "layers.1"),
    "not a Pocket config": replace_with("config.yaml", b"a: [1"),
    "Expected `bool`": lambda folder: stand_in.configure(folder, remove_semicolons=3),
    "flow.type to 'other'": lambda f: stand_in.configure(f, flow_lm__flow__type="other"),
    "not of the type drifting": lambda f: stand_in.configure(f, flow_lm__flow__type="drifting"),
    "num_heads": lambda folder: stand_in.configure(folder, mimi__transformer__num_heads=-3),
}


@pytest.mark.parametrize("why", DAMAGE)
def test_a_damaged_or_foreign_file_is_named(folder, why, tmp_path, monkeypatch):
    monkeypatch.setenv("MYNAH_CACHE", str(tmp_path / "cache"))  # no other test converts here
    DAMAGE[why](folder)
    with pytest.raises(ModelError, match=why) as caught:
        registry.prepare(str(folder), ModelOptions())
    assert str(folder) in str(caught.value)
    assert "\n" not in str(caught.value)
    assert list(cache.root().glob("*.partial")) == []


def test_a_voice_from_other_weights_draws_a_warning(folder, tmp_path, caplog):
    registry.prepare(str(folder), ModelOptions())
    assert "other weights" not in caplog.text
    other = stand_in.write(tmp_path / "other", seed=1)
    shutil.copy(other / ALBA, folder / "embeddings/foreign.safetensors")
    registry.prepare(str(folder), ModelOptions())
    assert "may never stop: foreign\n" in caplog.text


def test_the_other_tokenizer_and_a_config_saved_on_windows_change_nothing(folder):
    expected = hello(folder)
    (folder / "tokenizer.json").unlink()
    config = folder / "config.yaml"
    config.write_bytes(config.read_text().replace("\n", "\r\n").encode("utf-16"))
    (folder / "embeddings/._alba.safetensors").write_bytes(b"left by macOS")
    before = sorted(folder.rglob("*"))
    assert hello(folder) == expected
    assert sorted(folder.rglob("*")) == before


def test_without_a_config_the_english_rules_apply(folder):
    expected = hello(stand_in.configure(folder, mimi__transformer__num_heads=1))
    (folder / "config.yaml").unlink()
    assert hello(folder) == expected


def test_the_configs_hub_path_tells_the_language(folder):
    stand_in.configure(folder, weights_path="hf://kyutai/pocket-tts/languages/german_24l/model")
    assert load(folder).card.languages == ("de",)


def test_the_solvers_step_count_changes_the_audio_and_the_fingerprint(folder):
    assert hello(folder, flow_steps=2) != hello(folder)
    assert load(folder, flow_steps=2).card.fingerprint != load(folder).card.fingerprint
