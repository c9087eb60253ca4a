"""Speak many texts at once."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue

from mynah_cluster.book.store import Recording
from mynah_cluster.errors import MynahError, quoted

# Python does not handle a signal that reaches another thread until this one wakes.
_SIGNAL_CHECK_SECONDS = 0.2


def speak_all(
    speak: Callable[[str], Recording], texts: Iterable[str], streams: int
) -> Iterator[tuple[str, Recording]]:
    """Start the texts in order, `streams` at a time, and yield each as it ends.

    A text starts only once an earlier one has been taken, so a slow disk cannot fill the memory.
    The threads are daemons, unlike an executor's, so that Ctrl-C waits for no reply.
    """
    waiting = deque(texts)
    started = SimpleQueue[str | None]()
    ended = SimpleQueue[tuple[str, Recording | Exception]]()

    def work() -> None:
        while (text := started.get()) is not None:
            try:
                ended.put((text, speak(text)))
            except Exception as error:
                ended.put((text, error))

    count, threads = len(waiting), min(streams, len(waiting))
    for _ in range(threads):
        started.put(waiting.popleft())
        threading.Thread(target=work, name="speak", daemon=True).start()
    try:
        while count:
            with suppress(Empty):
                text, result = ended.get(timeout=_SIGNAL_CHECK_SECONDS)
                if isinstance(result, MynahError):
                    result.args = (f"cannot speak {quoted(text)}: {result}",)
                if isinstance(result, Exception):
                    raise result
                if waiting:
                    started.put(waiting.popleft())
                count -= 1
                yield text, result
    finally:
        for _ in range(threads):
            started.put(None)
