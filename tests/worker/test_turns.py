"""A worker's turns, with the host's work overlapped with the device's."""

import threading
from collections import deque
from dataclasses import dataclass, field
from itertools import count

import pytest
from msgspec.structs import replace

from mynah_cluster.engines.seam import NoRoomYet
from mynah_cluster.errors import ConfigError, DeviceError, RequestError
from mynah_cluster.wire.messages import (
    Cancel,
    Credit,
    End,
    Reason,
    Refused,
    Resume,
    Stranger,
)
from mynah_cluster.worker import process, turns
from mynah_cluster.worker.replica import Replica
from tests.support.fake_engine import Pausing
from tests.support.speech import speak

LONG = "a b c d e f. g h i j. k l m."


def is_helper():
    return threading.current_thread() is not threading.main_thread()


@dataclass
class FakeLink:
    """A link that records what is sent, and whether the helper sent it."""

    inbox: deque = field(default_factory=deque)
    sent: list = field(default_factory=list)
    by_helper: list = field(default_factory=list)
    polls: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))

    def receive(self):
        if is_helper():
            self.polls.release()
        while self.inbox:
            yield self.inbox.popleft()

    def send(self, report):
        self.sent.append(report)
        self.by_helper.append(is_helper())


class Plain(Pausing):
    """An engine that cannot cut the word "badsplit", or open the word "refused"."""

    def __init__(self):
        super().__init__()
        self.cuts = []  # for each segment, whether the helper cut it

    def split(self, text, language=None):
        for segment in super().split(text):
            if "badsplit" in segment:
                raise ValueError("the cut broke")
            self.cuts.append(is_helper())
            yield segment

    def open(self, segment):
        return self._open(self._checked(segment))

    def _checked(self, segment):
        if "refused" in segment.text:
            raise RequestError("not this one")
        return segment

    def _open(self, segment):
        assert not is_helper()
        return super().open(segment)

    def close(self, row):
        assert not is_helper()
        super().close(row)


class OnDevice(Plain):
    """An engine whose device takes just as long as the helper needs, or else no time."""

    def __init__(self, link, is_slow=True):
        super().__init__()
        self._link, self._is_slow = link, is_slow
        self.arriving = []  # messages, in the next overlapped step
        self.opened_prepared, self.room = 0, 100

    def step_overlapped(self, rows, waiting):
        self._link.polls = threading.Semaphore(0)
        self._link.inbox += self.arriving
        self.arriving.clear()
        with waiting:
            for _ in range(2 * self._is_slow):
                assert self._link.polls.acquire(timeout=60)
        assert all(row in self.open_rows for row in rows)
        return self.step(rows)

    def prepare(self, segment):
        return [self._checked(segment)]

    def open_prepared(self, prepared):
        row = self._open(*prepared)
        self.opened_prepared += 1
        return row

    def _open(self, segment):
        if len(self.open_rows) >= self.room:
            raise NoRoomYet
        return super()._open(segment)


class Worker:
    """An engine, its replica and its turns, on a fake link."""

    def __init__(self, *requests, overlaps=True, is_slow=True):
        self.link = FakeLink(deque(requests))
        self.engine = OnDevice(self.link, is_slow) if overlaps else Plain()
        self.replica = Replica(self.engine, 100, clock=lambda: 0.0, logs_failures=False)
        self.take = turns.Turns(self.replica, self.link).take

    def finish(self):
        self.take()
        while self.replica.has_work:
            self.take()
        return self

    def heard(self, name):
        reports = self.link.sent
        return [x for report in reports for x in (*report.chunks, *report.ends) if x.stream == name]

    def ends(self):
        return [end for report in self.link.sent for end in report.ends]


@pytest.fixture(autouse=True)
def two_rows_are_wide(monkeypatch):
    monkeypatch.setattr(turns, "_WIDE_STEP", 2)
    monkeypatch.setattr(turns, "_POLL_SECONDS", 1e-4)


def pair(**more):
    return speak(LONG, "1", **more), speak(LONG, "2", **more)


@pytest.mark.parametrize("is_slow", [True, False])
@pytest.mark.parametrize(
    "request_",
    [
        speak(LONG, timed=True),
        speak(LONG, pauses=((0, 0.2), (12, 0.1), (12, 0.3), (len(LONG), 0.5)), segment_pause=0.1),
        speak(LONG, is_open=True, segment_pause=0.4),
        speak(LONG, max_steps=12),
        speak(LONG, resume=Resume(segment=2)),
        speak("a a a. a a a. a a a."),
        speak(""),
        speak("a b c. d e f. badsplit."),
        speak("a b c. d e f. refused."),
        speak("refused."),
    ],
)
def test_overlap_changes_nothing_that_a_stream_gets(request_, is_slow):
    expected = Worker(request_, overlaps=False).finish().heard("s")
    worker = Worker(*pair(), is_slow=is_slow)
    worker.take()
    worker.engine.arriving.append(request_)
    worker.finish()
    assert worker.heard("s") == expected
    assert isinstance(expected[-1], End) and len(worker.ends()) == 3
    assert worker.engine.open_rows == []


def test_a_wide_steps_report_and_the_next_segments_are_left_to_the_helper():
    worker = Worker(*pair())
    first = worker.take()
    assert worker.link.sent == []
    worker.finish()
    assert worker.link.sent[0] is first
    assert all(worker.link.by_helper[:-1]) and len(worker.ends()) == 2
    assert worker.engine.cuts == [False] * 2 + [True] * 4
    assert worker.engine.opened_prepared == 4


@pytest.mark.parametrize(("requests", "overlaps"), [(pair()[:1], True), (pair(), False)])
def test_a_narrow_step_or_a_cpu_engine_reports_at_once_with_no_thread(requests, overlaps):
    worker = Worker(*requests, overlaps=overlaps)
    assert [worker.take()] == worker.link.sent
    worker.finish()
    assert not any(worker.link.by_helper + worker.engine.cuts)


def test_a_report_does_not_wait_for_a_step_that_no_stream_has_credit_for():
    worker = Worker(*pair(credit=0.05))
    assert [worker.take()] == worker.link.sent


def test_a_single_turn_leaves_nothing_unsent():
    worker = Worker(*pair())
    assert [process.take_turn(worker.replica, worker.link)] == worker.link.sent


def test_a_book_is_cut_only_one_segment_ahead():
    worker = Worker(speak("a b c d. " * 10_000, "1"), speak("a b c d. " * 10_000, "2"))
    for _ in range(4):
        worker.take()
    assert len(worker.engine.cuts) == 4


def test_a_segment_that_a_new_reference_has_changed_is_prepared_again(monkeypatch):
    worker = Worker(*pair())
    step, seen, numbers = worker.engine.step, set(), count()

    def with_references(rows):
        seen.update((row.segment.number, bool(row.segment.reference)) for row in rows)
        return [replace(each, reference=b"%d" % next(numbers)) for each in step(rows)]

    monkeypatch.setattr(worker.engine, "step", with_references)
    worker.finish()
    assert seen == {(0, False), (1, True), (2, True)}


def test_a_cancel_waits_for_the_running_step_and_takes_no_turn_of_its_own():
    worker = Worker(*pair(), speak(LONG, "3", credit=0.05))
    worker.take()
    worker.engine.arriving += [Cancel("1"), Cancel("1"), Credit("3", 60)]
    worker.take()
    assert [step.width for step in worker.take().steps] == [2]
    worker.finish()
    *chunks, end = worker.heard("1")
    assert (len(chunks), end) == (2, End("1", Reason.CANCELLED))
    assert [end.reason for end in worker.ends()] == [Reason.CANCELLED, Reason.DONE, Reason.DONE]


def test_a_request_does_not_overtake_the_cancel_of_its_namesake():
    worker = Worker(*pair())
    worker.take()
    worker.engine.arriving += [Cancel("1"), speak("a.", "1")]
    ends = [end.reason for end in worker.finish().ends() if end.stream == "1"]
    assert ends == [Reason.CANCELLED, Reason.DONE]


@pytest.mark.parametrize("is_during_step", [False, True])
def test_a_new_router_gets_nothing_of_the_old_ones_streams(is_during_step):
    worker, again = Worker(*pair()), speak("x y.", "1")
    worker.take()
    (worker.engine.arriving if is_during_step else worker.link.inbox).extend([Stranger(), again])
    worker.finish()
    del worker.link.sent[:is_during_step]  # sent before the Stranger came
    assert worker.heard("1") == Worker(again, overlaps=False).finish().heard("1")
    assert worker.heard("2") == []


def test_the_router_hears_of_an_isolated_run_before_it_begins():
    worker = Worker(*pair())
    worker.take()
    worker.engine.arriving.append(speak(LONG, "suspect", seed=7, resume=Resume(alone=True)))
    worker.take()
    worker.take()
    assert [report.trials for report in worker.link.sent] == [[], [], ["suspect"]]
    worker.take()
    assert worker.engine.batches[2:] == [[7]]


def test_streams_are_handed_over_between_segments_though_the_next_is_prepared():
    worker = Worker(*pair())
    worker.take()
    worker.take()
    worker.replica.hand_over()
    *_, last, end = worker.finish().heard("1")
    assert (last.segment, last.pcm, end.reason) == (1, b"", Reason.PARKED)


def test_a_prepared_segment_waits_for_room():
    worker = Worker(*pair())
    worker.engine.room = 2
    worker.take()
    worker.engine.arriving.append(speak(LONG))
    assert worker.finish().heard("s") == Worker(speak(LONG), overlaps=False).finish().heard("s")
    assert max(map(len, worker.engine.batches)) == 2


def test_a_failed_device_ends_the_worker_after_the_last_report_has_left(monkeypatch):
    def fail(rows, waiting):
        raise DeviceError("gone")

    worker = Worker(*pair())
    first = worker.take()
    monkeypatch.setattr(worker.engine, "step_overlapped", fail)
    with pytest.raises(DeviceError):
        worker.take()
    assert worker.link.sent == [first]


def test_a_refusal_during_a_step_ends_the_worker():
    worker = Worker(*pair())
    worker.take()
    worker.engine.arriving.append(Refused("no"))
    with pytest.raises(ConfigError):
        worker.take()


def test_the_helpers_error_ends_the_worker_and_is_blamed_on_no_stream(monkeypatch):
    worker = Worker(*pair(), is_slow=False)
    worker.take()
    monkeypatch.setattr(worker.link, "send", lambda report: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        worker.take()
    assert len(worker.engine.open_rows) == 2
