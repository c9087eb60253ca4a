"""Check that a number of slots fits a GPU's memory, and say how many would."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mynah_cluster.catalog import Device
from mynah_cluster.errors import ConfigError, DeviceError
from mynah_cluster.host import gpus
from mynah_cluster.runtime.cuda import provider

_RUNTIME_BYTES = 1 << 30  # CUDA's context, its kernels and cuBLAS's workspaces
_REMEDY = "stop what else uses the GPU, or use a larger one"


@dataclass(frozen=True)
class MemoryEstimate:
    """The GPU memory that a model needs, in bytes: a fixed part, and a part for each slot."""

    fixed: int
    a_slot: int

    def needed(self, slots: int) -> int:
        return _RUNTIME_BYTES + self.fixed + slots * self.a_slot

    def shortfall(self, slots: int, gpu: gpus.Gpu) -> str | None:
        """Return an error message if the slots do not fit, or else None."""
        needed = self.needed(slots)
        if needed <= gpu.free_bytes:
            return None
        fitting = (gpu.free_bytes - _RUNTIME_BYTES - self.fixed) // self.a_slot
        lower = f"lower --slots to {fitting}, " if fitting > 0 else ""
        return (
            f"{slots} slots need {needed / 2**30:.1f} GiB, and {gpu} has "
            f"{gpu.free_bytes / 2**30:.1f} GiB free; {lower}{_REMEDY}"
        )


@contextmanager
def for_slots(slots: int, estimate: MemoryEstimate, device: Device) -> Iterator[None]:
    """Check the estimate first, and explain an out-of-memory error in the block.

    Only slots that would not fit an empty GPU are a ConfigError: others may free their memory.
    """
    if device == "cpu":
        yield
        return
    provider.require_provider()
    gpu = gpus.own()
    if shortfall := estimate.shortfall(slots, gpu):
        never_fits = estimate.needed(slots) > gpu.total_bytes
        raise (ConfigError if never_fits else DeviceError)(shortfall)
    try:
        provider.start()
        yield
    except Exception as error:
        if not provider.is_out_of_memory(error):
            raise
        message = f"{gpu} ran out of memory for {slots} slots; lower --slots, {_REMEDY}"
        raise DeviceError(message) from None
