"""Hold whole replies until they are complete: in memory while short, and then in a file."""

import asyncio
import io
import tempfile
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import IO

from mynah_cluster.errors import RequestError

MAX_SPOOLED_BYTES = 8 << 30  # of all the replies of one process
_IN_MEMORY_BYTES = 1 << 20
_BLOCK_BYTES = 256 << 10


class SpoolSpace:
    """The bytes that a process's spools may still take."""

    def __init__(self, free: int = MAX_SPOOLED_BYTES) -> None:
        self.free = free


class Spool:
    """One reply's bytes. The file is written and read in threads, never on the event loop."""

    def __init__(self, space: SpoolSpace) -> None:
        self.size = 0
        self._space = space
        self._tail = io.BytesIO()  # what follows the file's bytes
        self._file: IO[bytes] | None = None

    async def write(self, data: bytes) -> None:
        # A short reply always fits, so that long ones cannot keep it out.
        if len(data) > self._space.free and self.size + len(data) > _IN_MEMORY_BYTES:
            message = "too many whole replies are waiting to be read; ask for a stream instead"
            raise RequestError(message, code="busy", status=503)
        self._space.free -= len(data)
        self.size += self._tail.write(data)
        if self._tail.tell() >= _IN_MEMORY_BYTES:
            await asyncio.to_thread(self._move_to_file)

    async def blocks(self) -> AsyncIterator[bytes]:
        if self._file:
            await asyncio.to_thread(self._file.seek, 0)
            while block := await asyncio.to_thread(self._file.read, _BLOCK_BYTES):
                yield block
        self._tail.seek(0)
        while block := self._tail.read(_BLOCK_BYTES):
            yield block

    def close(self) -> None:
        self._space.free += self.size
        self.size = 0
        if self._file:  # freeing a large file's blocks takes time
            asyncio.get_running_loop().run_in_executor(None, _discard, self._file)

    def _move_to_file(self) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(self._tail.getvalue())
            self._file.flush()
        except OSError as error:
            message = f"cannot hold the whole reply ({error.strerror}); ask for a stream instead"
            raise RequestError(message, code="storage_failed", status=500) from None
        self._tail = io.BytesIO()


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # a full disk fails the last flush again
        file.close()
