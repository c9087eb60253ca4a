"""Audio is a pure function of the request, on every engine and precision."""

import random
from collections import defaultdict

import pytest
from msgspec.structs import replace

from mynah_cluster.engines.seam import Segment
from mynah_cluster.worker.replica import Replica
from tests.support.speech import load, say, speak

TEXTS = [
    "No.",
    "Locker seven is open. Please take the parcel. Thank you.",
    "The quiet ferry was late, so we waited by the old harbour wall until it was dark.",
    "Hello there!",
]
SLOTS = 6


@pytest.fixture(scope="module", params=["pocket int8", "pocket f32", "piper f32", "piper mixed"])
def model(request):
    engine, precision = request.param.split()
    path = request.getfixturevalue("pocket_folder" if engine == "pocket" else "piper_graph")
    return path, precision


@pytest.fixture(scope="module")
def alone(model):
    engine = load(*model, slots=1)
    voices = len(engine.card.voices)
    requests = [speak(TEXTS[n % 4], str(n), voice=n % voices, seed=n) for n in range(8)]
    return {request: say(engine, request) for request in requests}


@pytest.mark.parametrize(("width", "threads"), [(2, 1), (6, 1), (5, 2)])
def test_the_same_bytes_among_rows_that_join_pause_and_leave(model, alone, width, threads):
    rng = random.Random(width)
    replica = Replica(load(*model, slots=SLOTS, threads=threads), width)
    waiting, heard, active = list(alone), defaultdict(bytes), set()
    waiting += [speak(TEXTS[2], f"quitter {n}") for n in range(3)]
    rng.shuffle(waiting)
    while waiting or active:
        if waiting and len(active) < SLOTS and rng.random() < 0.5:
            request = waiting.pop()
            replica.add(replace(request, credit=0.01))
            active.add(request.stream)
        for stream in sorted(active):
            replica.credit(stream, rng.choice([0, 0, 0.3]))
            if stream.startswith("quitter") and heard[stream] and rng.random() < 0.2:
                replica.cancel(stream)
        report = replica.step()
        for chunk in report.chunks:
            heard[chunk.stream] += chunk.pcm
        active -= {end.stream for end in report.ends}
    assert [each.stream for each, pcm in alone.items() if heard[each.stream] != pcm] == []


def test_pockets_floats_do_not_depend_on_the_batch_or_the_threads(pocket_folder):
    """Rounding to PCM hides most differences in the last bit, so compare before it."""
    alone, batched = (load(pocket_folder, "f32", slots=SLOTS, threads=n) for n in (1, 2))
    rng, pairs = random.Random(0), []
    for step in range(70):
        if step % 3 == 0 and len(pairs) < SLOTS:  # out of phase, so they evict at different steps
            segment = Segment(TEXTS[2], step % 2, step, temperature=0)
            pairs.append((alone.open(segment), batched.open(segment)))
        chosen = rng.sample(pairs, rng.randint(1, len(pairs)))
        outputs = batched.step([row for _, row in chosen])
        for (row, _), output in zip(chosen, outputs, strict=True):
            assert output.audio.tobytes() == alone.step([row])[0].audio.tobytes() != b""


def test_the_seed_matters_unless_the_temperature_is_zero(model):
    engine = load(*model)

    def heard(seed, **more):
        return say(engine, speak("Hello there.", seed=seed, **more))

    assert heard(1) == heard(1) != heard(2)
    assert heard(1, temperature=0) == heard(2, temperature=0)
