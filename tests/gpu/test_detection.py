"""Finding GPUs of unusual kinds, through a made-up NVML that answers as the driver does."""

import os
from dataclasses import dataclass
from types import SimpleNamespace

import pynvml
import pytest

from mynah_cluster.errors import HostNotReadyError
from mynah_cluster.host import gpus, memory

GIB = 2**30


@dataclass(frozen=True)
class Device:
    uuid: str
    gib: int | None  # None if the driver does not support the question
    instances: tuple | None = None  # in MIG mode; None in a place that is empty


def install(monkeypatch, *devices):
    def fail(code):
        raise pynvml.NVMLError(getattr(pynvml, f"NVML_ERROR_{code}"))

    def memory_of(device):
        if device.instances is not None or device.gib is None:
            fail("NOT_SUPPORTED" if device.gib is None else "NO_PERMISSION")
        return SimpleNamespace(total=device.gib * GIB, free=device.gib * GIB // 4)

    everything = [*devices, *(x for each in devices for x in each.instances or () if x)]
    for name, function in {
        "Init": lambda: None,
        "SystemGetDriverVersion": lambda: "580.65",
        "DeviceGetCount": lambda: len(devices),
        "DeviceGetHandleByIndex": devices.__getitem__,
        "DeviceGetHandleByUUID": {each.uuid: each for each in everything}.__getitem__,
        "DeviceGetUUID": lambda device: device.uuid,
        "DeviceGetName": lambda device: "A GPU",
        "DeviceGetCudaComputeCapability": lambda device: (9, 0),
        "DeviceGetPciInfo": lambda device: SimpleNamespace(busId="0000FFFF:FF:1F.7"),
        "DeviceGetMemoryInfo": memory_of,
        "DeviceGetMigMode": lambda x: fail("NOT_SUPPORTED") if x.instances is None else [1, 1],
        "DeviceGetMaxMigDeviceCount": lambda device: len(device.instances),
        "DeviceGetMigDeviceHandleByIndex": lambda x, n: x.instances[n] or fail("NOT_FOUND"),
    }.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", function)
    monkeypatch.setattr(os, "environ", {})


@pytest.mark.parametrize("reported", [None, 0])
def test_a_gpu_with_no_memory_of_its_own_has_the_hosts(monkeypatch, reported):
    install(monkeypatch, Device("GPU-a", reported))
    (found,) = gpus.detect()
    assert 0 < found.free_bytes <= found.total_bytes == memory.total_bytes()
    assert 0 <= gpus.used_bytes(found) < found.total_bytes


def test_each_mig_instance_is_a_gpu_with_a_number_of_its_own(monkeypatch):
    divided = Device("GPU-a", 80, (Device("MIG-x", 40), None, Device("MIG-y", 20)))
    install(monkeypatch, divided, Device("GPU-b", 24))
    found = gpus.detect()
    facts = [(each.index, each.uuid, each.total_bytes // GIB) for each in found]
    assert facts == [(2, "MIG-x", 40), (3, "MIG-y", 20), (1, "GPU-b", 24)]
    assert gpus.used_bytes(found[1]) == 15 * GIB
    for setting, indices in {"MIG-y": [3], "1,0": [1, 2], "2": []}.items():
        assert [each.index for each in gpus.visible(found, setting)] == indices
    assert gpus.own() == found[0] and os.environ[gpus.VISIBLE] == "MIG-x"


def test_mig_mode_with_no_instance_says_so(monkeypatch):
    install(monkeypatch, Device("GPU-a", 80, (None,) * 7))
    with pytest.raises(HostNotReadyError, match="MIG mode with no instance"):
        gpus.detect()
