"""Audio as a list of compressed frames, which can be joined without encoding it again."""

import io
from dataclasses import dataclass
from functools import cached_property

import av

from mynah_cluster.audio.encoding import Encoder
from mynah_cluster.audio.pcm import SAMPLE_BYTES

SAMPLE_RATE = 24_000  # no model's is higher


@dataclass(frozen=True)
class FrameFormat:
    """A response format whose frames have a fixed duration, and depend on no other stream's."""

    name: str  # in a request, and as FFmpeg's codec and demuxer
    samples: int  # in a frame
    delay: int  # the samples that a decoder gives before the first that was encoded
    header_bytes: int  # of each frame in a stream, which a file leaves out

    def seconds(self, frames: int) -> float:
        return frames * self.samples / SAMPLE_RATE

    def frames_in(self, seconds: float) -> int:
        return round(seconds * SAMPLE_RATE / self.samples)

    def split(self, stream: bytes) -> list[bytes]:
        # These options keep FFmpeg from decoding frames to learn what is already known.
        options = {"probesize": "32", "analyzeduration": "1"}
        with av.open(io.BytesIO(stream), "r", self.name, options) as file:
            return [bytes(packet)[self.header_bytes :] for packet in file.demux() if packet.size]

    @cached_property
    def silence(self) -> bytes:
        """One silent frame."""
        encoder = Encoder(self.name, SAMPLE_RATE, SAMPLE_RATE)
        pcm = bytes(8 * self.samples * SAMPLE_BYTES)
        return self.split(encoder.header() + encoder.encode(pcm, last=True))[4]


AAC = FrameFormat("aac", samples=1024, delay=1024, header_bytes=7)
MP3 = FrameFormat("mp3", samples=576, delay=1105, header_bytes=0)
