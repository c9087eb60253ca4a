"""A front door's stream against a real replica, with a wire between them that we can break."""

import asyncio
import math
import random

import pytest

from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.playback import Playback
from mynah_cluster.synthesis.stream import Stream
from mynah_cluster.wire.messages import Credit, End, Reason, Speak
from mynah_cluster.worker.replica import Replica
from tests.support.fake_engine import AllAtOnce, Distinct, Pausing
from tests.support.speech import speak


class Wire:
    """`fate` is asked before each step, and may say that the "worker" or the "router" is lost."""

    def __init__(self, fate=lambda: None, engine=Distinct):
        self.streams, self.orders, self._fate = {}, [], fate
        self.engine = engine()
        self._replica = Replica(self.engine, 1, clock=lambda: self.engine.now, park_after=5)
        self.ends = []

    def send(self, message):
        if isinstance(message, Speak):
            self.orders.append(message)
            self._replica.add(message)
        elif isinstance(message, Credit):
            self._replica.credit(message.stream, message.seconds)
        else:
            self._replica.cancel(message.stream)
        return True

    def step(self):
        fate = self._fate() if self.streams else None
        if fate in ("worker", "router"):
            self._replica.clear()
            ((name, stream),) = self.streams.items()
            stream.on_end(End(name, Reason.LOST)) if fate == "worker" else stream.on_router_lost()
            return
        report = self._replica.step()
        for chunk in report.chunks:
            if stream := self.streams.get(chunk.stream):
                stream.on_chunk(chunk)
        for end in report.ends:
            self.ends.append(end.reason)
            if stream := self.streams.get(end.stream):
                stream.on_end(end)

    def idle(self):
        """The reader does nothing for a minute."""
        for _ in range(60):
            self.engine.now += 1
            self.step()


def heard(order, wire, after_each_read=lambda: None, words=None):
    async def read_all():
        stream, audio = Stream(order, wire), b""
        while True:
            reading = asyncio.ensure_future(stream.read())
            while not reading.done():
                await asyncio.sleep(0)
                wire.step()
            if words is not None:
                words.extend(stream.take_words())
            if not (pcm := reading.result()):
                return audio, stream.end.reason
            audio += pcm
            after_each_read()
            stream.return_credit(len(pcm) / 2000)

    return asyncio.run(asyncio.wait_for(read_all(), 60))


@pytest.mark.parametrize("engine", [Distinct, Pausing, AllAtOnce])
@pytest.mark.parametrize("seed", range(60))
def test_whatever_is_lost_or_parked_the_reader_gets_the_same_audio_and_end(seed, engine):
    rng = random.Random(seed)
    text = " ".join(rng.choices(["a", "b", "c.", "d.", "capped."], [9, 9, 4, 4, 1], k=40))
    order = speak(
        text,
        credit=rng.choice([1.5, math.inf]),
        pauses=tuple((at, 0.25) for at in sorted(rng.choices([0, 9, 10, 30, len(text)], k=3))),
        segment_pause=rng.choice([0, 0.4]),
        max_steps=rng.choice([None, 30]),
    )
    fates = [rng.choice(["worker", "router"]) for _ in range(8)] + [None] * 40
    rng.shuffle(fates)
    fates.insert(-rng.randint(1, 3), "worker")  # soon enough for the shortest text
    wire = Wire(lambda: fates.pop() if fates else None, engine)
    expected = heard(order, Wire(engine=engine))
    assert heard(order, wire, lambda: rng.random() < 0.1 and wire.idle()) == expected
    assert len(wire.orders) > 1
    assert wire.engine.open_rows == []


@pytest.mark.parametrize("lost", [None, "worker"])
def test_a_stream_with_no_quick_start_gives_the_same_audio_in_large_reads(lost):
    text, reads, fates = "a b c d e f. " * 10, [], iter([None] * 20 + [lost])
    wire = Wire(lambda: next(fates, None))
    gathered = heard(speak(text, quick_start=False), wire, lambda: reads.append(None))
    assert gathered == heard(speak(text), Wire())
    assert len(reads) == 1 + bool(lost)


def test_an_unread_stream_frees_its_row_and_goes_on_with_nothing_to_repeat():
    wire, order, rows = Wire(), speak("a b c d e f. " * 10, credit=1.0), []
    assert heard(order, wire, lambda: wire.idle() or rows.extend(wire.engine.open_rows)) == heard(
        order, Wire()
    )
    assert (rows, set(wire.ends)) == ([], {Reason.PARKED, Reason.DONE})
    assert {(o.resume.repeated_bytes, o.resume.was_lost) for o in wire.orders[1:]} == {(0, False)}


def test_a_resume_asks_for_the_same_fingerprint_and_in_the_end_for_a_trial():
    fates = iter([None, "worker", "router", "worker"])
    wire = Wire(lambda: next(fates, None))
    heard(speak("a b c d e."), wire)
    assert [order.requires for order in wire.orders] == [None, "0", "0", "0"]
    assert [order.resume.alone for order in wire.orders[1:]] == [False, False, True]


def test_a_stream_that_is_lost_without_end_gives_up():
    with pytest.raises(RequestError, match="again and again"):
        heard(speak("a b."), Wire(lambda: "router"))


@pytest.mark.parametrize("change", ["other samples", "ends sooner", "is the last and ends sooner"])
def test_a_replay_that_differs_is_never_spliced(change):
    steps = iter(range(100))

    def fate():
        if next(steps) != 4:
            return None
        if change == "other samples":
            wire.engine.offset = 1
        else:
            wire.engine.split = lambda *_: iter(["a b"] if "last" in change else ["a b", "c"])
        return "worker"

    wire = Wire(fate)
    with pytest.raises(RequestError, match="did not repeat"):
        heard(speak("a b c d e f g."), wire)


@pytest.mark.parametrize(("wait", "stalled"), [(0.55, False), (0.65, True)])
def test_a_player_starts_with_a_quarter_second_and_stalls_when_that_runs_out(wait, stalled):
    playback = Playback()
    for seconds, after in [(0.2, 3.0), (0.2, 1.0), (0.3, 0.1), (0.5, wait)]:
        playback.received(seconds, after)
    assert (playback.first_audio, playback.stalled) == (3.0, stalled)
    assert playback.rtf == pytest.approx(1.1 + wait)


@pytest.mark.parametrize("lost_at", range(1, 9))
def test_word_times_survive_a_resume_without_repeats(lost_at):
    def words(wire):
        found = []
        heard(speak("a b c. d e f. g h i.", timed=True, segment_pause=0.5), wire, words=found)
        return found

    fates = iter([None] * lost_at + ["worker"])
    wire, steady = Wire(lambda: next(fates, None)), Wire()
    wire.engine.word_times = steady.engine.word_times = lambda row: [(0, 1), (1, 2), (2, 3)]
    assert (found := words(wire)) == words(steady)
    assert ("".join(word.text for word in found), len(wire.orders)) == ("abcdefghi", 2)
