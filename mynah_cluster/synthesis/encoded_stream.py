"""Encode a stream's audio for its client, and return credit as the client takes it."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from mynah_cluster.audio.encoding import Encoder
from mynah_cluster.audio.pcm import duration
from mynah_cluster.catalog import Timestamps
from mynah_cluster.synthesis.captions import Captions
from mynah_cluster.synthesis.playback import Playback
from mynah_cluster.synthesis.stream import Stream
from mynah_cluster.wire.messages import Word

# A pool of their own, so that encoding never waits behind an upload or a long text.
_encoding_threads = ThreadPoolExecutor(thread_name_prefix="encode")


class EncodedStream:
    """A stream's audio in the client's format, without a file header."""

    def __init__(
        self,
        stream: Stream,
        encoder: Encoder,
        source_rate: int,
        speed: float,
        asked_at: float,
        own_speed: float = 1.0,
        playback: Playback | None = None,
        captions: Captions | None = None,
        time_offset: float = 0.0,
    ) -> None:
        """`speed` is the encoder's, and `own_speed` the one at which the model speaks.

        `time_offset` is added to word times, after earlier turns at other speeds.
        """
        self.ignored: Sequence[str] = ()  # the markup of a whole text that has no effect
        self.timestamps: Timestamps = "estimated"  # of a whole text, in any of its voices
        self.encoder = encoder
        self.seconds = 0.0  # at speed 1, as `max_steps` counts them
        self.playback = playback or Playback()
        self._speed, self._own_speed = speed, own_speed
        self._waiting_since = asked_at
        self._stream = stream
        self._source_rate = source_rate
        self._captions, self._time_offset = captions, time_offset

    @property
    def finish_reason(self) -> str:
        return self._stream.end.reason.value if self._stream.end else ""

    def take_words(self) -> list[Word]:
        """Return the written words that have got their times since the last call."""
        if self._captions is None:
            return []
        said, end = self._stream.take_words(), self._stream.end
        return self._captions.heard(said, end, self._speed, self._time_offset)

    async def chunks(self) -> AsyncIterator[tuple[bytes, float]]:
        """Yield each chunk's bytes, which may be none, and its seconds as they will be heard."""
        while pcm := await self._stream.read():
            data = await encoded(self.encoder, pcm)
            seconds = duration(pcm, self._source_rate)
            self.seconds += seconds * self._own_speed
            self.playback.received(seconds / self._speed, time.monotonic() - self._waiting_since)
            yield data, seconds / self._speed
            # The consumer asks for the next chunk only once its socket has taken this one.
            self._waiting_since = time.monotonic()
            self._stream.return_credit(seconds)

    async def pieces(self) -> AsyncIterator[bytes]:
        """Yield all the bytes, and end the encoder."""
        async for data, _ in self.chunks():
            if data:
                yield data
        yield await encoded(self.encoder, b"", last=True)


async def encoded(encoder: Encoder, pcm: bytes, last: bool = False) -> bytes:
    """Encode in a thread, unless that would cost more than the encoding."""
    if not encoder.is_heavy:
        return encoder.encode(pcm, last)
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_encoding_threads, encoder.encode, pcm, last)
