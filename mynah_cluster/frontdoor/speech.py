"""POST /v1/audio/speech and /v1/tts."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack
from typing import IO
from urllib.parse import quote

from falcon.asgi import Request, Response

from mynah_cluster import catalog
from mynah_cluster.audio.encoding import CONTENT_TYPES, Encoder
from mynah_cluster.audio.pcm import duration
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor import request
from mynah_cluster.frontdoor.client import RouterClient, Stream
from mynah_cluster.frontdoor.guard import CLEANUP
from mynah_cluster.frontdoor.listings import served_cards

_MOST_IN_MEMORY = 4 << 20  # a longer whole reply waits in a temporary file
_BLOCK_BYTES = 256 << 10


class Speech:
    def __init__(self, router: RouterClient, *, streams_by_default: bool) -> None:
        self._router = router
        self._streams_by_default = streams_by_default

    async def on_post(self, req: Request, resp: Response) -> None:
        document = request.parse_json(await req.stream.read())
        wanted = request.parse(document, stream=self._streams_by_default)
        cards = served_cards(self._router.catalog, wanted.model)
        card, voice = catalog.choose(cards, wanted.model, wanted.voice, wanted.language)

        cleanup: ExitStack = req.scope[CLEANUP]
        stream = cleanup.enter_context(self._router.open(wanted.speak(card, voice)))
        encoder = Encoder(wanted.audio_format, card.sample_rate, wanted.sample_rate)
        audio = _encoded(stream, encoder, card.sample_rate)
        if wanted.stream:
            # The status waits for the first audio, so that a refusal is a real 503.
            resp.stream = _prefixed(encoder.header() + await anext(audio), audio)
            resp.set_header("X-Accel-Buffering", "no")
        else:
            spool = cleanup.enter_context(tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY))  # noqa: SIM115
            header = encoder.header(await _fill(spool, audio))
            resp.content_length = len(header) + spool.tell()
            resp.stream = _prefixed(header, _blocks(spool))

        resp.content_type = CONTENT_TYPES[wanted.audio_format]
        resp.set_headers(
            {
                "X-Request-Id": stream.name,
                "X-Model": quote(card.name),
                "X-Voice": quote(card.voices[voice].name),
                "X-Seed": str(wanted.seed),
                "X-Sample-Rate": str(wanted.sample_rate),
                "X-Bits-Per-Sample": "16",
                "X-Channels": "1",
            }
        )
        if ignored := wanted.ignored_by(card):
            resp.set_header("X-Ignored-Parameters", ", ".join(ignored))


async def _encoded(stream: Stream, encoder: Encoder, source_rate: int) -> AsyncIterator[bytes]:
    while pcm := await stream.read():
        if encoded := encoder.encode(pcm):
            yield encoded
        stream.taken(duration(pcm, source_rate))  # we are resumed once the socket has the bytes
    yield encoder.flush()


async def _prefixed(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for data in rest:
        yield data


async def _fill(spool: IO[bytes], audio: AsyncIterator[bytes]) -> int:
    try:
        async for data in audio:
            spool.write(data)
        spool.flush()
    except OSError as error:
        message = f"cannot hold the whole reply ({error.strerror}); ask for a stream instead"
        raise RequestError(message, code="storage_failed", status=500) from None
    return spool.tell()


async def _blocks(spool: IO[bytes]) -> AsyncIterator[bytes]:
    spool.seek(0)
    while block := spool.read(_BLOCK_BYTES):
        yield block
