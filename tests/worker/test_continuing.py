"""Requests that continue each other, and the times of their words."""

import pytest

from mynah_cluster.wire.messages import Progress, Reason
from mynah_cluster.worker.offline import reports_offline
from mynah_cluster.worker.replica import Replica
from tests.support.fake_engine import FakeEngine
from tests.support.speech import speak


class Timing(FakeEngine):
    def word_times(self, row):
        return [(index / 10, index / 10 + 0.05) for index in range(len(row.words))]


def run(request, engine=None):
    reports = list(reports_offline(engine or FakeEngine(), request))
    return [chunk for report in reports for chunk in report.chunks], reports[-1].ends[0]


def times(chunks):
    return [(w.text, round(w.start, 3), round(w.end, 3)) for chunk in chunks for w in chunk.words]


def test_an_open_request_says_how_far_it_got():
    request = speak("a b. c.", pauses=((7, 0.25),), segment_pause=1.0, is_open=True)
    _, end = run(request)
    assert end.progress == Progress(2, 3100, 0.75, False, "0", "s")


def test_only_a_whole_text_that_said_nothing_gets_a_silence():
    assert run(speak(".", is_open=True))[0] == []
    assert run(speak(".", after=Progress(1, 200)))[0] == []
    assert [len(chunk.pcm) for chunk in run(speak(".", after=Progress()))[0]] == [400]


def test_max_steps_counts_the_earlier_requests_and_leaves_nothing_to_continue():
    chunks, end = run(speak("a a a", max_steps=3, is_open=True, after=Progress(1, 200)))
    assert [len(chunk.pcm) for chunk in chunks] == [200, 80]
    assert (end.reason, end.progress) == (Reason.CAPPED, None)


@pytest.mark.parametrize(("held", "first"), [(0.0, "continuing"), (1.5, "new")])
def test_a_continuation_is_as_urgent_as_its_listener_is_near_to_silence(held, first):
    engine = FakeEngine()
    replica = Replica(engine, max_batch=1, clock=lambda: engine.now)
    replica.add(speak("a", "new"))
    replica.add(speak("a", "continuing", after=Progress(1, 200), held=held))
    assert replica.step().chunks[0].stream == first


def test_times_travel_only_when_asked_for():
    assert times(run(speak("a b."), Timing())[0]) == []


def test_an_engines_own_times_go_ahead_of_the_audio_and_count_from_the_first_request():
    request = speak("a b. c.", timed=True, segment_pause=0.5, after=Progress(1, 2000, 0.5))
    chunks, _ = run(request, Timing())
    assert times(chunks) == [("a", 1.5, 1.55), ("b", 1.6, 1.65), ("c", 2.2, 2.25)]
    assert [bool(chunk.words) for chunk in chunks] == [False, True] + [False] * 3 + [True, False]


def test_words_that_max_steps_cuts_off_have_no_times():
    chunks, _ = run(speak("a b c d.", timed=True, max_steps=3), Timing())
    assert times(chunks) == [("a", 0, 0.05), ("b", 0.1, 0.15), ("c", 0.2, 0.24)]


def test_other_engines_words_share_out_their_segment():
    chunks, _ = run(speak("a abcdef. b.", timed=True, segment_pause=0.5))
    assert times(chunks) == [("a", 0, 0.05), ("abcdef", 0.05, 0.2), ("b", 0.7, 0.8)]
