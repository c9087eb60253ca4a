"""Read a torch checkpoint without torch. It is a zip of one pickle and each storage's bytes."""

import io
import struct
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

from mynah_cluster.engines.magpie.unpickler import PickleError, Storage, View, unpickle
from mynah_cluster.errors import ModelError, first_line, quoted

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends in the lengths of the two fields that follow it
_PICKLE = "data.pkl"


@dataclass(frozen=True)
class StoredTensor:
    """A lazy tensor. `np.asarray` verifies its checksum, and gives a read-only view of the file."""

    view: View
    _values: Callable[[Storage], NDArray[Any]]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.view.shape

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        values = self._values(self.view.storage)[self.view.offset :]
        strides = [stride * values.itemsize for stride in self.view.strides]
        return np.array(as_strided(values, self.shape, strides, writeable=False), dtype, copy=copy)


def read_checkpoint(data: memoryview, label: str) -> dict[str, StoredTensor]:
    records = _Records(data, label)
    if "byteorder" in records and bytes(records.read("byteorder")) != b"little":
        raise ModelError(f"{label} was saved on a big-endian machine")
    try:
        state = unpickle(bytes(records.read(_PICKLE)))
    except PickleError as error:
        raise ModelError(f"{label} is refused: its pickle {error}") from None

    @cache
    def values(storage: Storage) -> NDArray[Any]:
        stored = records.read(f"data/{storage.key}")
        if len(stored) != storage.length * storage.dtype.itemsize:
            raise records.damaged(f"the storage {quoted(storage.key)} has the wrong size")
        return np.frombuffer(stored, storage.dtype)

    items = state.items() if isinstance(state, dict) else ()
    views = {str(name): view for name, view in items if isinstance(view, View)}
    if not views:
        raise ModelError(f"{label} is not a state dict: it holds no tensors by name")
    return {name: StoredTensor(view, values) for name, view in views.items()}


class _Records:
    """The zip's members, named relative to its single top-level folder."""

    def __init__(self, data: memoryview, label: str) -> None:
        self._data, self._label = data, label
        if bytes(data[:2]) != b"PK":
            raise self.damaged("it is not a zip, as torch 1.6 and later write")
        try:
            with zipfile.ZipFile(MemoryFile(data)) as file:
                self._members = {each.filename.partition("/")[2]: each for each in file.infolist()}
        except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError) as error:
            raise self.damaged(first_line(error)) from None

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def read(self, name: str) -> memoryview:
        if (member := self._members.get(name)) is None:
            raise self.damaged(f"it has no record {quoted(name)}")
        if member.compress_type != zipfile.ZIP_STORED:
            raise self.damaged(f"{quoted(name)} is compressed, which torch never does")
        if not 0 <= member.header_offset <= len(self._data) - _LOCAL_HEADER.size:
            raise self.damaged(f"{quoted(name)} lies outside it")
        lengths = _LOCAL_HEADER.unpack_from(self._data, member.header_offset)
        start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
        stored = self._data[start : start + member.file_size]
        if zlib.crc32(stored) != member.CRC:
            raise self.damaged(f"{quoted(name)} fails its checksum")
        return stored

    def damaged(self, why: str) -> ModelError:
        return ModelError(f"{self._label} is damaged: {why}; delete it and get it again")


class MemoryFile(io.RawIOBase):
    """A read-only file over a memoryview. Unlike BytesIO, it copies only what is read."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._data))[whence]
        if position < 0:
            raise OSError("an offset before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        part = bytes(self._data[self._position :][: size if size >= 0 else None])
        self._position += len(part)
        return part
