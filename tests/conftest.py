import os
import sys

import pytest
from filelock import FileLock

from mynah_cluster.engines import hub, registry
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.host import cpus
from tests.support import breeze_stand_in, cores, devices, kokoro_folders, magpie_stand_in, stand_in

pytest_plugins = ["tests.support.time_limits"]

# These have the longest files. They go first, so that no xdist worker is left alone with one.
_FIRST = ("tests/engines/test_conformance.py", "tests/cluster", "tests/engines", "tests/qualify")


def pytest_addoption(parser):
    parser.addoption(
        "--fast",
        action="store_true",
        help="skip the tests that need a download, start a Python process or are marked slow",
    )


def pytest_configure(config):
    if worker := getattr(config, "workerinput", None):
        cores.claim(int(worker["workerid"].removeprefix("gw")), worker["workercount"])


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Use one xdist worker for every two CPUs, which is what the widest test clusters need."""
    usable = len(cpus.detect().usable)
    return min(usable, max(2, usable // 2), 8)


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("gpu") and (why := devices.why_no_gpu()):
            item.add_marker(pytest.mark.skip(reason=why))
        if item.get_closest_marker("slow") and config.getoption("fast"):
            item.add_marker(pytest.mark.skip(reason="--fast: is marked slow"))
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: [not item.nodeid.startswith(each) for each in _FIRST])


@pytest.fixture(scope="session", autouse=True)
def _no_python_processes_if_fast(pytestconfig):
    def skip(event, arguments):
        if event == "subprocess.Popen" and arguments[0] == sys.executable:
            pytest.skip("--fast: starts a process")

    if pytestconfig.getoption("fast"):
        sys.addaudithook(skip)


@pytest.fixture(scope="session")
def downloads(pytestconfig):
    """A fixture that may download must use this one."""
    if pytestconfig.getoption("fast"):
        pytest.skip("--fast: needs a download")


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory, pytestconfig):
    """A scratch folder that the xdist workers of one run share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if hasattr(pytestconfig, "workerinput") else own


@pytest.fixture(scope="session", autouse=True)
def private_cache(run_folder, tmp_path_factory):
    """Each run converts its models afresh, once. Downloads stay in the hub's cache."""
    os.environ["MYNAH_CACHE"] = str(run_folder / "cache")
    os.environ["MYNAH_DATA_DIR"] = str(tmp_path_factory.mktemp("data"))
    os.environ.pop("MYNAH_API_KEY", None)


@pytest.fixture(scope="module", autouse=True)
def _private_voices(private_cache, tmp_path_factory):
    """A voice that one file's tests store is not seen by those of the next."""
    os.environ["MYNAH_DATA_DIR"] = str(tmp_path_factory.mktemp("data"))


def _written_once(folder, write):
    with FileLock(f"{folder}.lock"):
        if not (done := folder.with_suffix(".done")).exists():
            write(folder)
            done.touch()
    return folder


@pytest.fixture(scope="session")
def pocket_folder(run_folder):
    return _written_once(run_folder / "stand-in", stand_in.write)


@pytest.fixture(scope="session")
def slim_pocket(run_folder):
    """A stand-in with the architecture of Pocket's small releases."""
    return _written_once(run_folder / "slim", lambda to: stand_in.write(to, stand_in.SMALL_SLIM))


@pytest.fixture(scope="session")
def magpie_folder(run_folder):
    return _written_once(run_folder / "magpie-stand-in", magpie_stand_in.write)


@pytest.fixture(scope="session")
def breeze_folder(run_folder):
    return _written_once(run_folder / "breeze-stand-in", breeze_stand_in.write)


@pytest.fixture(scope="session")
def piper_model(downloads, private_cache):
    return registry.prepare(registry.FALLBACK_MODEL, ModelOptions())


@pytest.fixture(scope="session")
def piper_graph(piper_model):
    """The real voice's .onnx, beside its .json."""
    return hub.cached_files("rhasspy/piper-voices", "**/en_US-ljspeech-medium.onnx")[0]


@pytest.fixture(scope="session")
def kokoro_folder(downloads, tmp_path_factory):
    """The real graph and tokenizer, with seeded voices."""
    return kokoro_folders.write(tmp_path_factory.mktemp("models") / "kokoro")
