"""Listing and deleting models, with a mock of the hub and small made-up conversions."""

import gc
import json
import mmap
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import huggingface_hub
import msgspec
import pytest
from huggingface_hub import constants

from mynah_cluster.cli import main
from mynah_cluster.cluster import fleet, shape
from mynah_cluster.cluster.conversion import Recipe
from mynah_cluster.engines import cache, hub, registry
from mynah_cluster.engines.piper import engine, source
from mynah_cluster.engines.pocket.releases import RELEASES
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.engines.storage import inventory, records, removal
from mynah_cluster.errors import ConfigError, ModelError, MynahError
from mynah_cluster.host.cpus import Cpus
from mynah_cluster.wire.keys import Endpoint
from tests.support.fake_engine import card
from tests.support.mock_hub import mock_hub

REPO = "rhasspy/piper-voices"
ANNA, BOB = "piper/de_DE-anna-low", "piper/pt_BR-bob-low"
_HOLDER = """
import sys, msgspec
from mynah_cluster.engines import registry, seam
registry.retain([msgspec.json.decode(sys.argv[1], type=seam.PreparedModel)])
print(flush=True)
input()
"""


def convert(name, graph, config, options):
    """Make an entry of 1,000 bytes for the graph, and one that all models share."""

    def write(folder):
        (folder / "weights").write_bytes(bytes(1000))

    cache.entry(f"piper-tables-{cache.digest()}", write)  # which the settings do not name
    own = cache.entry(f"piper-{cache.digest(graph, options.precision)}", write)
    return PreparedModel("piper", card(f"piper/{name}"), {"graphs": str(own)})


def write_voice(folder, name, size):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.onnx.json").write_text("{}")
    (graph := folder / f"{name}.onnx").write_bytes(name.encode().ljust(size))
    return graph


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    with mock_hub(tmp_path) as server:
        monkeypatch.setenv("MYNAH_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_CACHE", server.env["HF_HUB_CACHE"])
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        url = server.env["HF_ENDPOINT"] + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr(source, "convert", convert)
        monkeypatch.setattr(registry, "_in_use", {})
        for name, size in ((ANNA, 5000), (BOB, 7000)):
            server.add_piper(short := name[6:], write_voice(tmp_path / "published", short, size))
        yield server


@pytest.fixture
def run(capsys):
    def command(*words):
        arguments = main.build_parser(words[:1]).parse_args(list(map(str, words)))
        capsys.readouterr()
        arguments.run(arguments)
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in words else printed

    return command


def pull(name, precision=None):
    """Prepare a model as another process would have, which has since ended."""
    model = registry.prepare(str(name), ModelOptions(precision))
    registry.retain([])
    return model


def is_converted(model):
    return cache.is_complete(Path(model.settings["graphs"]))


def item(name):
    (found,) = inventory.named(inventory.items(), str(name))
    return found


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def blobs():
    return sorted(path.stat().st_size for path in Path(constants.HF_HUB_CACHE).glob("*/blobs/*"))


def test_rm_frees_what_it_says_and_keeps_what_another_model_needs(run, tmp_path):
    anna, bob = pull(ANNA), pull(BOB)
    before = files_under(tmp_path)
    planned = run("rm", ANNA, "--dry-run", "--json")
    assert files_under(tmp_path) == before

    size = cache.size_of(Path(anna.settings["graphs"]))
    assert run("rm", ANNA, ANNA, "--json") == planned | {"dry_run": False}
    assert (planned["models"], planned["downloaded_bytes"]) == ([ANNA], 5002)
    assert planned["converted_bytes"] == size > 1000
    assert blobs() == [2, 7000]
    assert (is_converted(anna), is_converted(bob)) == (False, True)
    assert list(cache.root().glob("piper-tables-*"))

    assert run("rm", BOB) == f"Deleted 8 kB of downloads and 3 kB of conversions.\n  {BOB}\n"
    assert blobs() == list(cache.root().glob("[!.]*")) == []
    assert is_converted(pull(ANNA))


def test_what_another_program_downloaded_stays_unless_asked_for(server, run, tmp_path):
    (other := tmp_path / "other").write_bytes(bytes(11))
    folder = "de/de_DE/anna/low"
    foreign = [(REPO, f"{folder}/samples/speaker_0.mp3"), ("someone/else", "weights.onnx")]
    for repo, path in foreign:
        server.add(hub.HubFile(repo, path), other)
    for repo, path in [*foreign, (REPO, f"{folder}/{ANNA[6:]}.onnx")]:
        huggingface_hub.hf_hub_download(repo, path)
    pull(ANNA)
    assert run("prune", "--all", "--json")["shared_bytes"] == 5000
    assert "5 kB stay in the hub's cache" in run("rm", ANNA)
    assert blobs() == [11, 11, 5000]
    run("rm", ANNA, "--shared")
    assert blobs() == [11, 11]
    assert all(hub.HubFile(*file).cached() for file in foreign)


def test_a_blob_stays_while_another_file_links_to_it():
    pull(ANNA)
    (graph,) = hub.cached_files(REPO, "**/*.onnx")
    (theirs := graph.with_name("theirs.bin")).symlink_to(graph.readlink())
    assert removal.remove([ANNA]).downloaded_bytes == 2
    assert len(theirs.read_bytes()) == 5000


def test_a_link_out_of_the_hubs_cache_is_not_followed(tmp_path):
    pull(ANNA)
    (graph,) = hub.cached_files(REPO, "**/*.onnx")
    graph.unlink()
    graph.symlink_to(own := write_voice(tmp_path / "own", "mine", 9))
    removal.remove([ANNA], shared=True)
    assert own.exists() and not graph.is_symlink()


def test_rm_works_after_a_mistyped_voice_has_moved_main(server):
    pull(ANNA)
    server.main = "2" * 40
    with pytest.raises(ModelError):
        pull("piper/de_DE-nobody-low")
    removal.remove([ANNA])
    assert blobs() == []


def test_a_tokenizer_of_two_releases_goes_with_the_second(server, tmp_path):
    (data := tmp_path / "data").write_bytes(bytes(10))
    first, second = RELEASES["english_2026-09"], RELEASES["english_2026-10"]
    assert first.tokenizer == second.tokenizer
    for file in (first.open_weights, second.open_weights, first.tokenizer):
        server.add(file, data)
        hub.fetch(file)
    removal.remove([f"pocket/{first.name}"])
    assert second.tokenizer.cached() and not first.open_weights.cached()
    removal.remove([f"pocket/{second.name}"])
    assert blobs() == []


def test_a_users_own_files_are_never_deleted(tmp_path, monkeypatch):
    graph = write_voice(cache.root().parent / "cache", "mine", 9)  # MYNAH_CACHE is their folder
    for name in ("voices", f"backup-{'0' * 20}", "piper-voices"):
        write_voice(cache.root() / name, "kept", 9)
    (cache.root() / f"piper-{'0' * 20}").symlink_to(cache.root() / "voices")
    before = files_under(cache.root())
    monkeypatch.chdir(graph.parent)
    for delete in (
        lambda: removal.remove(["./mine.onnx"], shared=True),
        lambda: removal.remove(["piper/mine"]),
        lambda: removal.prune(everything=True),
    ):
        model = pull(graph)
        assert delete().models == [str(graph)]
        assert not is_converted(model)
        assert files_under(cache.root()).items() >= before.items()


def test_a_download_stays_while_a_users_own_model_links_to_it(tmp_path):
    pull(ANNA)
    (own := tmp_path / "own").mkdir()
    for file in item(ANNA).downloads:
        (own / file.name).symlink_to(file)
    model = pull(own)
    assert removal.remove([ANNA]).downloaded_bytes == 0
    assert is_converted(model) and blobs() == [2, 5000]


def test_a_model_that_no_worker_has_loaded_is_in_use_until_its_server_is_killed():
    anna, bob = pull(ANNA), pull(BOB)
    command = [sys.executable, "-c", _HOLDER, msgspec.json.encode(anna)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        with pytest.raises(MynahError, match=f"nothing was deleted, .* uses {ANNA};"):
            removal.remove([BOB, ANNA])
        assert is_converted(bob)
        pruned = removal.prune(everything=True)
        assert (pruned.models, pruned.in_use) == ([BOB], [ANNA])
        assert is_converted(anna) and list(cache.root().glob("piper-tables-*"))
        assert blobs() == [2, 5000]
        holder.kill()
    assert removal.remove([ANNA]).models == [ANNA]


def test_what_is_in_use_follows_a_change_of_models():
    anna, bob = (registry.prepare(name, ModelOptions()) for name in (ANNA, BOB))
    assert item(ANNA).in_use and item(BOB).in_use
    registry.retain([bob])
    assert (item(ANNA).in_use, item(BOB).in_use) == (False, True)
    registry.retain([anna])
    assert (item(ANNA).in_use, item(BOB).in_use) == (True, False)
    shutil.rmtree(cache.root())
    registry.prepare(ANNA, ModelOptions())
    assert item(ANNA).in_use


def test_a_model_that_a_reload_removes_is_in_use_while_a_stream_may_return_to_it(monkeypatch):
    models, recipes = [pull(ANNA), pull(BOB)], [Recipe(x, ModelOptions()) for x in (ANNA, BOB)]
    one_worker = shape.plan(shape.ShapeRequest(), Cpus((0,)))
    served = fleet.Fleet(Endpoint("ipc://unused"), one_worker, models, recipes)
    served.change(models[:1], recipes[:1], None)
    served.poll()
    with pytest.raises(MynahError, match="reload it without the model and wait"):
        removal.remove([BOB])
    monkeypatch.setattr(fleet, "STANDBY_SECONDS", 0)
    served.poll()
    assert (item(ANNA).in_use, removal.remove([BOB]).models) == (True, [BOB])


def test_a_loaded_model_is_in_use_until_it_is_dropped(monkeypatch):
    monkeypatch.setattr(engine, "load", lambda *_, **__: threading.Event())
    monkeypatch.setattr(registry.backend, "loading", lambda *_: nullcontext())
    loaded = registry.load(pull(ANNA), slots=1, threads=1)
    assert item(ANNA).in_use
    del loaded
    gc.collect()
    assert not item(ANNA).in_use


def test_prune_waits_for_a_model_that_is_being_prepared(monkeypatch):
    converted, waiting = threading.Event(), threading.Event()

    def slow(*arguments):
        model = convert(*arguments)
        converted.set()
        assert waiting.wait(60)
        return model

    monkeypatch.setattr(source, "convert", slow)
    monkeypatch.setattr(records.log, "info", lambda *_: waiting.set())
    with ThreadPoolExecutor(1) as pool:
        model = pool.submit(registry.prepare, ANNA, ModelOptions())
        assert converted.wait(60)
        assert removal.prune().converted_bytes == 0
    assert is_converted(model.result())


def test_prune_deletes_only_what_no_start_would_use(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cache, "_code_digest", lambda _: b"an older release")
        older = pull(ANNA)
    gone = pull(write_voice(tmp_path / "gone", "gone", 9))
    shutil.rmtree(tmp_path / "gone")
    replaced = pull(write_voice(tmp_path / "own", "mine", 9))
    for each in item("piper/mine").conversions:
        os.utime(each.file, (0, 0))
    current = [pull(write_voice(tmp_path / "own", "mine", 10)), pull(ANNA), pull(ANNA, "f32")]
    leftovers = [cache.root() / name for name in (f"nemo-{'1' * 20}", f"piper-{'2' * 20}.partial")]
    for folder in leftovers:
        write_voice(folder, "left", 9)

    assert removal.prune().downloaded_bytes == 0
    assert not any([*map(is_converted, (older, gone, replaced)), *map(Path.exists, leftovers)])
    assert all(map(is_converted, current))
    assert len(list(cache.root().glob("piper-tables-*"))) == 1
    assert removal.prune() == removal.Removal([], 0, 0, [], 0)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_prune_leaves_what_a_release_without_records_has_mapped():
    folder = Path(pull(ANNA).settings["graphs"])
    shutil.rmtree(cache.root() / ".models")
    with (folder / "weights").open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ):
        removal.prune()
        assert folder.exists()
    removal.prune()
    assert not folder.exists()


def test_a_damaged_record_stops_a_deletion_only_while_it_is_in_use(run):
    model = registry.prepare(ANNA, ModelOptions())
    item(ANNA).conversions[0].file.write_text('{"format": ')
    assert ANNA in run("models")
    with pytest.raises(MynahError, match="cannot tell which model"):
        removal.prune()
    registry.retain([])
    removal.prune()
    assert not is_converted(model)
    assert is_converted(pull(ANNA)) and item(ANNA).conversions


def test_a_record_of_format_1_is_read():
    (cache.root() / ".models").mkdir(parents=True)
    (cache.root() / ".models/a-b.json").write_text(
        '{"format": 1, "name": "piper/x", "path": "/x.onnx", "options": "", "build": "0", '
        '"entries": ["piper-0"], "languages": ["de"], "voices": ["x"], "licence": null}'
    )
    assert item("/x.onnx").conversions[0].record.entries == ("piper-0",)


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("piper/de_DE-ana-low", f"did you mean {ANNA}"),
        ("french", "did you mean pocket/french"),
        ("piper", "nothing is stored"),
        ("", "nothing is stored"),
        ("/", "nothing is stored"),
    ],
)
def test_an_unknown_name_deletes_nothing(name, why):
    model = pull(ANNA)
    with pytest.raises(ModelError, match=why):
        removal.remove([ANNA, name])
    assert is_converted(model)


def test_a_model_that_was_never_downloaded(run):
    assert run("rm", "kokoro") == run("prune") == "Nothing to delete.\n"


def test_models_shows_sizes_and_what_is_in_use_with_no_request(server, run, tmp_path):
    pull(own := write_voice(tmp_path / os.fsdecode(b"\x1b[2J\n"), "mine", 9))
    registry.prepare(ANNA, ModelOptions())
    server.requests.clear()
    anna, mine = run("models", "--downloaded", "--json")["models"]
    assert (anna["name"], anna["languages"], anna["in_use"]) == (ANNA, ["de-DE"], True)
    assert (anna["size_bytes"], anna["downloaded_bytes"]) == (5000, 5002)
    assert 2000 < anna["converted_bytes"] < 2200
    assert (mine["name"], mine["local"], mine["in_use"]) == (str(own), True, False)
    lines = run("models", "--downloaded").splitlines()
    assert lines[1].split() == f"{ANNA} de-DE yes 5 kB 8 kB - in use, low quality".split()
    assert r"\x1b[2J\n/mine.onnx" in lines[2]
    assert server.requests == []


@pytest.mark.parametrize(
    ("language", "expected", "left_out"),
    [
        ("de", {"pocket/german", "magpie/v2607"}, {"kokoro/v1.0", "pocket/english"}),
        (" EN_gb.UTF-8", {"pocket/english", "piper/en_GB-cori-high"}, {registry.FALLBACK_MODEL}),
        ("zh", {"breeze/tts-2", "kokoro/v1.0"}, {"pocket/english"}),
        ("pt-PT", {"pocket/portuguese"}, {"kokoro/v1.0"}),
    ],
)
def test_models_of_a_language(run, language, expected, left_out):
    names = {model["name"] for model in run("models", "--language", language, "--json")["models"]}
    assert expected <= names and not left_out & names


@pytest.mark.parametrize("language", ["German", "", "e", "de,fr"])
def test_a_language_that_is_not_a_tag(run, language):
    with pytest.raises(ConfigError, match="such as de or pt-BR"):
        run("models", "--language", language)


def test_pipers_sizes_come_from_its_index_and_its_licences_from_its_cards(server, run, tmp_path):
    index = {ANNA[6:]: {"files": {f"de/de_DE/anna/low/{ANNA[6:]}.onnx": {"size_bytes": 5000}}}}
    for path, text in {
        "voices.json": json.dumps(index | {BOB[6:]: {}}),
        "de/de_DE/anna/low/MODEL_CARD": "\ufeff# anna\r\n\r\n* URL: x\r\n* License: CC0 \r\n",
        "pt/pt_BR/bob/low/MODEL_CARD": "* License: CC BY-NC 4.0",
    }.items():
        (file := tmp_path / path.replace("/", "-")).write_text(text)
        server.add(hub.HubFile(REPO, path), file)

    def anna(*flags):
        return run("models", "--all", "--language", "de", "--json", *flags)["models"][-1]

    assert (anna()["size_bytes"], anna()["licence"]) == (5000, None)
    assert anna("--licences")["licence"] == "CC0"
    assert not [path for path in server.downloads() if "bob" in path or ".onnx" in path]
    pull(BOB)
    assert item(BOB).about.licence == "CC BY-NC 4.0"
