"""The three forms of a spoken reply: a stream of audio, a stream of events, and a whole file."""

import asyncio
import base64
import json
import math
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from mynah_cluster.audio.encoding import Encoder
from mynah_cluster.audio.pcm import duration
from mynah_cluster.catalog import FRAME_SECONDS
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor import errors
from mynah_cluster.synthesis.playback import Playback
from mynah_cluster.synthesis.stream import Stream

_BLOCK_BYTES = 256 << 10
_EVENT_BYTES = 24 << 10  # some clients refuse a line of over 64 KiB
# Their own, so that no upload or long text keeps a listener waiting for a thread.
_encoding_threads = ThreadPoolExecutor(thread_name_prefix="encode")


class Audio:
    """A stream's audio, encoded. It has no header."""

    def __init__(
        self,
        stream: Stream,
        encoder: Encoder,
        source_rate: int,
        speed: float,
        asked_at: float,
        own_speed: float = 1.0,
    ) -> None:
        """`speed` is the encoder's, and `own_speed` the one at which the model speaks."""
        self.encoder = encoder
        self.seconds = 0.0  # at speed 1, as `max_steps` counts them
        self.playback = Playback()
        self._speed, self._own_speed = speed, own_speed
        self._waiting_since = asked_at
        self._stream = stream
        self._source_rate = source_rate

    @property
    def finish_reason(self) -> str:
        return self._stream.end.reason.value if self._stream.end else ""

    async def pieces(self) -> AsyncIterator[bytes]:
        while pcm := await self._stream.read():
            data = await encoded(self.encoder, pcm)
            seconds = duration(pcm, self._source_rate)
            self.seconds += seconds * self._own_speed
            self.playback.received(seconds / self._speed, time.monotonic() - self._waiting_since)
            if data:
                yield data
            self._waiting_since = time.monotonic()
            self._stream.taken(seconds)  # we are resumed once the socket has the bytes
        yield await encoded(self.encoder, b"", last=True)


async def encoded(encoder: Encoder, pcm: bytes, last: bool = False) -> bytes:
    if not encoder.is_heavy:
        return encoder.encode(pcm, last)
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_encoding_threads, encoder.encode, pcm, last)


async def streamed(audio: Audio) -> AsyncIterator[bytes]:
    """Returns at the first audio, so that a refusal is a real 503."""
    pieces = audio.pieces()
    first = await anext(pieces)
    return _prefixed(audio.encoder.header() + first, pieces)


async def events(pieces: AsyncIterator[bytes], audio: Audio, words: int) -> AsyncIterator[bytes]:
    try:
        async for piece in pieces:
            for start in range(0, len(piece), _EVENT_BYTES):
                text = base64.b64encode(piece[start : start + _EVENT_BYTES]).decode()
                yield _event("delta", audio=text)
    except RequestError as error:
        yield _event("error", error=errors.fields(error))
        raise  # clients skip events that they do not know, so the connection must break too
    made = math.ceil(round(audio.seconds / FRAME_SECONDS, 3))
    usage = {"input_tokens": words, "output_tokens": made, "total_tokens": words + made}
    yield _event("done", usage=usage, finish_reason=audio.finish_reason)


async def whole(audio: Audio, spool: IO[bytes]) -> tuple[int, AsyncIterator[bytes]]:
    """The file's size, and its bytes."""
    try:
        async for piece in audio.pieces():
            spool.write(piece)
        spool.flush()
    except OSError as error:
        message = f"cannot hold the whole reply ({error.strerror}); ask for a stream instead"
        raise RequestError(message, code="storage_failed", status=500) from None
    header = audio.encoder.header(spool.tell())
    return len(header) + spool.tell(), _prefixed(header, _blocks(spool))


def _event(kind: str, **fields: Any) -> bytes:
    return f"data: {json.dumps({'type': f'speech.audio.{kind}', **fields})}\n\n".encode()


async def _prefixed(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for data in rest:
        yield data


async def _blocks(spool: IO[bytes]) -> AsyncIterator[bytes]:
    spool.seek(0)
    while block := spool.read(_BLOCK_BYTES):
        yield block
