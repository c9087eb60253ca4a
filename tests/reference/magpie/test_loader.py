"""Our choice of config, dictionaries and weights against NeMo's loader, on the same archives."""

import msgspec
import numpy as np
import pytest
import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mynah_cluster.engines.magpie.archive import Archive
from mynah_cluster.engines.magpie.settings import Config
from mynah_cluster.errors import ModelError
from tests.reference.magpie import oracle
from tests.support import nemo_layouts


@pytest.mark.parametrize("name", nemo_layouts.LAYOUTS)
def test_the_same_config_or_both_refuse(tmp_path, name):
    members, expected = nemo_layouts.LAYOUTS[name]
    path = nemo_layouts.append(tmp_path / "a.nemo", members)

    def nemos():
        config = oracle.MagpieTTSModel.restore_from(str(path), return_config=True)
        return OmegaConf.to_container(config, resolve=True)  # as `from_config_dict` does next

    if isinstance(expected, dict):
        assert Archive.open(path).config == nemos() == expected
        return
    with pytest.raises((FileNotFoundError, yaml.YAMLError, OmegaConfBaseException)):
        nemos()
    with pytest.raises(ModelError, match=expected):
        _ = Archive.open(path).config


def test_a_patched_archive_restores_the_same_model(tmp_path):
    archive = Archive.open(nemo_layouts.write_patched(tmp_path))
    model = oracle.load(tmp_path)

    ours = msgspec.to_builtins(msgspec.convert(archive.config, Config).decoding)
    theirs = {name: getattr(model.inference_parameters, name) for name in ours}
    assert msgspec.json.encode(ours) == msgspec.json.encode(theirs, enc_hook=list)
    assert list(archive.config["text_tokenizers"]) == list(model.tokenizer.tokenizers)
    # NeMo checks that its dictionaries fit the weights, which the stale ones would not.
    dictionary = archive.config["text_tokenizers"]["english_phoneme"]["g2p"]["phoneme_dict"]
    assert archive.text(dictionary) != "stale"
    for name in ("text_embedding.weight", "final_proj.weight"):
        np.testing.assert_array_equal(archive.tensors[name], model.state_dict()[name].numpy())
