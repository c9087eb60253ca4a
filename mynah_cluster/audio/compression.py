"""Compress PCM with one of FFmpeg's encoders and muxers. Importing this module loads PyAV."""

import io
import weakref
from typing import cast

import av

from mynah_cluster.audio.formats import Codec
from mynah_cluster.audio.pcm import SAMPLE_BYTES

_FLAC_FRAMES_PER_SECOND = 25


class Compressor:
    """A streaming encoder from PCM to a file's body.

    The header is kept separately, because the muxer updates it at the end.
    """

    def __init__(
        self, codec: Codec, sample_rate: int, kilobits: int, is_limited: bool = False
    ) -> None:
        self._sample_rate = sample_rate
        self._is_lossy = kilobits > 0
        self._position = 0
        self._sink = _Sink()
        # Bit-exact output has no version strings and no random Ogg serial number.
        muxing = {"fflags": "+bitexact", "flush_packets": "1", **codec.muxer_options}
        self._file = av.open(self._sink, "w", codec.muxer, container_options=muxing)
        # The file and its track refer to each other, so an abandoned codec's megabytes would
        # otherwise wait for the garbage collector.
        weakref.finalize(self, self._file.close)
        # Only FLAC takes its frame size from us. The other codecs have their own.
        frame_size = str(sample_rate // _FLAC_FRAMES_PER_SECOND)
        options = {"flags": "+bitexact", "frame_size": frame_size, **codec.options}
        options |= codec.limited_options if is_limited else {}
        self._track = cast(av.AudioStream, self._file.add_stream(codec.name, sample_rate, options))
        context = self._track.codec_context
        context.layout = "mono"
        context.format = codec.sample_format
        context.bit_rate = kilobits * 1000
        context.thread_count = 1  # or PyAV starts a pool of threads for each response
        self._file.start_encoding()
        self.stream_header = _without_mp3_counts(self._sink.end_header())

    @property
    def file_header(self) -> bytes:
        """The header of a whole file. It is exact only after the last PCM has been fed."""
        return self._sink.header

    def feed(self, pcm: bytes, last: bool) -> bytes:
        if last and self._is_lossy and not (pcm or self._position):
            pcm = bytes(SAMPLE_BYTES)  # players refuse a lossy file with no packets
        if pcm:
            frame = av.AudioFrame("s16", "mono", len(pcm) // SAMPLE_BYTES)
            frame.planes[0].update(pcm)
            frame.sample_rate, frame.pts = self._sample_rate, self._position
            self._position += frame.samples
            self._file.mux(self._track.encode(frame))
        if last:
            self._file.mux(self._track.encode(None))
            self._file.close()
        return self._sink.take_body()


def _without_mp3_counts(header: bytes) -> bytes:
    """Mark an MP3's frame and byte counts as absent, where the muxer leaves them at zero.

    Given zeros, mutagen reports a saved stream as 0 seconds long and mpg123 prints a warning.
    """
    zero_counts, no_counts = b"Xing\0\0\0\x0f" + bytes(8), b"Info\0\0\0\x0c"
    return header.replace(zero_counts, no_counts).ljust(len(header), b"\0")


class _Sink(io.BytesIO):
    """An in-memory file that drops its body once read. A muxer may seek only into the header."""

    _header_bytes = 0

    @property
    def header(self) -> bytes:
        return self.getvalue()[: self._header_bytes]

    def end_header(self) -> bytes:
        self._header_bytes = self.tell()
        return self.header

    def take_body(self) -> bytes:
        self.seek(self._header_bytes)
        body = self.read()
        self.truncate(self.seek(self._header_bytes))
        return body
