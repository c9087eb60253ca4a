"""Read a safetensors file one tensor at a time, with errors that name the file."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open

from mynah_cluster.engines.seam import Floats
from mynah_cluster.errors import ModelError, first_line


@dataclass(frozen=True)
class Tensors:
    """The tensors under a prefix. `tensors / "a"` goes down a level, `tensors["b"]` reads one."""

    path: Path
    _file: Any
    _names: frozenset[str]
    _prefix: str = ""
    _read: set[str] = field(default_factory=set)

    @classmethod
    def open(cls, path: Path) -> Tensors:
        try:
            file: Any = safe_open(path, "numpy")
        except (SafetensorError, OSError) as error:
            raise ModelError(
                f"{path} is truncated or not a safetensors file ({first_line(error)}); "
                "delete it and get it again"
            ) from None
        return cls(path, file, frozenset(file.keys()))

    def __truediv__(self, name: str | int) -> Tensors:
        return replace(self, _prefix=f"{self._prefix}{name}.")

    def __contains__(self, name: str) -> bool:
        """Whether there is a tensor, or a level, of this name."""
        return any(f"{each}.".startswith(f"{self._prefix}{name}.") for each in self._names)

    def __getitem__(self, name: str) -> Floats:
        tensor = self.unchecked(name)
        if not np.isfinite(tensor).all():
            raise ModelError(f"{self.path} is damaged: {self._prefix}{name} is not finite")
        return tensor

    def unchecked(self, name: str) -> Floats:
        name = self._prefix + name
        if name not in self._names:
            raise ModelError(
                f"{self.path} is not a Pocket TTS file that we serve: it has no {name}"
            )
        self._read.add(name)
        return np.asarray(self._file.get_tensor(name), np.float32)

    def numbered(self) -> list[Tensors]:
        """The levels below this one that are named by numbers, in order."""
        below = (each.removeprefix(self._prefix) for each in self._names if self._holds(each))
        numbers = {int(head) for each in below if (head := each.partition(".")[0]).isdecimal()}
        return [self / number for number in sorted(numbers)]

    def unread(self) -> list[str]:
        return sorted(filter(self._holds, self._names - self._read))

    def _holds(self, name: str) -> bool:
        return name.startswith(self._prefix)
