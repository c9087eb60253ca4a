"""The forms of a response body: a stream, its parts, server-sent events, a file, and JSON."""

import asyncio
import base64
import json
import math
from collections.abc import AsyncIterator, Iterable
from itertools import zip_longest
from typing import Any, NamedTuple

from mynah_cluster.catalog import FRAME_SECONDS, Timestamps
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor import errors
from mynah_cluster.frontdoor.http.spool import Spool
from mynah_cluster.synthesis import reply_limit
from mynah_cluster.synthesis.encoded_stream import EncodedStream
from mynah_cluster.synthesis.subtitles import Writer
from mynah_cluster.wire.messages import Word

# Some clients refuse a line of over 64 KiB.
_PART_BYTES, _PART_WORDS, _PART_CHARACTERS = 24 << 10, 200, 5000


class Part(NamedTuple):
    """Some of a stream's bytes, and some of its timed words. Either may be empty, but not both.

    The words need not be those of these bytes. Their times count from the start of all the audio.
    """

    audio: bytes
    words: list[Word]


async def streamed(audio: EncodedStream) -> AsyncIterator[bytes]:
    """Wait for the first audio, so that a refusal can still be a 503, and return the body."""
    pieces = audio.pieces()
    first = await anext(pieces)
    return _prefixed(audio.encoder.header() + first, pieces)


async def parts(pieces: AsyncIterator[bytes], audio: EncodedStream) -> AsyncIterator[Part]:
    """Cut a body into parts that each fit a line, with the words as soon as they have times."""
    async for piece in pieces:
        words = audio.take_words()
        blocks = (piece[at : at + _PART_BYTES] for at in range(0, len(piece), _PART_BYTES))
        groups = (words[at : at + _PART_WORDS] for at in range(0, len(words), _PART_WORDS))
        for block, group in zip_longest(blocks, groups):
            yield Part(block or b"", group or [])


async def events(
    pieces: AsyncIterator[bytes],
    audio: EncodedStream,
    words: int,
    kind: Timestamps = "estimated",
    subtitles: Writer | None = None,
) -> AsyncIterator[bytes]:
    """Wrap a body in OpenAI's server-sent events, and add ours for word times and subtitles."""
    timed: list[Word] = []
    try:
        async for part in parts(pieces, audio):
            if part.words:
                timed += part.words if subtitles else ()
                yield _event("timestamps", **word_fields(part.words, kind))
            if part.audio:
                yield _event("delta", audio=base64.b64encode(part.audio).decode())
    except RequestError as error:
        yield _event("error", error=errors.fields(error))
        raise  # clients skip events that they do not know, so the connection must break too
    if subtitles:
        text = await asyncio.to_thread("".join, subtitles(timed))
        for at in range(0, len(text), _PART_CHARACTERS):
            yield _event("subtitles", text=text[at : at + _PART_CHARACTERS])
    made = math.ceil(round(audio.seconds / FRAME_SECONDS, 3))
    usage = {"input_tokens": words, "output_tokens": made, "total_tokens": words + made}
    yield _event("done", usage=usage, finish_reason=audio.finish_reason)


async def whole(
    audio: EncodedStream,
    spool: Spool,
    max_seconds: float = math.inf,
    words: list[Word] | None = None,
) -> tuple[int, AsyncIterator[bytes]]:
    """Write the audio to `spool` and its words to `words`. Return the file's size and bytes."""
    async for piece in audio.pieces():
        reply_limit.check_length(audio.playback.audio, max_seconds)
        await spool.write(piece)
        if words is not None:
            words += audio.take_words()
    header = audio.encoder.header(spool.size)
    return len(header) + spool.size, _prefixed(header, spool.blocks())


def word_fields(words: Iterable[Word], kind: Timestamps) -> dict[str, Any]:
    """Return the fields that our own events and JSON have for word times."""
    times = [{"word": w.text, "start": round(w.start, 3), "end": round(w.end, 3)} for w in words]
    return {"timestamps": kind, "words": times}


def in_json(
    document: str, size: int, blocks: AsyncIterator[bytes]
) -> tuple[int, AsyncIterator[bytes]]:
    """Put a file, in base64, into the empty string that ends a JSON object. Returns as `whole`."""
    before, after = document[:-2].encode(), document[-2:].encode()

    async def body() -> AsyncIterator[bytes]:
        yield before
        rest = b""  # base64 takes three bytes at a time
        async for block in blocks:
            data = rest + block
            cut = len(data) - len(data) % 3
            rest = data[cut:]
            yield base64.b64encode(data[:cut])
        yield base64.b64encode(rest) + after

    return len(before) + 4 * math.ceil(size / 3) + len(after), body()


def _event(kind: str, **fields: Any) -> bytes:
    return f"data: {json.dumps({'type': f'speech.audio.{kind}', **fields})}\n\n".encode()


async def _prefixed(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for data in rest:
        yield data
