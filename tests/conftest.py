import os

import pytest

from mynah_cluster.engines import hub, registry
from mynah_cluster.engines.seam import ModelOptions
from tests.support import devices, kokoro_folders, magpie_stand_in, stand_in


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and (why := devices.why_no_gpu()):
            item.add_marker(pytest.mark.skip(reason=why))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Converted graphs go to a scratch folder. Downloads stay in the hub's cache, for next time."""
    os.environ["MYNAH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["MYNAH_DATA_DIR"] = str(tmp_path_factory.mktemp("data"))
    os.environ.pop("MYNAH_API_KEY", None)


@pytest.fixture(scope="session")
def pocket_folder(tmp_path_factory):
    return stand_in.write(tmp_path_factory.mktemp("models") / "stand-in")


@pytest.fixture(scope="session")
def magpie_folder(tmp_path_factory):
    return magpie_stand_in.write(tmp_path_factory.mktemp("models") / "magpie-stand-in")


@pytest.fixture(scope="session")
def piper_model(private_cache):
    return registry.prepare(registry.FALLBACK_MODEL, ModelOptions())


@pytest.fixture(scope="session")
def piper_graph(piper_model):
    """The real voice's .onnx, beside its .json."""
    return hub.cached_files("rhasspy/piper-voices", "**/en_US-ljspeech-medium.onnx")[0]


@pytest.fixture(scope="session")
def kokoro_folder(tmp_path_factory):
    """The real graph and tokenizer, with seeded voices."""
    return kokoro_folders.write(tmp_path_factory.mktemp("models") / "kokoro")
