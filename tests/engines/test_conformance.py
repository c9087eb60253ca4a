"""What every engine must do: batch invariance, slots, cancel, caps, word times and resuming.

A new engine joins with one line of `CASES`.
"""

import gc
import math
import random
import weakref
from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle, islice
from unittest.mock import Mock

import numpy as np
import pytest
from msgspec.structs import replace

from mynah_cluster.audio.pcm import SAMPLE_BYTES, from_pcm
from mynah_cluster.catalog import FRAME_SECONDS
from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import ModelOptions, Segment, WordTimer
from mynah_cluster.wire.messages import Reason, Resume
from mynah_cluster.worker.replica import Replica
from tests.support import breeze_stand_in, magpie_stand_in, stand_in
from tests.support.speech import load, prefilled, run_segment, samples, say, snr, speak

SLOTS = 6
# In each, the second text has several segments, and the third is the longest segment.
TEXTS = 2 * (
    "No.",
    "Locker seven is open. Please take the parcel.\n\nThank you.",
    "The quiet ferry was late, so we waited by the old harbour wall until it was dark.",
    "Hello there!",
)
SHORT_TEXTS = ("No.", "Go on.\n\nTry it.", "Well, it is six.")
# A GPU decodes Piper in pieces of seconds, and the third text must take three.
LONG_TEXTS = (
    *SHORT_TEXTS[:2],
    "The quiet ferry was late, so we waited by the old harbour wall until it was dark, "
    "and then we walked slowly home along the beach, past the boats and the lighthouse.",
)


@dataclass(frozen=True)
class Case:
    """An engine in one precision, and the fixture that gives the path of its model."""

    engine: str
    precision: str
    fixture: str
    texts: tuple[str, ...] = TEXTS
    endless: str | None = None  # the fixture of a model that only the length cap stops
    least_db: float = math.inf  # of audio against the same request's alone; inf is bit for bit
    codes_may_flip: bool = False  # with a batch's rounding; tests/gpu forces the codes instead

    def __str__(self):
        return f"{self.engine}-{self.precision}"


CASES = [
    Case("pocket", "int8", "pocket_folder", endless="endless_pocket"),
    Case("pocket", "f32", "pocket_folder", endless="endless_pocket"),
    Case("pocket", "mixed", "slim_pocket", SHORT_TEXTS),
    # The GPU's step code, on the CPU provider. A GPU need not be batch-invariant.
    Case("pocket", "f16", "pocket_folder", endless="endless_pocket", least_db=50),
    Case("piper", "mixed", "piper_graph"),
    Case("piper", "f32", "piper_graph"),
    Case("kokoro", "mixed", "kokoro_folder", SHORT_TEXTS),
    Case("magpie", "int8", "magpie_folder", SHORT_TEXTS, endless="endless_magpie"),
    Case("breeze", "int8", "breeze_folder", SHORT_TEXTS, endless="endless_breeze"),
    Case("breeze", "f32", "breeze_folder", SHORT_TEXTS),
    Case("piper", "f16", "piper_graph", LONG_TEXTS, least_db=40),
    Case("magpie", "f16", "magpie_folder", SHORT_TEXTS, least_db=50, codes_may_flip=True),
    Case("breeze", "f16", "breeze_folder", SHORT_TEXTS, least_db=50, codes_may_flip=True),
]


@pytest.fixture(scope="module")
def endless_pocket(tmp_path_factory):
    folder = stand_in.write(tmp_path_factory.mktemp("endless"))
    return stand_in.configure(folder, default_eos_threshold=99)


@pytest.fixture(scope="module")
def endless_magpie(tmp_path_factory):
    folder = tmp_path_factory.mktemp("endless")
    return magpie_stand_in.write(folder, min_generated_frames=99, max_decoder_steps=6)


@pytest.fixture(scope="module")
def endless_breeze(tmp_path_factory):
    return breeze_stand_in.write(tmp_path_factory.mktemp("endless"), stops=False)


# `make test-fast` runs the first case alone.
_PARAMS = [CASES[0], *(pytest.param(case, marks=pytest.mark.slow) for case in CASES[1:])]


@pytest.fixture(scope="module", params=_PARAMS, ids=str)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def model(case, request):
    path = request.getfixturevalue(case.fixture)
    prepared = registry.prepare(str(path), ModelOptions(case.precision))
    assert (prepared.engine, prepared.card.precision) == (case.engine, case.precision)
    return prepared


@pytest.fixture(scope="module")
def engine(model):
    """With one slot, a row that is not freed fails the next one."""
    return registry.load(model, slots=1, threads=1)


@pytest.fixture(scope="module")
def threaded(model):
    """Another worker's engine, with several slots and two threads."""
    return registry.load(model, slots=SLOTS, threads=2)


@pytest.fixture(scope="module")
def requests(case, model):
    """One for each text, each with its own seed, and with the English voices in turn."""
    card = model.card
    voices = [n for n, voice in enumerate(card.voices) if (voice.language or "en")[:2] == "en"]
    return [
        speak(text, str(n), voice=voice, seed=n)
        for n, (text, voice) in enumerate(zip(case.texts, cycle(voices)))
    ]


@pytest.fixture(scope="module")
def alone(engine, requests):
    """Each request's PCM, with nothing beside it."""
    return {request: say(engine, request) for request in requests}


def is_same(case, actual, expected):
    """Compare PCM or floats. Pytest would take minutes to explain a failed `==` of these."""
    actual, expected = (from_pcm(x) if isinstance(x, bytes) else x for x in (actual, expected))
    return len(expected) > 0 and snr(actual, expected) >= case.least_db


def skip_if_codes_may_flip(case):
    if case.codes_may_flip:
        pytest.skip("in another batch it may sample another code")


def segment_of(request):
    return Segment(request.text, request.voice, request.seed)


def run(engine, request):
    """Run a request to its end. Returns its chunks, its one End, and its steps."""
    replica, reports = Replica(engine, 1), []
    replica.add(request)
    while not replica.is_empty:
        reports.append(replica.step())
    (end,) = [end for report in reports for end in report.ends]
    chunks = [chunk for report in reports for chunk in report.chunks]
    return chunks, end, [step for report in reports for step in report.steps]


def pcm_of(chunks):
    return b"".join(chunk.pcm for chunk in chunks)


def test_every_engine_of_the_registry_is_here():
    assert {case.engine for case in CASES} == set(registry.ENGINES)


def run_together(replica, requests, rng):
    """Return each request's PCM, from a run in which others join, lack credit and are cancelled."""
    waiting, heard, active = list(requests), defaultdict(bytes), set()
    waiting += [speak(requests[2].text, f"cancelled {n}") for n in range(len(requests) // 3 + 1)]
    rng.shuffle(waiting)
    while waiting or active:
        if waiting and len(active) < SLOTS and rng.random() < 0.5:
            request = waiting.pop()
            replica.add(replace(request, credit=0.01))
            active.add(request.stream)
        for stream in sorted(active):
            replica.credit(stream, rng.choice([0, 0, 0.3]))
            if stream.startswith("cancelled") and heard[stream] and rng.random() < 0.2:
                replica.cancel(stream)
        report = replica.step()
        for chunk in report.chunks:
            heard[chunk.stream] += chunk.pcm
        active -= {end.stream for end in report.ends}
    return heard


def test_the_same_bytes_among_requests_that_join_pause_and_leave(case, model, requests, alone):
    skip_if_codes_may_flip(case)
    # Short texts are for the engines that are slow to run, so those get one shape.
    shapes = [(5, 2)] if case.texts is SHORT_TEXTS else [(2, 1), (6, 1), (5, 2)]
    for width, threads in shapes:
        replica = Replica(registry.load(model, slots=SLOTS, threads=threads), width)
        heard = run_together(replica, requests, random.Random(width))
        wrong = [r.stream for r in requests if not is_same(case, heard[r.stream], alone[r])]
        assert wrong == [], f"{width} wide, on {threads} thread(s)"


def test_the_floats_do_not_depend_on_the_batch_or_the_threads(case, engine, threaded, requests):
    """Rounding to PCM hides most differences in the last bit, so compare before it."""
    skip_if_codes_may_flip(case)
    segments = [segment_of(request) for request in requests[:SLOTS]]
    rng, waiting, rows = random.Random(0), sorted(segments, key=lambda s: len(s.text)), {}
    heard, widths = defaultdict(list), []
    while waiting or rows:
        # Out of phase, so that the rows' windows slide at different steps.
        if waiting and (len(widths) % 3 == 0 or len(rows) < 2):
            segment = waiting.pop()
            rows[segment] = prefilled(threaded, segment)
        batch = rng.sample(list(rows), rng.randint(1, len(rows)))
        widths.append(len(batch))
        for each, output in zip(batch, threaded.step([rows[s] for s in batch]), strict=True):
            heard[each].append(samples(output))
            if output.finished:
                threaded.close(rows.pop(each))
    assert max(widths) > 1
    same = [is_same(case, np.concatenate(heard[s]), run_segment(engine, s)) for s in segments]
    assert same == [True] * len(segments)


def test_the_seed_matters_only_to_a_model_that_samples_above_temperature_zero(engine):
    def audio(seed, **more):
        return hash(say(engine, speak("Hello there.", seed=seed, **more)))

    if "temperature" in engine.card.parameters:
        assert audio(1) == audio(1) != audio(2)
        assert audio(1, temperature=0) == audio(2, temperature=0)
    else:
        assert audio(1) == audio(2)


def test_a_slot_carries_nothing_over_wherever_its_last_row_stopped(case, model, requests):
    engine = registry.load(model, slots=1, threads=1)
    segment, other = segment_of(requests[0]), segment_of(requests[2])
    expected = run_segment(engine, segment)  # the first row of a new engine
    for steps in (None, 0, 2):
        row = engine.open(other) if steps is None else prefilled(engine, other)
        for _ in range(steps or 0):
            assert not engine.step([row])[0].finished
        engine.close(row)
        assert is_same(case, run_segment(engine, segment), expected), f"after {steps} steps"


def test_closed_rows_give_back_every_slot_and_are_not_kept(threaded, requests):
    closed = []
    for _ in range(2):
        rows = [threaded.open(segment_of(requests[0])) for _ in range(SLOTS - 1)]
        rows.append(prefilled(threaded, segment_of(requests[2])))
        threaded.prefill(rows[0])
        threaded.step(rows[-1:])
        # A row that is only its slot's number holds no memory.
        closed += [weakref.ref(row) for row in rows if not isinstance(row, int)]
        while rows:
            threaded.close(rows.pop())
    gc.collect()
    assert [row() for row in closed if row()] == []


def test_a_cancel_ends_a_request_once_and_frees_its_row(case, engine, requests, alone, monkeypatch):
    for name in ("open", "close"):
        monkeypatch.setattr(engine, name, Mock(wraps=getattr(engine, name)))
    replica, request = Replica(engine, 1), requests[1]
    for moment, has_come in {
        "before its first step": None,
        "once it has a row": lambda report: engine.open.called,
        "after its first audio": lambda report: pcm_of(report.chunks),
    }.items():
        replica.add(request)
        while has_come and not has_come(report := replica.step()):
            assert report.ends == [], moment
        replica.cancel(request.stream)
        replica.cancel(request.stream)
        report = replica.step()
        assert ([end.reason for end in report.ends], report.chunks) == ([Reason.CANCELLED], [])
        assert replica.is_empty, moment
        assert engine.open.call_count == engine.close.call_count, moment
    assert is_same(case, say(engine, requests[0]), alone[requests[0]])


def test_max_steps_gives_the_start_of_the_audio_and_says_so(case, engine, requests, alone):
    chunks, end, _ = run(engine, replace(requests[1], max_steps=3))
    size = round(3 * FRAME_SECONDS * engine.card.sample_rate) * SAMPLE_BYTES
    assert is_same(case, pcm_of(chunks), alone[requests[1]][:size])
    assert end.reason is Reason.CAPPED


@pytest.mark.parametrize("capped", [case for case in CASES if case.endless], ids=str)
def test_the_length_cap_ends_a_segment_and_the_next_is_still_spoken(capped, request):
    """An engine that predicts its durations has no stop to miss, and so no such cap."""
    engine = load(request.getfixturevalue(capped.endless), capped.precision, slots=1)
    chunks, end, steps = run(engine, speak("No.\n\nGo on."))
    assert (end.reason, sum(step.cap_hits for step in steps)) == (Reason.CAPPED, 2)
    assert {(chunk.segment, chunk.capped) for chunk in chunks} == {(0, False), (1, True)}


def test_an_overlong_sentence_is_cut_into_segments_that_the_model_takes(engine):
    words = list(islice(cycle(["ferry", "late", "harbour", "wall", "dark"]), 300))
    segments = list(engine.split(" ".join(words)))
    assert len(segments) > 2
    assert " ".join(segments).split() == words
    engine.close(prefilled(engine, Segment(max(segments, key=len), 0, seed=0)))


def test_word_times_are_in_order_within_their_segment_and_change_no_audio(
    case, engine, requests, alone
):
    request = requests[1]
    chunks, end, steps = run(engine, replace(request, timed=True))
    # A stand-in's weights may miss their stop.
    assert end.reason is (Reason.CAPPED if any(step.cap_hits for step in steps) else Reason.DONE)
    assert is_same(case, pcm_of(chunks), alone[request])
    assert [word.text for chunk in chunks for word in chunk.words] == request.text.split()

    start = 0
    for number in range(chunks[-1].segment + 1):
        own = [chunk for chunk in chunks if chunk.segment == number]
        stop = start + len(pcm_of(own)) / SAMPLE_BYTES / engine.card.sample_rate
        (timed,) = [chunk for chunk in own if chunk.words]
        times = [start, *(t for word in timed.words for t in (word.start, word.end)), stop]
        assert min(np.diff(times)) > -1e-6, times
        assert all(word.end > word.start for word in timed.words)
        assert timed.words[-1].end - timed.words[0].start > (stop - start) / 4
        # An engine's own times come before its audio. An estimate needs the audio's length.
        assert (timed is own[0]) == isinstance(engine, WordTimer)
        assert (timed is own[0]) == (engine.card.timestamps == "exact")
        start = stop


def test_another_worker_resumes_from_any_segment(case, engine, threaded, requests):
    request = replace(requests[1], timed=True, segment_pause=0.1)
    chunks, whole_end, _ = run(engine, request)
    assert chunks[-1].segment > 0
    for number in range(1, chunks[-1].segment + 1):
        rest = [chunk for chunk in chunks if chunk.segment >= number]
        earlier_bytes, reference = len(pcm_of(chunks)) - len(pcm_of(rest)), rest[0].reference
        resume = Resume(number, earlier_bytes, capped=rest[0].capped, reference=reference)
        resumed, end, _ = run(threaded, replace(request, resume=resume))
        assert is_same(case, pcm_of(resumed), pcm_of(rest))
        assert [c.words for c in resumed if c.words] == [c.words for c in rest if c.words]
        assert (resumed[0].fingerprint, end) == (chunks[0].fingerprint, whole_end)
