"""Find the NVIDIA GPUs that this process may use, through NVML and without starting CUDA."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pynvml

from mynah_cluster.errors import ConfigError, HostNotReadyError, quoted
from mynah_cluster.host import memory
from mynah_cluster.host.cpus import read

VISIBLE = "CUDA_VISIBLE_DEVICES"
_UUIDS = ("GPU-", "MIG-")
_MIN_DRIVER = 580  # for CUDA 13
_MIN_CAPABILITY = (8, 0)  # for the attention operator's half-precision kernels
# NVML's errors for a driver that is absent, too old or closed to this user. The others may pass.
_LASTING_ERRORS = (
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_NOT_SUPPORTED,
)


@dataclass(frozen=True)
class Gpu:
    """A GPU, or a MIG instance of one, as the driver describes it."""

    index: int  # as nvidia-smi numbers it. MIG instances have the numbers after all the GPUs'
    uuid: str
    name: str
    capability: tuple[int, int]
    driver: str
    total_bytes: int
    free_bytes: int
    numa_node: int | None = None
    parent: int | None = None  # of a MIG instance: the index of the GPU that it is a part of

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.name})"

    @property
    def summary(self) -> str:
        free = f"{self.free_bytes / 2**30:.1f} of {self.total_bytes / 2**30:.1f} GiB free"
        node = "" if self.numa_node is None else f", NUMA node {self.numa_node}"
        return f"{self.name}, {free}, driver {self.driver}{node}"

    @property
    def problem(self) -> str | None:
        """Why this GPU cannot be used, or None if it can."""
        if int(self.driver.partition(".")[0]) < _MIN_DRIVER:
            return f"the NVIDIA driver is {self.driver}; install {_MIN_DRIVER} or newer"
        if self.capability < _MIN_CAPABILITY:
            return (
                f"{self} has compute capability {self.capability[0]}.{self.capability[1]}; "
                "use one of 8.0 (Ampere) or newer, or --device cpu"
            )
        return None


def detect() -> list[Gpu]:
    """Return the visible GPUs. If there is none, raise ConfigError with the remedy.

    That is a HostNotReadyError where the driver or a GPU may yet come back.
    """
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        raise _kind_of(error)(
            f"the NVIDIA driver does not answer ({error}); install driver {_MIN_DRIVER} or "
            "newer and check it with nvidia-smi, or use --device cpu"
        ) from None
    if not count:
        raise HostNotReadyError("the NVIDIA driver sees no GPU; in a container, pass --gpus all")
    present, failure, spare_indices = list[Gpu](), None, itertools.count(count)
    for index in range(count):
        try:
            present += _describe(index, spare_indices)
        except pynvml.NVMLError as error:
            failure = _kind_of(error)(
                f"GPU {index} does not answer ({error}); check it with nvidia-smi, "
                f"or leave it out of {VISIBLE}"
            )
    allowed = visible(present, setting := os.environ.get(VISIBLE))
    # A broken GPU must not stop the workers of the others, which each name only their own.
    if failure and (setting is None or len(allowed) <= setting.count(",")):
        raise failure
    if not present:
        raise HostNotReadyError("every GPU is in MIG mode with no instance; see nvidia-smi mig")
    if not allowed:
        # A GPU that has dropped off the bus is not listed at all.
        kind = HostNotReadyError if str(setting).startswith(_UUIDS) else ConfigError
        raise kind(f"{VISIBLE} is {quoted(setting)}, which hides every GPU")
    return allowed


def own() -> Gpu:
    """Return the GPU that a model in this process will use. Call it before CUDA starts."""
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # or CUDA would number them otherwise
    gpu = detect()[0]
    if gpu.problem:
        raise ConfigError(gpu.problem)
    if gpu.parent is not None:  # CUDA uses one instance, and would choose it by rules of its own
        os.environ[VISIBLE] = gpu.uuid
    return gpu


def visible(present: Sequence[Gpu], setting: str | None) -> list[Gpu]:
    """Apply CUDA_VISIBLE_DEVICES as CUDA does: indices or UUID prefixes, up to a bad entry."""
    if setting is None:
        return list(present)
    found: list[Gpu] = []
    for name in map(str.strip, setting.split(",")):
        if name.startswith(_UUIDS):
            named = [gpu for gpu in present if gpu.uuid.startswith(name)]
        else:  # a GPU in MIG mode stands for its first instance
            named = [g for g in present if name == str(g.index if g.parent is None else g.parent)]
            named = named[:1]
        if len(named) != 1 or named[0] in found:
            break
        found += named
    return found


def used_bytes(gpu: Gpu) -> int:
    """Return the GPU memory in use by all processes."""
    total, free = _memory(pynvml.nvmlDeviceGetHandleByUUID(gpu.uuid))
    return total - free


def _kind_of(error: pynvml.NVMLError) -> type[ConfigError]:
    return ConfigError if error.value in _LASTING_ERRORS else HostNotReadyError


def _describe(index: int, spare_indices: Iterator[int]) -> list[Gpu]:
    """Describe a GPU or, if it is in MIG mode, each of its instances."""
    handle, node = pynvml.nvmlDeviceGetHandleByIndex(index), -1
    with suppress(ValueError):  # no such file
        # The driver writes the address with eight digits for its domain, and Linux with four.
        address = pynvml.nvmlDeviceGetPciInfo(handle).busId[-12:].lower()
        node = int(read(Path("/sys/bus/pci/devices", address, "numa_node")))

    def described(own: object, number: int, parent: int | None = None) -> Gpu:
        return Gpu(
            number,
            pynvml.nvmlDeviceGetUUID(own),
            pynvml.nvmlDeviceGetName(own),
            pynvml.nvmlDeviceGetCudaComputeCapability(handle),
            pynvml.nvmlSystemGetDriverVersion(),
            *_memory(own),
            numa_node=node if node >= 0 else None,
            parent=parent,
        )

    if not _is_in_mig_mode(handle):
        return [described(handle, index)]
    instances = []
    for place in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(handle)):
        with suppress(pynvml.NVMLError_NotFound):
            instances.append(pynvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, place))
    return [described(each, next(spare_indices), parent=index) for each in instances]


def _is_in_mig_mode(handle: object) -> bool:
    with suppress(pynvml.NVMLError_NotSupported):
        return bool(pynvml.nvmlDeviceGetMigMode(handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE)
    return False


def _memory(handle: object) -> tuple[int, int]:
    """Return the total and the free bytes. A GPU that reports none, as a GB10, uses the host's."""
    with suppress(pynvml.NVMLError_NotSupported):
        if (own := pynvml.nvmlDeviceGetMemoryInfo(handle)).total:
            return own.total, own.free
    total = memory.total_bytes()
    return total, min(total, psutil.virtual_memory().available)
