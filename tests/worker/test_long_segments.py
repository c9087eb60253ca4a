"""Scheduling an engine whose segments are many steps of work, and then all their audio at once."""

from itertools import groupby

import pytest

from mynah_cluster.wire.messages import Progress
from mynah_cluster.worker.replica import Replica
from mynah_cluster.worker.scheduler import Listener
from tests.support.fake_engine import AllAtOnce
from tests.support.speech import speak

LONG = "word " * 30  # 3 s of work, for 15 s of audio


class Worker:
    """On the engine's clock. Streams are known by their seeds."""

    def __init__(self):
        self.engine = AllAtOnce()
        self._replica = Replica(self.engine, 4, clock=lambda: self.engine.now)
        self.first_audio, self.last_audio = {}, {}

    def add(self, seed, text, held=None, **fields):
        """Only a newcomer has short first segments, so a long one needs a `held`."""
        if held is not None:
            fields |= {"held": held, "after": Progress(segments=9)}
        self._replica.add(speak(text, str(seed), seed=seed, **fields))

    def run(self, until):
        while self._replica.has_work and self.engine.now < until:
            for chunk in self._replica.step().chunks:
                self.first_audio.setdefault(int(chunk.stream), self.engine.now)
                self.last_audio[int(chunk.stream)] = self.engine.now

    def turns(self):
        return [seed for (seed,), _ in groupby(self.engine.batches)]


@pytest.mark.parametrize("ahead", [{"held": 0, "live": False}, {"held": 9}])
@pytest.mark.parametrize("urgent", [{}, {"held": 0.3}])
def test_a_segment_that_can_wait_holds_up_nobody_near_silence(ahead, urgent):
    worker = Worker()
    worker.add(1, LONG, **ahead)
    worker.run(until=2.5)
    worker.add(2, "Hello.", **urgent)
    worker.run(until=9)
    assert worker.first_audio[2] == pytest.approx(2.6, abs=0.03)
    assert worker.turns() == [1, 2, 1]


def test_newcomers_are_served_one_after_the_other():
    worker = Worker()
    worker.engine.split_ramped = lambda text, language, earlier: [text]
    for seed in (1, 2, 3):
        worker.add(seed, "word " * 5)
        worker.run(until=worker.engine.now + 0.01)
    worker.run(until=9)
    assert worker.turns() == [1, 2, 3]
    assert worker.last_audio == worker.first_audio, "audio that is made waits for nobody"


def test_whole_file_jobs_take_turns_by_the_segment():
    worker = Worker()
    for seed in (1, 2, 3):
        worker.add(seed, f"{LONG}. {LONG}", held=0, live=False)
    worker.run(until=99)
    assert worker.turns() == [1, 2, 3, 1, 2, 3]


def test_a_listener_gets_a_long_segment_in_time_beside_whole_file_jobs():
    worker = Worker()
    for seed in (1, 2, 3):
        worker.add(seed, LONG, held=0, live=False)
    worker.add(4, LONG, held=3.8)
    worker.run(until=99)
    assert worker.first_audio[4] < 3.8


def test_a_whole_file_job_advances_among_endless_newcomers_and_delays_each_by_a_turn_at_most():
    worker, waits = Worker(), []
    worker.add(0, "word " * 5, held=0, live=False)
    for seed in range(1, 150):
        worker.add(seed, "Hello.")
        asked = worker.engine.now
        while seed not in worker.first_audio:
            worker.run(until=worker.engine.now + 0.01)
        waits.append(worker.first_audio[seed] - asked)
    assert 0 in worker.first_audio
    assert max(waits) < 0.1 + 0.15


def test_a_few_empty_steps_cost_a_job_no_rank():
    """Piper's and Magpie's, so that such a job still gets audio each time that it is due."""
    job = Listener.arriving(live=False, credit=5, now=0)
    for now in (2.0, 2.02, 2.04, 2.06):
        job.served(0, now)
    assert job.due == 2
