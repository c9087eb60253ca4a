"""A stream of speech for asyncio."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from mynah_cluster.api.audio import Audio
from mynah_cluster.api.speech import Idle, Speech
from mynah_cluster.synthesis.request import SpeechRequest


class AsyncSpeech:
    """An async iterator of audio chunks. Cancelling the task that awaits a chunk cancels it.

    Reading text and encoding audio run in the loop's default executor. Waiting for the engine
    takes no thread, so any number of streams can wait at once.
    """

    def __init__(
        self,
        request: SpeechRequest,
        open_speech: Callable[[Callable[[], None]], Speech],
        pieces: Iterable[str] | AsyncIterable[str],
    ) -> None:
        """`open_speech` takes the stream's `wake` callback, and may block."""
        self.seed = request.seed
        self.sample_rate = request.sample_rate
        self._open_speech = open_speech
        self._pieces = aiter(pieces) if isinstance(pieces, AsyncIterable) else _drawn(pieces)
        self._speech: Speech | None = None
        self._changed = asyncio.Event()
        self._is_cancelled = False

    @property
    def is_capped(self) -> bool:
        """Whether it ended, and `max_steps` or the model's length cap cut something short."""
        return self._speech is not None and self._speech.is_capped

    @property
    def ignored(self) -> list[str]:
        """The names of the SSML so far that has had no effect."""
        return self._speech.ignored if self._speech else []

    def cancel(self) -> None:
        """End the audio and free the slot. Any thread may call this."""
        self._is_cancelled = True
        if self._speech:
            self._speech.cancel()

    async def aclose(self) -> None:
        """Cancel the stream, for code that expects an async generator."""
        self.cancel()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Audio:
        try:
            while not self._is_cancelled:
                if self._speech is None:
                    self._speech = await asyncio.to_thread(self._open_speech, _waker(self._changed))
                    continue
                self._changed.clear()
                match await asyncio.to_thread(self._speech.poll):
                    case Audio() as chunk if not self._is_cancelled:
                        return chunk
                    case Idle.NEEDS_ENGINE:
                        await self._changed.wait()
                    case Idle.NEEDS_TEXT:
                        await self._draw_piece(self._speech)
                    case Idle.ENDED:
                        break
        except BaseException:
            self.cancel()
            raise
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()

    async def _draw_piece(self, speech: Speech) -> None:
        try:
            speech.push(await anext(self._pieces))
        except StopAsyncIteration:
            speech.close()


def _waker(event: asyncio.Event) -> Callable[[], None]:
    """Return a function that sets the event from any thread."""
    loop = asyncio.get_running_loop()

    def wake() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(event.set)

    return wake


async def _drawn(pieces: Iterable[str]) -> AsyncIterator[str]:
    """Iterate without blocking the loop."""
    if isinstance(pieces, list | tuple):
        for piece in pieces:
            yield piece
        return
    # Its own thread: an iterator may block for long, and would starve the default executor.
    loop, executor = asyncio.get_running_loop(), ThreadPoolExecutor(1, "mynah-text")
    boxes = ([piece] for piece in pieces)  # so that a piece that is None is not taken for the end
    try:
        while box := await loop.run_in_executor(executor, next, boxes, None):
            yield box[0]
    finally:
        executor.shutdown(wait=False)
