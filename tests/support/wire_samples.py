"""Wire messages of every kind, and damaged copies of them."""

import math

import msgpack

from mynah_cluster.wire import codec
from mynah_cluster.wire import messages as m
from tests.support.fake_engine import card

_MODEL = "pocket/stand-in"
# All but Refused, which a worker obeys by exiting.
SAMPLES = [
    m.Hello(card("impostor"), 4, 1, "host", (0,), ("impostor",), 2.0),
    *(m.Join("host"), m.Ping(), m.Retire(), m.Stranger(), m.Catalog((card(),), ("late",))),
    m.Speak("s", _MODEL, "Hi. Go on now.", 0, 1, 1.0, pauses=((2, 0.5),), max_steps=3),
    m.Speak("t", _MODEL, "Hi.", 0, 1, 1.0, clone="key", resume=m.Resume(1, 2, 2, alone=True)),
    m.Speak("u", _MODEL, "Hi.", 0, 1, 1.0, is_open=True, after=m.Progress(1, 2), timed=True),
    *(m.Learn("l", _MODEL, "clip", bytes(8)), m.StatePart("t", 0, 4, bytes(4))),
    *(m.Credit("s", 1.0), m.Cancel("s"), m.Cancel("t"), m.Retain(frozenset({"key"}))),
    m.Report(
        [m.Chunk("s", 0, b"..")], [m.End("s", m.Reason.DONE)], [], ["s"], [m.Step(1, 0.1)], ["s"]
    ),
    *(m.Offers((m.Offer(card("impostor"), 1),), ("impostor",), 2.0, 1), m.Load("impostor 0")),
    *(m.Charge(1, "l", "ann", 1, 10, 5), m.Charge(2, "l", "ann", 1, 10, 6, has_begun=True)),
    *(m.Verdict(1, "streams", 1.0), m.Release("l", "ann", 5, 1.0, "streams")),
    m.Outcome("impostor", 1.0, 0.1, 0.5, False, False),
    *(m.AskStatus(0), m.Status(0, [], 0, {}), m.AskMetrics(0), m.Exposition(0, b"")),
]
_ODD_VALUES = [None, True, -1, 0, 3, 2**63, math.nan, math.inf, "", "s", '\n"', b"", b"x", [], {}]


def damaged_frames(rng, count):
    """Return frames of which some have broken bytes, and most have one odd value inside."""
    frames = []
    for _ in range(count):
        frame = codec.encode(rng.choice(SAMPLES))
        if rng.random() < 0.2:
            frame = rng.choice([frame[: rng.randrange(len(frame))], rng.randbytes(20)])
        elif rng.random() < 0.8:
            document = msgpack.unpackb(frame)
            _spoil(rng, document)
            frame = msgpack.packb(document | {"protocol": m.PROTOCOL})
        frames.append(frame)
    return frames


def _spoil(rng, value):
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and rng.random() < 0.8:
        _spoil(rng, value[key])
    else:
        value[key] = rng.choice(_ODD_VALUES)
