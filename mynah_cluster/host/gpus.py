"""Find the NVIDIA GPUs that this process may use, through NVML and without starting CUDA."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pynvml

from mynah_cluster.errors import ConfigError, HostNotReadyError, quoted
from mynah_cluster.host.cpus import read

VISIBLE = "CUDA_VISIBLE_DEVICES"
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
    """A GPU as the driver describes it."""

    index: int  # as nvidia-smi numbers it
    uuid: str
    name: str
    capability: tuple[int, int]
    driver: str
    total_bytes: int
    free_bytes: int
    numa_node: int | None = None

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.name})"

    @property
    def summary(self) -> str:
        memory = f"{self.free_bytes / 2**30:.1f} of {self.total_bytes / 2**30:.1f} GiB free"
        node = "" if self.numa_node is None else f", NUMA node {self.numa_node}"
        return f"{self.name}, {memory}, driver {self.driver}{node}"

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
    present, failure = [], None
    for index in range(count):
        try:
            present.append(_describe(index))
        except pynvml.NVMLError as error:
            failure = _kind_of(error)(
                f"GPU {index} does not answer ({error}); check it with nvidia-smi, "
                f"or leave it out of {VISIBLE}"
            )
    allowed = visible(present, setting := os.environ.get(VISIBLE))
    # A broken GPU must not stop the workers of the others, which each name only their own.
    if failure and (setting is None or len(allowed) <= setting.count(",")):
        raise failure
    if not allowed:
        # A GPU that has dropped off the bus is not listed at all.
        kind = HostNotReadyError if str(setting).startswith("GPU-") else ConfigError
        raise kind(f"{VISIBLE} is {quoted(setting)}, which hides every GPU")
    return allowed


def own() -> Gpu:
    """Return the GPU that a model in this process will use. Call it before CUDA starts."""
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # or CUDA would number them otherwise
    gpu = detect()[0]
    if gpu.problem:
        raise ConfigError(gpu.problem)
    return gpu


def visible(present: Sequence[Gpu], setting: str | None) -> list[Gpu]:
    """Apply CUDA_VISIBLE_DEVICES as CUDA does: indices or UUID prefixes, up to a bad entry."""
    if setting is None:
        return list(present)
    found: list[Gpu] = []
    for name in map(str.strip, setting.split(",")):
        is_uuid = name.startswith("GPU-")
        named = [
            g for g in present if (g.uuid.startswith(name) if is_uuid else name == str(g.index))
        ]
        if len(named) != 1 or named[0] in found:
            break
        found += named
    return found


def used_bytes(gpu: Gpu) -> int:
    """Return the GPU memory in use by all processes."""
    return int(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(gpu.index)).used)


def _kind_of(error: pynvml.NVMLError) -> type[ConfigError]:
    return ConfigError if error.value in _LASTING_ERRORS else HostNotReadyError


def _describe(index: int) -> Gpu:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    memory, node = pynvml.nvmlDeviceGetMemoryInfo(handle), -1
    with suppress(ValueError):  # no such file
        # The driver writes the address with eight digits for its domain, and Linux with four.
        address = pynvml.nvmlDeviceGetPciInfo(handle).busId[-12:].lower()
        node = int(read(Path("/sys/bus/pci/devices", address, "numa_node")))
    return Gpu(
        index=index,
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        name=pynvml.nvmlDeviceGetName(handle),
        capability=pynvml.nvmlDeviceGetCudaComputeCapability(handle),
        driver=pynvml.nvmlSystemGetDriverVersion(),
        total_bytes=memory.total,
        free_bytes=memory.free,
        numa_node=node if node >= 0 else None,
    )
