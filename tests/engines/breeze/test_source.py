"""Getting Breeze from the hub or a folder, its licence, and its errors for a host or a file."""

import argparse
import json
import shutil

import msgspec
import pytest

from mynah_cluster.cli import hosting, verify
from mynah_cluster.cluster import roles, shape
from mynah_cluster.config.settings import Config
from mynah_cluster.engines import host_memory, hub, registry
from mynah_cluster.engines.breeze import config, memory, source
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.errors import ConfigError, ModelError, MynahError
from mynah_cluster.host.cpus import Cpus
from mynah_cluster.wire.keys import Endpoint
from tests.support import breeze_stand_in
from tests.support.cluster import mynah
from tests.support.mock_hub import mock_hub

pytestmark = pytest.mark.slow
RELEASED = breeze_stand_in.config(breeze_stand_in.FULL)


@pytest.fixture
def copy(breeze_folder, tmp_path):
    return shutil.copytree(breeze_folder, tmp_path / "copy")


def edit(path, change):
    change(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))


def test_a_download_says_that_it_is_non_commercial_and_then_needs_no_network(
    breeze_folder, tmp_path
):
    with mock_hub(tmp_path) as server:
        for path in breeze_folder.rglob("*.*"):
            name = str(path.relative_to(breeze_folder))
            server.add(hub.HubFile(source.REPO, name, source.REVISION), path)
        pulled = mynah("pull", "breeze", env=server.env)
    assert pulled.stdout.startswith(b"breeze/tts-2 is ready: en, zh, int8"), pulled.stderr
    assert b"non-commercial use only" in pulled.stderr.splitlines()[0]
    assert b"non-commercial use only" in pulled.stdout
    listed = mynah("models", env=server.env).stdout.decode()
    (line,) = [line for line in listed.splitlines() if line.startswith("breeze/tts-2")]
    assert " yes " in line and "non-commercial" in line


def test_the_released_sizes_fit_8_gb_and_a_small_host_is_refused_before_any_weight(
    tmp_path, monkeypatch
):
    needs = memory.needed(msgspec.convert(RELEASED, config.Config), "int8")
    assert 2.9e9 < needs.shared < 3.5e9
    (tmp_path / "audio_tokenizer").mkdir()
    (tmp_path / "config.json").write_text(json.dumps(RELEASED))
    monkeypatch.setattr(host_memory, "total_bytes", lambda: 8 * 10**9)
    with pytest.raises(ModelError, match=r"has no model\.safetensors\.index\.json"):
        registry.prepare(str(tmp_path), ModelOptions())
    with pytest.raises(ConfigError, match=r"in f32 needs 10\.\d+ GiB.* This host has 7\.45 GiB"):
        registry.prepare(str(tmp_path), ModelOptions("f32"))


def test_a_hosts_workers_count_the_weights_once_and_every_slot(breeze_folder, monkeypatch):
    model = registry.prepare(str(breeze_folder), ModelOptions())
    planned = shape.plan(shape.ShapeRequest(slots=5), Cpus((0, 1, 2)))
    needed = model.memory.shared + 3 * model.memory.a_worker + 15 * model.memory.a_slot
    monkeypatch.setattr(host_memory, "total_bytes", lambda: needed)
    assert len(roles.workers(Endpoint("ipc://router"), [model], planned)) == 3
    monkeypatch.setattr(host_memory, "total_bytes", lambda: needed - 1)
    with pytest.raises(ConfigError, match=r"3 worker\(s\) of .* 15 slot\(s\) .* fewer slots"):
        roles.workers(Endpoint("ipc://router"), [model], planned)
    with pytest.raises(ConfigError, match="fewer slots"):
        registry.load(model, slots=10**6, threads=1)


def test_alone_it_gets_few_workers_of_many_threads_unless_told_otherwise(breeze_folder):
    model = registry.prepare(str(breeze_folder), ModelOptions())
    planned = shape.plan(shape.ShapeRequest(), Cpus(tuple(range(19))))
    assert hosting.suited(planned, Config(), [model]).cpu_sets == [(*range(9),), (*range(9, 19),)]
    assert hosting.suited(planned, Config(threads=1), [model]) == planned
    assert hosting.suited(planned, Config(), [msgspec.structs.replace(model, threads=1)]) == planned


def test_verify_leaves_f32_out_where_only_int8_fits(breeze_folder, monkeypatch, caplog, capsys):
    needs = registry.prepare(str(breeze_folder), ModelOptions()).memory
    monkeypatch.setattr(host_memory, "total_bytes", lambda: sum(msgspec.structs.astuple(needs)))
    verify.add_arguments(parser := argparse.ArgumentParser())
    with pytest.raises(MynahError, match="in int8 its pace"):  # it makes noise
        verify.run(parser.parse_args([str(breeze_folder), "--no-listen"]))
    assert "too little memory for f32" in caplog.text and "f32" not in capsys.readouterr().out


def test_configs_as_an_editor_saves_them_are_the_same_model(breeze_folder, copy):
    for name, encoding in {
        "config.json": "utf-8-sig",
        "audio_tokenizer/config.json": "utf-16",
    }.items():
        (copy / name).write_text((copy / name).read_text(), encoding, newline="\r\n")
    cards = [registry.prepare(str(each), ModelOptions()).card for each in (breeze_folder, copy)]
    assert cards[0].fingerprint == cards[1].fingerprint


@pytest.mark.parametrize(
    ("name", "change", "why"),
    [
        ("config.json", lambda c: c.update(model_type="llama"), "not a file of Breeze.*model_type"),
        ("config.json", lambda c: c["backbone_config"].pop("head_dim"), "head_dim"),
        ("config.json", lambda c: c["backbone_config"].update(head_dim=16), "not an architecture"),
        ("config.json", lambda c: c["backbone_config"].update(num_hidden_layers=1), r"layers\.1\."),
        ("config.json", lambda c: c["backbone_config"].update(num_hidden_layers=3), r"layers\.2\."),
        ("config.json", lambda c: c["depth_decoder_config"].update(hidden_act="relu"), "relu"),
        ("config.json", lambda c: c.update(audio_vocab_size=70), "71 logits"),
        ("config.json", lambda c: c.update(codebook_eos_token_id=67), "codebook_eos_token_id"),
        ("model.safetensors.index.json", lambda c: c["weight_map"].update(a="../b"), "weight_map"),
        ("tokenizer.json", lambda c: c["added_tokens"].pop(), "has no <ins_eos>"),
    ],
)
def test_another_architecture_is_refused_by_name(copy, name, change, why):
    edit(copy / name, change)
    with pytest.raises(ModelError, match=why):
        registry.prepare(str(copy), ModelOptions())


def test_a_missing_or_truncated_file_is_named(copy):
    shard = copy / "model-00002-of-00002.safetensors"
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(ModelError, match=f"{shard.name} is truncated"):
        registry.prepare(str(copy), ModelOptions())
    shutil.rmtree(copy / "audio_tokenizer")
    with pytest.raises(ModelError, match=r"has no audio_tokenizer/config\.json"):
        registry.prepare(str(copy), ModelOptions())
