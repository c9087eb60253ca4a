"""The thread that runs a model's engine, and the signal that wakes a caller who waits for it.

Both are built on SimpleQueue, whose `put` takes no lock. That makes it safe in a signal handler
and in a finaliser, which may interrupt any code of their own thread.
"""

import atexit
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

_Result = TypeVar("_Result")
_Calls = SimpleQueue[Callable[[], object] | None]  # None stops the thread

# Python does not handle a signal that arrives just as a thread blocks until that thread wakes.
_SIGNAL_CHECK_SECONDS = 0.1

_running: dict[threading.Thread, _Calls] = {}


class Wakeup:
    """An event for one waiting thread, which clears when that thread wakes."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[None] = SimpleQueue()

    def set(self) -> None:
        if self._queue.empty():
            self._queue.put(None)

    def wait(self) -> None:
        """Block until the event is set, or briefly. The caller checks its condition again."""
        with suppress(Empty):
            self._queue.get(timeout=_SIGNAL_CHECK_SECONDS)


class EngineThread:
    """A thread that runs calls in order, until this object is dropped or the interpreter exits."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self._calls: _Calls = SimpleQueue()
        # A daemon, or the interpreter would wait for it before any exit handler could stop it.
        thread = threading.Thread(target=_serve, args=[self._calls], name="mynah", daemon=True)
        weakref.finalize(self, self._calls.put, None).atexit = False
        thread.start()
        _running[thread] = self._calls

    def post(self, function: Callable[[], object]) -> None:
        """Queue a call, which must not raise."""
        self._calls.put(function)

    def call(self, function: Callable[[], _Result]) -> _Result:
        """Run a function on the thread, and wait for its result."""
        future: Future[_Result] = Future()

        def run() -> None:
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

        self.post(run)
        return future.result()


def _serve(calls: _Calls) -> None:
    while call := calls.get():
        call()
        del call  # an idle thread must not keep its model alive
    _running.pop(threading.current_thread(), None)


class _StopAtExit:
    """Stops every engine thread when it is released.

    A daemon thread that is still in native code when the interpreter finalises can abort the
    process. `atexit` releases its handlers' arguments after the last handler has run, so a
    program's own handlers can still use a model, whenever they were registered.
    """

    def __del__(self) -> None:
        for thread, calls in _running.copy().items():
            calls.put(None)
            thread.join()


atexit.register(lambda _: None, _StopAtExit())
