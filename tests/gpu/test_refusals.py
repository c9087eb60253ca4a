"""On a host that lacks something, a command exits with 78 and names it and the remedy."""

import os
from unittest.mock import Mock

import pynvml
import pytest

from mynah_cluster.errors import ConfigError, DeviceError, Problems
from mynah_cluster.host import gpu_runtime, gpus
from mynah_cluster.qualify.doctor import gpu_advice
from mynah_cluster.runtime.cuda import memory, provider
from mynah_cluster.runtime.onnx import sessions
from tests.support.cluster import mynah, one_error
from tests.support.devices import gpu
from tests.support.speech import load

GIB = 2**30


@pytest.mark.parametrize("command", [["serve", "--port", 0], ["say", "Hello.", "-o", "-"]])
def test_without_a_gpu(pocket_folder, command):
    result = mynah(*command, "--device", "cuda", "--model", pocket_folder, env={gpus.VISIBLE: "-1"})
    message = one_error(result, 78)
    assert "install driver 580" in message or "hides every GPU" in message
    assert provider.has_provider() or "run: mynah gpu install" in message


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_does_not_load_is_no_reason_to_use_the_cpu(pocket_folder, monkeypatch):
    monkeypatch.setattr(gpus, "own", gpu)
    monkeypatch.setattr(provider, "has_provider", lambda: True)
    monkeypatch.setattr(provider, "PROVIDER", "AbsentExecutionProvider")
    with pytest.raises(ConfigError, match=r"CUDA provider cannot start.*mynah gpu install"):
        load(pocket_folder, device="cuda")


def test_a_gpu_has_one_precision(pocket_folder):
    result = mynah("pull", pocket_folder, "--device", "cuda", "--precision", "int8")
    assert "a GPU runs in f16, not int8" in one_error(result, 78)


def test_the_slots_that_it_advises_do_fit():
    needs, card = memory.MemoryEstimate(fixed=GIB, a_slot=GIB // 50), gpu(free_gib=12)
    assert "1024 slots need 22.5 GiB, and GPU 0 (NVIDIA L4) has 12.0" in needs.shortfall(1024, card)
    assert "lower --slots to 500," in needs.shortfall(501, card)
    assert needs.shortfall(500, card) is None
    assert "--slots" not in needs.shortfall(1, gpu(free_gib=1))


def test_memory_that_runs_out_while_loading_is_explained(monkeypatch):
    monkeypatch.setattr(gpus, "own", gpu)
    monkeypatch.setattr(provider, "require_provider", lambda: None)
    monkeypatch.setattr(provider, "start", lambda: None)
    refusal = pytest.raises(DeviceError, match="ran out of memory for 8 slots")
    with refusal, memory.for_slots(8, memory.MemoryEstimate(0, 0), "cuda"):
        raise RuntimeError("CUDA failure 2: out of memory ; GPU=0")


@pytest.mark.parametrize(("slots", "kind"), [(8, DeviceError), (30, ConfigError)])
def test_only_slots_that_an_empty_gpu_could_not_hold_are_a_bad_setting(monkeypatch, slots, kind):
    monkeypatch.setattr(gpus, "own", lambda: gpu(free_gib=2))
    monkeypatch.setattr(provider, "require_provider", lambda: None)
    refusal = pytest.raises(kind, match="GiB free")
    with refusal, memory.for_slots(slots, memory.MemoryEstimate(0, GIB), "cuda"):
        pass


@pytest.mark.parametrize("replays", [False, True])
@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("CUDA failure 46: CUDA-capable device(s) is/are busy or unavailable", DeviceError),
        ("CUDA failure 999: unknown error", DeviceError),
        ("CUBLAS failure 1: CUBLAS_STATUS_NOT_INITIALIZED", DeviceError),
        ("CUDA failure 35: CUDA driver version is insufficient for CUDA runtime", ConfigError),
        ("libcublasLt.so.13: cannot open shared object file", ConfigError),
    ],
)
def test_only_a_wrong_installation_is_a_bad_setting(monkeypatch, replays, message, kind):
    monkeypatch.setattr(provider, "_load_libraries", str)
    monkeypatch.setattr(sessions, "Session", Mock(side_effect=RuntimeError(message)))
    with pytest.raises(kind) as caught:
        provider.open_session(b"", replays)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("card", "why"),
    [(gpu(driver="550.54"), "install 580 or newer"), (gpu(capability=(7, 5)), "capability 7.5")],
)
def test_a_gpu_that_is_too_old(card, why):
    assert why in card.problem
    assert gpu().problem is None


@pytest.mark.parametrize(
    ("setting", "indices"),
    [(None, [0, 1, 2]), ("2, 0", [2, 0]), ("GPU-1a", [1]), ("0,7,1", [0]), ("", []), ("GPU-", [])],
)
def test_cuda_visible_devices(setting, indices):
    assert [each.index for each in gpus.visible([gpu(n) for n in range(3)], setting)] == indices


def exit_code_of(*checks):
    problems = Problems()
    for check in checks:
        with problems:
            check()
    with pytest.raises(ConfigError) as caught:
        problems.raise_all()
    return caught.value.exit_code


@pytest.mark.parametrize(
    ("error", "code"),
    [("DRIVER_NOT_LOADED", 1), ("TIMEOUT", 1), ("LIBRARY_NOT_FOUND", 78), ("NO_PERMISSION", 78)],
)
def test_a_driver_that_may_yet_come_up_is_no_bad_configuration(error, code, monkeypatch):
    def fail():
        raise pynvml.NVMLError(getattr(pynvml, f"NVML_ERROR_{error}"))

    def bad_flag():
        raise ConfigError("--slots must be at least 1")

    monkeypatch.setattr(pynvml, "nvmlInit", fail)
    assert exit_code_of(gpus.detect) == code
    assert exit_code_of(gpus.detect, bad_flag) == 78


def test_a_lost_gpu_may_come_back_and_stops_no_other(monkeypatch):
    def describe(index, spare_indices):
        if index == 1:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
        return [gpu(index)]

    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: 2)
    monkeypatch.setattr(gpus, "_describe", describe)
    monkeypatch.delenv(gpus.VISIBLE, raising=False)
    assert exit_code_of(gpus.detect) == 1
    for setting in ("GPU-1abc", "0,1"):
        monkeypatch.setenv(gpus.VISIBLE, setting)
        assert exit_code_of(gpus.detect) == 1
    monkeypatch.setenv(gpus.VISIBLE, "GPU-0abc")
    assert gpus.detect() == [gpu(0)]


@pytest.mark.skipif(gpu_runtime.is_installed(), reason="`mynah gpu install` has run here")
def test_the_doctor_mentions_gpus_only_where_one_is_meant():
    assert list(gpu_advice([], "no driver", {"onnxruntime"}, False)) == []
    assert list(gpu_advice([gpu()], "", {"onnxruntime-gpu"}, True)) == []
    assert "no CUDA provider" in "".join(gpu_advice([gpu()], "", {"onnxruntime"}, False))
    assert "no driver" in "".join(gpu_advice([], "no driver", {"onnxruntime-gpu"}, True))


@pytest.mark.skipif(gpu_runtime.is_installed(), reason="`mynah gpu install` has run here")
def test_the_doctor_spots_the_clash_of_wheels(tmp_path):
    for wheel in provider.WHEELS:
        folder = tmp_path / f"{wheel.replace('-', '_')}-1.32.0.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {wheel}\nVersion: 1.32.0\n")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    assert b"are both installed" in mynah("doctor", env={"PYTHONPATH": path}, check=True).stdout
