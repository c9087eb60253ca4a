"""Read a model's weights one tensor at a time, with errors that name the file."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors import SafetensorError, deserialize, safe_open

from mynah_cluster.engines.seam import Floats
from mynah_cluster.errors import CacheMissing, ModelError, first_line
from mynah_cluster.runtime.graph import Deferred

_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "I64": "<i8", "I32": "<i4"}
_MAX_REASON = 120  # characters of the library's error, which may quote the file


@dataclass(frozen=True)
class Tensors:
    """A view of the tensors under a name prefix.

    `tensors / "a"` extends the prefix, and `tensors["b"]` reads a tensor as float32. The result may
    be a read-only view of the file.
    """

    path: Path | str
    _get: Callable[[str], Any]
    _names: frozenset[str]
    _prefix: str = ""
    _read: set[str] = field(default_factory=set)
    _shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # those in a header

    @classmethod
    def of(cls, path: Path | str, arrays: Mapping[str, Any]) -> Tensors:
        return cls(path, arrays.__getitem__, frozenset(arrays))

    @classmethod
    def open(cls, path: Path) -> Tensors:
        """Open a safetensors file."""
        try:
            with path.open("rb") as file:  # first, as the library calls a forbidden file missing
                names = safe_open(path, "numpy").keys()  # type: ignore[no-untyped-call]
                header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
                start = file.tell()
        except PermissionError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from None
        except (SafetensorError, OSError) as error:
            raise ModelError(
                f"{path} is truncated or not a safetensors file ({first_line(error)}); "
                "delete it and get it again"
            ) from None

        # The library only checks the file. Its bfloat16 needs an import of most of a second.
        def get(name: str) -> Any:
            first, end = header[name]["data_offsets"]
            data = np.fromfile(path, np.uint8, end - first, offset=start + first)
            return _array(header[name] | {"data": data}, name, path)

        shapes = {name: tuple(header[name]["shape"]) for name in names}
        return cls(path, get, frozenset(names), _shapes=shapes)

    @classmethod
    def joined(cls, path: Path, shards: Iterable[Tensors]) -> Tensors:
        """View the tensors of several files as one model's. `path` names it in errors."""
        owners = {name: shard for shard in shards for name in shard._names}
        shapes = {name: shard.shape(name) for name, shard in owners.items()}
        return cls(path, lambda name: owners[name]._get(name), frozenset(owners), _shapes=shapes)

    @classmethod
    def in_memory(cls, data: bytes, label: str) -> Tensors:
        """Parse safetensors bytes. `label` names them in errors."""
        try:
            stored = dict(deserialize(data))  # type: ignore[no-untyped-call]
        except SafetensorError as error:
            why = first_line(error)[:_MAX_REASON]
            raise ModelError(f"{label} is truncated or damaged ({why})") from None
        return cls(label, lambda name: _array(stored[name], name, label), frozenset(stored))

    def __truediv__(self, name: str | int) -> Tensors:
        return replace(self, _prefix=f"{self._prefix}{name}.")

    def __contains__(self, name: str) -> bool:
        """Return whether a tensor or a prefix has this name."""
        return any(f"{each}.".startswith(f"{self._prefix}{name}.") for each in self._names)

    def __getitem__(self, name: str) -> Floats:
        tensor = self.unchecked(name)
        if not np.isfinite(tensor).all():
            raise ModelError(f"{self.path} is damaged: {self._prefix}{name} is not finite")
        return tensor

    def unchecked(self, name: str) -> Floats:
        """Read a tensor that may hold NaN or infinity."""
        tensor = np.asarray(self._stored(name), np.float32)
        self._read.add(self._prefix + name)
        return tensor

    def deferred(self, name: str) -> Deferred:
        """Return a tensor that is read only when it is compiled. It counts as read from now."""
        self._read.add(self._prefix + name)
        return Deferred(self.shape(name), lambda: self[name])

    def shape(self, name: str) -> tuple[int, ...]:
        """Return a tensor's shape, without marking it as read."""
        return self._shapes.get(self._prefix + name) or tuple(self._stored(name).shape)

    def numbered(self) -> list[Tensors]:
        """Return the children that are named by numbers, such as a model's layers, in order."""
        below = (each.removeprefix(self._prefix) for each in self._names if self._has_prefix(each))
        numbers = {int(head) for each in below if (head := each.partition(".")[0]).isdecimal()}
        return [self / number for number in sorted(numbers)]

    def unread(self) -> list[str]:
        """Return the names under this prefix that have not been read."""
        return sorted(filter(self._has_prefix, self._names - self._read))

    def _stored(self, name: str) -> Any:
        if (name := self._prefix + name) not in self._names:
            raise ModelError(f"{self.path} is not a file that we serve: it has no {name}")
        return self._get(name)

    def _has_prefix(self, name: str) -> bool:
        return name.startswith(self._prefix)


def _array(tensor: Mapping[str, Any], name: str, label: Path | str) -> Any:
    if tensor["dtype"] not in _TYPES:
        raise ModelError(f"{label} holds {name} as {tensor['dtype']}, which we do not read")
    values = np.frombuffer(tensor["data"], _TYPES[tensor["dtype"]]).reshape(tensor["shape"])
    is_bfloat = tensor["dtype"] == "BF16"  # the upper half of a float
    return np.left_shift(values, 16, dtype=np.uint32).view(np.float32) if is_bfloat else values


@contextmanager
def architecture_errors(path: Path | str) -> Iterator[None]:
    """Turn an unexpected config value or tensor into a ModelError that names the model's file."""
    try:
        yield
    except (ValueError, LookupError, msgspec.ValidationError) as error:
        why = first_line(error)
        raise ModelError(f"{path} is not an architecture that we serve: {why}") from None


def mapped(path: Path) -> Floats:
    """Memory-map a .npy file, so that a host's workers share one copy."""
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except FileNotFoundError:
        raise CacheMissing(f"the converted file {path} has gone from the cache") from None
