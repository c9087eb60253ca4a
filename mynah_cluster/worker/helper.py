"""A thread that does the host's work while the stepping thread waits for the device."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait


class Helper:
    """A context manager that runs work on its own thread, for as long as the block lasts.

    The block must only wait. So the two threads take turns, and share their state with no lock.
    """

    def __init__(self, work: Callable[[], Iterator[float]]) -> None:
        """`work` yields after each short slice: the seconds to sleep before the next."""
        self._work = work
        self._thread = ThreadPoolExecutor(1, "helper")
        self._is_over = threading.Event()
        self._running: list[Future[None]] = []

    def __enter__(self) -> None:
        self._is_over.clear()
        self._running.append(self._thread.submit(self._run))

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        wait(self._running)

    def raise_if_failed(self) -> None:
        """Raise the work's error. Raised by the block, it would pass for the device's."""
        while self._running:
            self._running.pop().result()

    def _run(self) -> None:
        for seconds in self._work():
            if self._is_over.wait(seconds) if seconds else self._is_over.is_set():
                return
