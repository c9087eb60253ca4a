"""Run one of FFmpeg's encoders. Importing this module loads PyAV."""

from fractions import Fraction
from typing import cast

import av

from mynah_cluster.audio.containers import Container
from mynah_cluster.audio.formats import Codec
from mynah_cluster.audio.pcm import SAMPLE_BYTES


class Compressor:
    """PCM in, a container's body out. The codec sees the same blocks however the PCM is cut."""

    def __init__(self, codec: Codec, container: Container) -> None:
        self._context = _open(codec, container)
        self._container = container
        self._block_bytes = container.block_samples * SAMPLE_BYTES
        self._waiting = b""
        self._position = 0

    def feed(self, pcm: bytes, last: bool) -> bytes:
        pcm, size = self._waiting + pcm, self._block_bytes
        whole = len(pcm) - len(pcm) % size
        self._waiting = pcm[whole:]
        blocks = (pcm[start : start + size] for start in range(0, whole, size))
        body = b"".join(self._container.wrap(block, self._encode(block), False) for block in blocks)
        return body + self._finish() if last else body

    def _finish(self) -> bytes:
        rest = self._waiting
        if not (rest or self._position) and self._container.kilobits:
            rest = bytes(self._block_bytes)  # players refuse a lossy file with no packets
        packets = self._encode(rest) if rest else []
        return self._container.wrap(rest, packets + self._packets(None), True)

    def _encode(self, pcm: bytes) -> list[bytes]:
        frame = av.AudioFrame("s16", "mono", len(pcm) // SAMPLE_BYTES)
        frame.planes[0].update(pcm)
        frame.sample_rate, frame.pts = self._container.sample_rate, self._position
        self._position += frame.samples
        return self._packets(frame)

    def _packets(self, frame: av.AudioFrame | None) -> list[bytes]:
        return [bytes(packet) for packet in self._context.encode(frame) if packet.size]


def _open(codec: Codec, container: Container) -> av.AudioCodecContext:
    context = cast(av.AudioCodecContext, av.CodecContext.create(codec.name, "w"))
    context.sample_rate = container.sample_rate
    context.time_base = Fraction(1, container.sample_rate)
    context.layout = "mono"
    context.format = codec.sample_format
    context.bit_rate = container.kilobits * 1000
    context.thread_count = 1  # or PyAV starts a pool of threads for each response
    # Only FLAC takes its frame size from us. The others have their own, which divides a block.
    frame_size = str(container.block_samples)
    context.options = {"flags": "+bitexact", "frame_size": frame_size, **codec.options}
    context.open()
    return context
