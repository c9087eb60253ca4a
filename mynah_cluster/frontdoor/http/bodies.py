"""The three forms of a response body: a stream of audio, server-sent events, and a whole file."""

import base64
import json
import math
from collections.abc import AsyncIterator
from typing import Any

from mynah_cluster.catalog import FRAME_SECONDS
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor import errors
from mynah_cluster.frontdoor.http.spool import Spool
from mynah_cluster.synthesis import reply_limit
from mynah_cluster.synthesis.encoded_stream import EncodedStream

_EVENT_BYTES = 24 << 10  # some clients refuse a line of over 64 KiB


async def streamed(audio: EncodedStream) -> AsyncIterator[bytes]:
    """Wait for the first audio, so that a refusal can still be a 503, and return the body."""
    pieces = audio.pieces()
    first = await anext(pieces)
    return _prefixed(audio.encoder.header() + first, pieces)


async def events(
    pieces: AsyncIterator[bytes], audio: EncodedStream, words: int
) -> AsyncIterator[bytes]:
    """Wrap a body in OpenAI's server-sent events."""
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


async def whole(
    audio: EncodedStream, spool: Spool, max_seconds: float = math.inf
) -> tuple[int, AsyncIterator[bytes]]:
    """Write all the audio to `spool`, and return the file's size and its bytes."""
    async for piece in audio.pieces():
        reply_limit.check_length(audio.playback.audio, max_seconds)
        await spool.write(piece)
    header = audio.encoder.header(spool.size)
    return len(header) + spool.size, _prefixed(header, spool.blocks())


def _event(kind: str, **fields: Any) -> bytes:
    return f"data: {json.dumps({'type': f'speech.audio.{kind}', **fields})}\n\n".encode()


async def _prefixed(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for data in rest:
        yield data
