"""Read a .nemo archive: a tar of a config, a torch checkpoint and some text files.

Nothing is extracted. The tar is mapped, and its members are slices of that map.
"""

from __future__ import annotations

import gzip
import logging
import mmap
import shutil
import tarfile
import zlib
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import yaml

from mynah_cluster.engines import cache
from mynah_cluster.engines.magpie import archive_config
from mynah_cluster.engines.magpie.checkpoint import MemoryFile, read_checkpoint
from mynah_cluster.engines.tensors import Tensors
from mynah_cluster.errors import ModelError, first_line, quoted

_CONFIG = "model_config.yaml"
_WEIGHTS = "model_weights.ckpt"
_GZIP = b"\x1f\x8b"
_LFS_POINTER = b"version https://git-lfs"
_UNPACKED = "archive.tar"

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Archive:
    """An open .nemo archive, whose members are parsed on first use."""

    path: Path
    _members: dict[str, memoryview]

    @classmethod
    def open(cls, path: Path) -> Archive:
        with path.open("rb") as file:
            start = file.read(len(_LFS_POINTER))
        if start == _LFS_POINTER:
            raise ModelError(f"{path} is a Git LFS pointer, not the archive; run `git lfs pull`")
        return cls(path, _members(_unpacked(path) if start.startswith(_GZIP) else path, path))

    @cached_property
    def config(self) -> dict[str, Any]:
        try:
            config = archive_config.parse(self._decoded(_CONFIG))
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise _damaged(self.path, f"{_CONFIG} cannot be read: {first_line(error)}") from None
        if not isinstance(config, dict):
            raise _damaged(self.path, f"{_CONFIG} is not a mapping")
        return config

    @cached_property
    def tensors(self) -> Tensors:
        label = f"{_WEIGHTS} in {self.path}"
        return Tensors.of(self.path, read_checkpoint(self._member(_WEIGHTS), label))

    @cached_property
    def speakers(self) -> tuple[str, ...]:
        """The names in the archive's speaker map, by their index."""
        reference = self.config.get("speaker_map")
        if not isinstance(reference, str):
            raise ModelError(f"{self.path} names no speakers: its config has no speaker_map")
        try:
            indices = msgspec.json.decode(self.text(reference), type=dict[str, int])
        except msgspec.DecodeError as error:
            raise _damaged(self.path, f"its speaker map: {first_line(error)}") from None
        if not indices or sorted(indices.values()) != list(range(len(indices))):
            raise _damaged(self.path, "its speaker map does not count from 0")
        return tuple(sorted(indices, key=indices.__getitem__))

    def text(self, reference: str) -> str:
        """Read a text file by its name in the config: "nemo:<hash>_<name>", or a former path."""
        path = PurePosixPath(reference.removeprefix("nemo:"))
        name = str(path) if reference.startswith("nemo:") else path.name
        hashed = [each for each in self._members if each.partition("_")[2] == name]
        return self._decoded(hashed[0] if name not in self._members and len(hashed) == 1 else name)

    def _decoded(self, name: str) -> str:
        try:
            return str(self._member(name), "utf-8")
        except UnicodeDecodeError:
            raise _damaged(self.path, f"{quoted(name, 100)} is not UTF-8") from None

    def _member(self, name: str) -> memoryview:
        if name not in self._members:
            raise _damaged(self.path, f"it has no {quoted(name, 100)}")
        return self._members[name]


def _members(tar_path: Path, path: Path) -> dict[str, memoryview]:
    try:
        with tar_path.open("rb") as file:
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except ValueError:
        raise _damaged(path, "it is empty") from None
    try:
        with tarfile.open(fileobj=MemoryFile(data), mode="r:") as tar:
            members = tar.getmembers()
    except (tarfile.TarError, OSError, ValueError, RecursionError) as error:
        raise _damaged(path, f"as a tar, {first_line(error)}") from None

    files = {}
    for member in members:
        name = PurePosixPath(member.name)
        if name.is_absolute() or ".." in name.parts:
            raise ModelError(f"{path} is refused: {quoted(member.name)} leads out of the archive")
        if member.isfile() and not member.issparse():
            # The last of a name wins, as when NeMo extracts them. Magpie v2607 has five configs.
            files[str(name)] = data[member.offset_data :][: member.size]
        elif not member.isdir():
            raise ModelError(f"{path} is refused: {quoted(member.name)} is not a plain file")
    return files


def _unpacked(path: Path) -> Path:
    """Decompress a gzipped tar, as older NeMo writes, into the cache so that it can be mapped."""
    return cache.entry(f"nemo-{cache.digest(path)}", partial(_gunzip, path)) / _UNPACKED


def _gunzip(path: Path, folder: Path) -> None:
    log.info("unpacking %s; this happens once", path)
    try:
        with gzip.open(path) as packed, (folder / _UNPACKED).open("wb") as plain:
            shutil.copyfileobj(packed, plain)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise _damaged(path, first_line(error)) from None


def _damaged(path: Path, why: str) -> ModelError:
    return ModelError(
        f"{path} is truncated, damaged or not a .nemo archive ({why}); delete it and get it again"
    )
