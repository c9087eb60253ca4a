import numpy as np
import pytest

from mynah_cluster.engines.seam import Output
from mynah_cluster.wire.messages import End, Reason, Report
from mynah_cluster.worker.replica import Replica
from tests.support.fake_engine import FakeEngine
from tests.support.speech import speak

WORD_BYTES = 200


@pytest.fixture
def engine():
    return FakeEngine()


@pytest.fixture
def replica(engine):
    return Replica(engine, max_batch=2, clock=lambda: engine.now)


def drain(replica):
    total = Report()
    while replica.has_work:
        report = replica.step()
        total.chunks.extend(report.chunks)
        total.ends.extend(report.ends)
    return total


def size(report, stream="s"):
    return sum(len(chunk.pcm) for chunk in report.chunks if chunk.stream == stream)


def test_segments_follow_each_other_and_the_stream_ends_once(replica, engine):
    replica.add(speak("a b. c. d e."))
    report = drain(replica)
    assert [chunk.segment for chunk in report.chunks] == [0, 0, 1, 2, 2]
    assert report.ends == [End("s", Reason.DONE)]
    assert engine.open_rows == []


def test_rows_join_and_leave_at_any_step_within_the_batch_width(replica, engine):
    replica.add(speak("a a a a", "1", seed=1))
    replica.step()
    replica.add(speak("a", "2", seed=2))
    drain(replica)
    assert [sorted(batch) for batch in engine.batches] == [[1], [1, 2], [1], [1]]
    for name in "345":
        replica.add(speak("a a a", name))
    assert len(drain(replica).chunks) == 9
    assert max(map(len, engine.batches)) == 2


def test_a_long_prefill_is_sliced_between_a_neighbours_steps(replica, engine):
    replica.add(speak("a " * 9, "playing"))
    replica.step()
    replica.add(speak("a " * 70, "arriving"))
    for _ in range(3):
        before = engine.now
        assert [chunk.stream for chunk in replica.step().chunks] == ["playing"]
        assert engine.now - before < 0.08
    assert size(replica.step(), "arriving") == WORD_BYTES


def test_credit_stops_and_restarts_a_stream(replica):
    replica.add(speak("a " * 9, credit=0.25))
    assert size(drain(replica)) == 3 * WORD_BYTES
    replica.credit("s", 0.1)
    assert size(drain(replica)) == WORD_BYTES


def test_a_cancel_frees_the_row_and_is_reported_before_the_next_step(replica, engine):
    replica.add(speak("a a a"))
    replica.add(speak("a a a", "other"))
    replica.step()
    replica.cancel("s")
    replica.cancel("s")
    assert len(engine.open_rows) == 1
    assert replica.step() == Report(ends=[End("s", Reason.CANCELLED)])


def test_max_steps_cuts_the_whole_request_to_the_sample(replica):
    replica.add(speak("a a. a a a.", max_steps=4))
    report = drain(replica)
    assert (size(report), report.ends) == (4 * 160, [End("s", Reason.CAPPED)])


def test_a_length_cap_ends_its_segment_but_not_the_request(replica):
    replica.add(speak("capped. a a."))
    report = drain(replica)
    assert (size(report), report.ends) == (3 * WORD_BYTES, [End("s", Reason.CAPPED)])


def test_nothing_to_say_is_a_short_silence(replica):
    replica.add(speak("."))
    report = drain(replica)
    assert (report.chunks[0].pcm, report.ends) == (bytes(400), [End("s", Reason.DONE)])


@pytest.mark.parametrize("text", ["a. badprefill", "a a a badstep"])
def test_an_engine_failure_ends_its_stream_and_the_replica_goes_on(replica, engine, text):
    replica.add(speak(text))
    replica.add(speak("a a", "other"))
    assert {end.stream: end.reason for end in drain(replica).ends} == {
        "s": Reason.FAILED,
        "other": Reason.DONE,
    }
    assert engine.open_rows == []


def test_audio_that_is_not_finite_fails_its_stream(replica, engine, monkeypatch):
    monkeypatch.setattr(engine, "step", lambda rows: [Output(np.float32([0, np.nan]), True)])
    replica.add(speak("a"))
    report = drain(replica)
    assert (report.chunks, report.ends[0].reason) == ([], Reason.FAILED)
    assert "not finite" in report.ends[0].detail


def test_a_hand_over_comes_between_two_segments():
    replica = Replica(FakeEngine(), 4)
    replica.add(speak("one two three. four five.", credit=0.05))
    chunks = replica.step().chunks
    replica.hand_over()
    while not (report := replica.step()).ends:
        chunks += report.chunks
    chunks += report.chunks
    assert [(chunk.segment, len(chunk.pcm)) for chunk in chunks] == [*[(0, 200)] * 3, (1, 0)]
    assert [end.reason for end in report.ends] == [Reason.PARKED]
