"""Write the index of an MP4 file's audio frames, in four bytes of memory for each.

FFmpeg's muxer keeps about 80 bytes for every packet until it closes the file, which is 7 MB for an
hour of AAC. So it is given a whole run of frames as one packet, and afterwards the tables that list
those packets are replaced by tables that list the frames. ISO/IEC 14496-12 defines the boxes.
"""

import os
import struct
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

_HEADER = struct.Struct(">I4s")  # a box's size, with this header, and its type
_LARGE = 1  # as a size: the real one follows, in 64 bits
_PATH_TO_TABLES = (b"trak", b"mdia", b"minf", b"stbl")  # in `moov`, whose first track is the audio

_Parts = list[bytes | bytearray]  # never joined, which would copy the sizes at every level


class SampleTable:
    """The sizes of the frames that have gone to a muxer, and how many were in each packet."""

    def __init__(self, samples_per_frame: int) -> None:
        self._samples_per_frame = samples_per_frame
        self._sizes = bytearray()  # as the `stsz` box holds them
        self._frames_in_packets: list[int] = []

    def add(self, frames: list[bytes]) -> list[bytes]:
        """Note the frames of the next packet, and return them."""
        self._sizes += struct.pack(f">{len(frames)}I", *map(len, frames))
        self._frames_in_packets.append(len(frames))
        return frames

    def write_into(self, path: Path) -> None:
        """Rewrite a finished file's `moov` box. It comes last, so the audio does not move."""
        with path.open("r+b") as file:
            start = 0
            while True:
                size, kind, large_size = struct.unpack(">I4sQ", os.pread(file.fileno(), 16, start))
                if kind == b"moov":
                    break
                start += large_size if size == _LARGE else size
            movie = os.pread(file.fileno(), size - _HEADER.size, start + _HEADER.size)
            file.seek(start)
            file.writelines(_box(b"moov", self._rewritten(movie, _PATH_TO_TABLES)))
            file.truncate()

    def _rewritten(self, content: bytes, path: tuple[bytes, ...]) -> _Parts:
        """Return a box's content in parts, with new tables in the box at the end of `path`."""
        boxes = list(_boxes(content))
        if path:
            inner = next(body for kind, body in boxes if kind == path[0])
            new = {path[0]: self._rewritten(inner, path[1:])}
        else:
            new = self._tables(dict(boxes))
        return [part for kind, body in boxes for part in _box(kind, new.pop(kind, [body]))]

    def _tables(self, old: dict[bytes, bytes]) -> dict[bytes, _Parts]:
        """Return the new content of each table. It begins with a version and flags, all zero."""
        count = sum(self._frames_in_packets)
        chunks = list(self._frames_in_chunks(old))
        return {
            b"stts": [struct.pack(">4I", 0, 1, count, self._samples_per_frame)],
            b"stsz": [struct.pack(">3I", 0, 0, count), self._sizes],
            b"stsc": [
                struct.pack(">2I", 0, len(chunks)),
                *(struct.pack(">3I", number, frames, 1) for number, frames in enumerate(chunks, 1)),
            ],
            # Every frame needs the one before it to be decoded, as the `sgpd` box goes on saying.
            b"sbgp": [struct.pack(">I4s3I", 0, b"roll", 1, count, 1)],
        }

    def _frames_in_chunks(self, old: dict[bytes, bytes]) -> Iterator[int]:
        """Count the frames of each chunk, which is some packets that lie together in the file."""
        (chunk_count,) = struct.unpack_from(">I", old.get(b"stco") or old[b"co64"], 4)
        runs = [*struct.iter_unpack(">3I", old[b"stsc"][8:]), (chunk_count + 1, 0, 0)]
        packets = iter(self._frames_in_packets)
        for (first, packets_in_each, _), (next_first, *_) in pairwise(runs):
            for _ in range(first, next_first):
                yield sum(islice(packets, packets_in_each))


def _boxes(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and the content of each box within another."""
    start = 0
    while start < len(content):
        size, kind = _HEADER.unpack_from(content, start)
        yield kind, content[start + _HEADER.size : start + size]
        start += size


def _box(kind: bytes, parts: _Parts) -> _Parts:
    return [_HEADER.pack(_HEADER.size + sum(map(len, parts)), kind), *parts]
