"""Threads and tasks that share a model. The engine is a fake that records its batches."""

import asyncio
import gc
import os
import random
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat, takewhile, zip_longest
from pathlib import Path

import pytest
from msgspec.structs import replace

from mynah_cluster.api import Model
from mynah_cluster.api.runner import Runner
from mynah_cluster.api.threads import EngineThread
from mynah_cluster.errors import DeviceError, MynahError, RequestError
from mynah_cluster.synthesis.request import CREDIT_SECONDS
from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.voices.store import VoiceStore
from mynah_cluster.wire.messages import Learn
from tests.support.cluster import eventually
from tests.support.fake_engine import Distinct

SHORT = "One two three."
SENTENCE = f"Word{' word' * 9}. "  # ten steps, and a second of audio
LONG = SENTENCE * 45  # several requests, each longer than a stream's credit


class Engine(Distinct):
    """Refuses more rows than slots, and calls `on_step` with the number of each step."""

    card = replace(Distinct.card, sample_rate=24_000)  # so that no resampler holds audio back

    def __init__(self, slots):
        super().__init__()
        self.slots, self.on_step = slots, lambda number: None

    def open(self, segment):
        assert len(self.open_rows) < self.slots
        return super().open(segment)

    def step(self, rows):
        self.on_step(len(self.batches))
        return super().step(rows)

    def _sound(self, row):
        return super()._sound(row).repeat(24)


class CountingRunner(Runner):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.submitted = []

    def submit(self, job):
        super().submit(job)
        self.submitted.append(job.name)


class Rig:
    """A model, with its engine and runner in reach."""

    def __init__(self, slots, max_batch=None):
        self.engine = Engine(slots)
        self.runner = CountingRunner(self.engine, slots, max_batch)
        store = VoiceStore(Path(os.environ["MYNAH_DATA_DIR"]))
        self.model = Model(self.engine.card, self.runner, store, Pronunciations({}))

    @property
    def widest(self):
        return max(map(len, self.engine.batches))

    def hold_steps_until(self, jobs):
        """Keep the engine in its first step until this many jobs have been submitted."""
        submitted = self.runner.submitted
        self.engine.on_step = lambda _: eventually(lambda: len(submitted) >= jobs)

    def settle(self):
        """Wait until the engine has nothing more to do."""
        runner = self.runner
        eventually(lambda: runner._thread.call(lambda: not runner._is_step_posted))


def joined(chunks):
    return b"".join(chunk.pcm for chunk in chunks)


def alone(text, **settings):
    return Rig(slots=1).model.synthesize(text, **settings).pcm


def in_threads(*functions):
    with ThreadPoolExecutor(len(functions)) as pool:
        return [future.result(60) for future in [pool.submit(each) for each in functions]]


@pytest.mark.parametrize(("max_batch", "widest"), [(None, 3), (2, 2)])
def test_threads_are_batched_up_to_the_slots_or_max_batch(max_batch, widest):
    rig = Rig(3, max_batch)
    rig.hold_steps_until(jobs=5)
    heard = in_threads(*[lambda: joined(rig.model.stream(LONG))] * 5)
    assert (heard, rig.widest) == ([alone(LONG)] * 5, widest)


def test_synthesize_many_is_batched_and_keeps_its_order():
    rig, texts = Rig(3), [LONG, *(f"Go{' on' * n}." for n in range(20, 0, -1)), LONG]
    rig.hold_steps_until(jobs=3)
    many = rig.model.synthesize_many(iter(texts), speed=1.2)
    assert [audio.pcm for audio in many] == [alone(text, speed=1.2) for text in texts]
    assert rig.widest == 3
    assert rig.model.synthesize_many([]) == []


def test_synthesize_many_draws_a_seed_for_each_text():
    rig = Rig(1)
    rig.model.synthesize_many(["Go."] * 3, seed=-1)
    assert len({seed for (seed,) in rig.engine.batches}) == 3


def test_synthesize_many_refuses_bad_input_before_any_work():
    rig = Rig(2)
    with pytest.raises(TypeError, match="list of strings, not str"):
        rig.model.synthesize_many(SHORT)
    with pytest.raises(RequestError, match=r"texts\[9\]: text is empty") as caught:
        rig.model.synthesize_many([*[SHORT] * 9, " "])
    assert caught.value.param == "text"
    with pytest.raises(RequestError, match="speed"):
        rig.model.synthesize_many([], speed=9)
    assert rig.runner.submitted == []


def test_a_failure_in_synthesize_many_cancels_the_other_texts():
    rig = Rig(2)
    with pytest.raises(MynahError, match="step broke"):
        rig.model.synthesize_many([LONG * 20, "A badstep here."])
    rig.settle()
    assert rig.engine.open_rows == []


def test_an_unread_stream_stops_at_its_credit_and_parks_within_a_segment():
    rig = Rig(1)
    first = next(speech := rig.model.stream(LONG, seed=1))
    rig.settle()
    assert CREDIT_SECONDS * 10 <= len(rig.engine.batches) <= CREDIT_SECONDS * 10 + 4
    assert rig.model.synthesize(SHORT).pcm == alone(SHORT)
    rig.settle()
    assert (rig.engine.batches.count([1]), rig.engine.open_rows) == (CREDIT_SECONDS * 10 + 10, [])
    assert first.pcm + joined(speech) == alone(LONG)
    assert rig.engine.batches.count([1]) == 450  # nothing was made twice


def test_one_thread_reads_more_streams_than_there_are_slots():
    model = Rig(2).model
    turns = zip_longest(*(model.stream(LONG) for _ in range(5)))
    assert [joined(filter(None, each)) for each in zip(*turns, strict=True)] == [alone(LONG)] * 5


def test_two_threads_that_each_hold_a_slot_and_ask_for_another_finish():
    model, both_hold = Rig(2).model, threading.Barrier(2, timeout=60)

    def hold_and_ask():
        first = next(held := model.stream(LONG))
        both_hold.wait()
        return model.synthesize(SHORT).pcm, first.pcm + joined(held)

    assert in_threads(hold_and_ask, hold_and_ask) == [(alone(SHORT), alone(LONG))] * 2


def test_endless_streams_do_not_starve_a_new_one():
    rig, is_served = Rig(1), threading.Event()
    paragraphs = takewhile(lambda _: not is_served.is_set(), repeat(SENTENCE * 2))
    rig.engine.on_step = lambda _: time.sleep(0.001)  # so that the others queue again meanwhile

    def newcomer():
        try:
            eventually(lambda: len(rig.runner.submitted) >= 9)
            return rig.model.synthesize(SHORT).pcm
        finally:
            is_served.set()

    with ThreadPoolExecutor(4) as pool:
        for _ in range(3):
            pool.submit(joined, rig.model.stream(paragraphs))
        try:
            assert pool.submit(newcomer).result(60) == alone(SHORT)
        finally:
            is_served.set()


def test_a_voice_is_cloned_while_an_unread_stream_has_the_only_slot():
    rig = Rig(1)
    first = next(held := rig.model.stream(LONG))
    assert rig.runner.clone_voice(Learn("a", "m", "clip", b"xy")) == b"xy" * (1 << 20)
    with pytest.raises(MynahError, match="a bad sample"):
        rig.runner.clone_voice(Learn("b", "m", "clip", b"bad"))
    assert first.pcm + joined(held) == alone(LONG)


def test_a_failed_batch_fails_only_the_stream_that_caused_it():
    rig = Rig(2)
    rig.hold_steps_until(jobs=2)

    def culprit():
        with pytest.raises(MynahError, match="fake/model failed: step broke"):
            rig.model.synthesize("One two three badstep.")

    heard, _ = in_threads(lambda: joined(rig.model.stream(LONG)), culprit)
    assert (heard, rig.widest) == (alone(LONG), 2)


def test_a_retry_that_differs_is_an_error_and_not_a_splice():
    rig = Rig(2)

    def fail_once(number):
        eventually(lambda: len(rig.runner.submitted) == 2)
        if number == 4 and not rig.engine.offset:
            rig.engine.offset = 1
            raise RuntimeError("once")

    def listen():
        with pytest.raises(MynahError, match="did not repeat the audio"):
            rig.model.synthesize(SENTENCE * 2)

    rig.engine.on_step = fail_once
    in_threads(listen, listen)
    rig.settle()
    assert rig.engine.open_rows == []


def test_a_device_failure_reaches_running_and_waiting_streams():
    rig = Rig(1)

    def fail(_):
        eventually(lambda: len(rig.runner.submitted) == 3)
        raise DeviceError("the device failed")

    def listen():
        with pytest.raises(DeviceError):
            rig.model.synthesize(SHORT)

    rig.engine.on_step = fail
    in_threads(listen, listen, listen)
    rig.engine.on_step = lambda _: None
    assert rig.model.synthesize(SHORT).pcm == alone(SHORT)


def signal_in_step(rig, number):
    """Send SIGUSR1 to the main thread from a step, which lasts until the event is set."""
    handled = threading.Event()

    def on_step(step):
        if step == number:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            assert handled.wait(60)

    rig.engine.on_step = on_step
    return handled


@pytest.fixture
def on_signal():
    previous = signal.getsignal(signal.SIGUSR1)
    yield lambda handler: signal.signal(signal.SIGUSR1, handler)
    signal.signal(signal.SIGUSR1, previous)


def test_a_signal_handler_cancels_a_stream_in_mid_step(on_signal):
    rig = Rig(1)
    speech, handled = rig.model.stream(LONG), signal_in_step(rig, 3)
    on_signal(lambda *_: (speech.cancel(), handled.set()))
    assert len(list(speech)) <= 3
    rig.settle()
    assert (len(rig.engine.batches), rig.engine.open_rows) == (4, [])


def test_ctrl_c_in_mid_step_leaves_the_other_streams_of_the_batch_intact(on_signal):
    rig = Rig(2)
    first = next(other := rig.model.stream(LONG))
    rig.settle()
    handled = signal_in_step(rig, len(rig.engine.batches) + 3)
    on_signal(signal.default_int_handler)
    with ThreadPoolExecutor(1) as pool:
        rest = pool.submit(lambda: eventually(lambda: rig.runner.submitted[1:]) and joined(other))
        with pytest.raises(KeyboardInterrupt):
            rig.model.synthesize(LONG, seed=1)
        handled.set()
        assert first.pcm + rest.result(60) == alone(LONG)
    assert sum(1 in batch for batch in rig.engine.batches) <= 4
    assert sum(42 in batch for batch in rig.engine.batches) == 450  # nothing had to be repeated
    assert rig.engine.open_rows == []


def test_the_garbage_collector_frees_a_slot_from_within_a_step():
    rig = Rig(2)
    next(speech := rig.model.stream(LONG))
    rig.settle()
    speech.cycle = speech
    rig.engine.on_step = lambda _: gc.collect()
    del speech
    assert rig.model.synthesize("Go on.").pcm == alone("Go on.")
    assert rig.engine.open_rows == []


def test_random_reads_cancels_and_drops_never_hang_or_change_samples():
    rig, expected = Rig(2), alone(LONG)

    def client(seed):
        rng, streams = random.Random(seed), []
        for _ in range(25):
            if len(streams) < 3:
                streams.append((rig.model.stream(LONG), bytearray()))
            speech, heard = streams[index := rng.randrange(len(streams))]
            for _ in range(rng.choice([1, 5, 150])):
                heard += joined(filter(None, [next(speech, None)]))
            assert expected.startswith(heard) and heard
            if rng.random() < 0.2:
                rng.choice([speech.cancel, lambda: None])()
                del streams[index]
        assert all(heard + joined(speech) == expected for speech, heard in streams)

    in_threads(*(lambda seed=seed: client(seed) for seed in range(4)))
    rig.settle()
    assert rig.engine.open_rows == []


def test_a_dropped_model_ends_its_thread_after_its_last_stream():
    before = set(threading.enumerate())
    rig = Rig(1)
    (thread,) = set(threading.enumerate()) - before
    expected, engine = rig.model.synthesize(LONG).pcm, weakref.ref(rig.engine)
    speech = rig.model.stream(LONG)
    del rig
    assert joined(speech) == expected
    del speech
    thread.join(60)
    assert not thread.is_alive() and engine() is None


def test_a_call_on_the_engine_thread_returns_or_raises():
    thread = EngineThread()
    assert thread.call(threading.current_thread) is not threading.current_thread()
    with pytest.raises(ZeroDivisionError):
        thread.call(lambda: 1 / 0)


def run_program(program):
    result = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", program],
        capture_output=True,
        text=True,
        timeout=60,
        cwd=Path(__file__).parents[2],
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


def test_the_model_works_until_the_last_exit_handler_and_then_stops():
    program = """
import atexit, threading
class Last:
    def __del__(self):
        print(*(each.name for each in threading.enumerate() if each.name == "mynah"), "end")
atexit.register(lambda: print(bool(model.synthesize(SHORT).pcm)))
from tests.api.test_concurrency import LONG, SHORT, Rig
last, model = Last(), Rig(2).model
next(unread := model.stream(LONG))
def after_main():
    threading.main_thread().join()
    print(bool(model.synthesize(SHORT).pcm))
threading.Thread(target=after_main).start()
threading.Thread(target=model.synthesize, args=[LONG * 1000], daemon=True).start()
"""
    assert run_program(program) == ["True", "True", "end"]


def test_a_forked_process_uses_the_model_but_not_its_unfinished_streams():
    program = """
import os
from tests.api.test_concurrency import LONG, SHORT, MynahError, Rig, alone, joined
rig = Rig(1)
next(begun := rig.model.stream(LONG))
rig.settle()
if os.fork():
    os.wait()
else:
    print(rig.model.synthesize(SHORT).pcm == alone(SHORT))
    try:
        joined(begun)
    except MynahError as error:
        print("forked" in str(error))
"""
    assert run_program(program) == ["True", "True"]


async def ajoined(chunks):
    return joined([chunk async for chunk in chunks])


def test_astream_takes_a_text_an_iterable_or_an_async_iterable():
    model, text = Rig(1).model, f"{SHORT} And more."

    async def tokens():
        for character in text:
            yield character

    async def main():
        sources = text, list(text), iter(text), tokens()
        heard = [await ajoined(model.astream(each, speed=1.2)) for each in sources]
        with pytest.raises(RequestError, match="must be a string, not NoneType"):
            await ajoined(model.astream(iter(["Go", None])))
        with pytest.raises(RequestError, match="nobody"):
            await model.asynthesize(text, voice="nobody")
        capped = model.astream(text, max_steps=2)
        assert await ajoined(capped) and capped.is_capped
        return [*heard, (await model.asynthesize(text, speed=1.2)).pcm]

    assert asyncio.run(main()) == [alone(text, speed=1.2)] * 5
    with pytest.raises(RequestError, match="speed"):
        model.astream(text, speed=9)


def test_more_tasks_than_slots_and_executor_threads_all_finish_in_batches():
    rig, text = Rig(4), SENTENCE * 2
    rig.hold_steps_until(jobs=40)  # which needs a loop and an executor that are not blocked

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        whole = asyncio.gather(*(rig.model.asynthesize(text) for _ in range(20)))
        streamed = asyncio.gather(*(ajoined(rig.model.astream(text)) for _ in range(20)))
        return [audio.pcm for audio in await whole] + await streamed

    assert (asyncio.run(main()), rig.widest) == ([alone(text)] * 40, 4)


def test_an_iterator_that_blocks_holds_up_neither_the_loop_nor_other_streams():
    model, is_drawing, may_go_on = Rig(1).model, threading.Event(), threading.Event()

    def tokens():
        is_drawing.set()
        assert may_go_on.wait(60)
        yield SHORT

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        blocked = asyncio.create_task(ajoined(model.astream(tokens())))
        while not is_drawing.is_set():
            await asyncio.sleep(0.001)
        other = await model.asynthesize(SHORT)
        may_go_on.set()
        return other.pcm, await blocked

    assert asyncio.run(main()) == (alone(SHORT),) * 2


@pytest.mark.parametrize("where", ["asynthesize", "awaiting a chunk", "between chunks"])
def test_cancelling_a_task_frees_its_slot(where):
    rig, in_step, cancelled = Rig(1), threading.Event(), threading.Event()
    rig.engine.on_step = lambda number: number == 3 and (in_step.set(), cancelled.wait(60))

    async def listen():
        if where == "asynthesize":
            await rig.model.asynthesize(LONG)
        async with rig.model.astream(LONG) as speech:
            async for _ in speech:
                await asyncio.sleep(60 if where == "between chunks" else 0)

    async def main():
        task = asyncio.create_task(listen())
        await asyncio.to_thread(in_step.wait, 60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        cancelled.set()

    asyncio.run(main())
    rig.settle()
    assert (len(rig.engine.batches), rig.engine.open_rows) == (4, [])
