"""Finding Magpie's two archives, in a folder or on a mock of the hub."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from mynah_cluster.engines import registry
from mynah_cluster.engines.magpie import releases, source
from mynah_cluster.engines.magpie.text import extras
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import ModelError
from tests.support import magpie_stand_in, nemo_file
from tests.support.fake_engine import card
from tests.support.magpie_stand_in import CODEC, GENERATOR, SMALL
from tests.support.mock_hub import mock_hub


def write_model(path, rows=3359, stacking=2):
    config = {"text_tokenizers": {}, "frame_stacking_factor": stacking}
    nemo_file.write(path, config, {"text_embedding.weight": np.zeros((rows, 1), np.float32)})


def write_codec(path, **changes):
    nemo_file.write(path, magpie_stand_in.codec_config(SMALL) | changes, {})


@pytest.fixture
def folder(tmp_path):
    """Enough of both archives to be told apart, under names that give no hint."""
    write_model(tmp_path / "b.nemo")
    write_codec(tmp_path / "a.nemo")
    return tmp_path


def prepare(model):
    return registry.prepare(str(model), ModelOptions())


def test_archives_are_known_by_what_they_hold(folder, monkeypatch):
    def convert(name, model, codec, options, stand_in):
        found = {"files": [model.path.name, codec.path.name], "stand_in": stand_in}
        return PreparedModel("magpie", card(f"magpie/{name}"), found)

    monkeypatch.setattr(source, "convert", convert)
    monkeypatch.setattr(extras, "missing", lambda: ("ja",))
    (folder / "._a.nemo").write_bytes(b"left by macOS")
    nemo_file.write(folder / "recogniser.nemo", {"encoder": {}}, {})
    prepared = prepare(folder)
    assert prepared.settings == {"files": ["b.nemo", "a.nemo"], "stand_in": False}
    assert (prepared.card.short_name, prepared.card.missing_extras) == (folder.name, ("ja",))
    (folder / "STAND-IN").touch()
    assert prepare(folder).settings["stand_in"]


_SLOWER = {
    "samples_per_frame": 1764,
    "vector_quantizer": {"num_groups": 13, "num_levels_per_group": [8, 7, 6, 6]},
}


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda at: (at / "a.nemo").unlink(), f"has no codec, only b.nemo; add {CODEC}"),
        (lambda at: (at / "b.nemo").unlink(), f"no Magpie model, only a.nemo; add {GENERATOR}"),
        (lambda at: shutil.copy(at / "b.nemo", at / "c.nemo"), "more than one.*b.nemo, c.nemo"),
        (lambda at: (at / "c.nemo").mkdir(), "cannot read .*c.nemo"),
        (lambda at: (at / "a.nemo").write_text("version https://git-lfs.github"), "LFS pointer"),
        (lambda at: write_model(at / "b.nemo", 2362, 1), "is Magpie v2602, and only v2607"),
        (lambda at: write_model(at / "b.nemo", 3359, 1), "3359 text tokens and .* stacking of 1"),
        (lambda at: write_codec(at / "a.nemo", **_SLOWER), r"codec 22khz-1\.78kbps-12\.5fps, but"),
        (
            lambda at: write_codec(at / "a.nemo", audio_decoder={"_target_": "x.HiFiGANDecoder"}),
            "a codec with a HiFiGANDecoder, but Magpie v2607 needs nvidia/nemo-nano-codec",
        ),
        (lambda at: write_codec(at / "a.nemo", vector_quantizer={}), "another kind of codec"),
        (lambda at: write_codec(at / "a.nemo", samples_per_frame=0), "another kind of codec"),
    ],
)
def test_a_folder_that_we_do_not_serve(folder, change, why):
    change(folder)
    with pytest.raises(ModelError, match=why):
        prepare(folder)


def test_a_name_that_we_do_not_serve(folder):
    for name, why in [
        (folder / "b.nemo", "name the folder"),
        ("magpie/v2602", "magpie/v2602 is not served"),
        ("magpie/latest", "choose from: v2607"),
        ("v2607", "name the engine too"),
    ]:
        with pytest.raises(ModelError, match=why):
            prepare(name)


# A process of its own, since the hub's client reads its settings on import. Other tests convert.
_PULL_BETWEEN_LISTINGS = """
from mynah_cluster.cli.main import main
from mynah_cluster.engines.magpie import source
from mynah_cluster.engines.seam import PreparedModel
from tests.support.fake_engine import card

source.convert = lambda name, *_: PreparedModel("magpie", card(f"magpie/{name}"), {})
source.extras.missing = lambda: ("zh",)
for command in ("models", "pull magpie/v2607", "pull magpie/v2607", "models"):
    main(command.split())
"""


def test_pull_downloads_the_pinned_revisions_once_and_shows_the_licence(folder, pytestconfig):
    with mock_hub(folder) as hub:
        hub.add(releases.MODEL, folder / "b.nemo")
        hub.add(releases.CODEC, folder / "a.nemo")
        shown = subprocess.check_output(
            [sys.executable, "-c", _PULL_BETWEEN_LISTINGS],
            env=os.environ | hub.env,
            cwd=pytestconfig.rootpath,
            text=True,
        )
    assert [path.split("/")[-2][:7] for path in hub.downloads()] == ["446bff5", "fc00890"]
    assert re.findall(r"magpie/v2607 +multilingual +(\w+)", shown) == ["no", "yes"]
    assert "magpie/v2607 is ready" in shown
    assert "licence: NVIDIA Open Model License, https://www.nvidia.com/" in shown
    assert "for zh too: pip install 'mynah-cluster[zh]'" in shown
