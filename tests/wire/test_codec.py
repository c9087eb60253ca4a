import random
from contextlib import suppress

import msgpack
import pytest

from mynah_cluster.wire import codec
from mynah_cluster.wire.messages import Cancel, Catalog, Chunk, End, Hello, Reason, Report, Status
from tests.support.fake_engine import card
from tests.support.speech import speak

MESSAGES = [
    Hello(card(), 4, 1, "host", (0, 1), ("fake/model",)),
    Catalog((card(),), ("late",)),
    speak("Héllo", seed=2**63 - 1, temperature=0.5),
    Report([Chunk("s", 0, b"\0\1")], [End("s", Reason.DONE)]),
    Status(1, [], 0, {Reason.BUSY: 2}),
]


@pytest.mark.parametrize("message", MESSAGES)
def test_round_trip(message):
    assert codec.decode(codec.encode(message)) == message


def test_a_message_is_a_plain_map_with_named_keys():
    expected = {"type": "cancel", "protocol": 1, "stream": "s"}
    assert msgpack.unpackb(codec.encode(Cancel("s"))) == expected
    assert codec.decode(msgpack.packb(expected | {"added later": 1})) == Cancel("s")


@pytest.mark.parametrize(
    ("document", "why"),
    [
        ({"type": "novel", "protocol": 2}, "speaks protocol 2"),
        ({"type": "cancel", "protocol": 1, "stream": 5}, "stream"),
        ([1, 2], "object"),
    ],
)
def test_a_bad_message_is_named(document, why):
    with pytest.raises(codec.WireError, match=why):
        codec.decode(msgpack.packb(document))


def test_damaged_bytes_give_a_message_or_our_error():
    rng = random.Random(0)
    for _ in range(5000):
        frame = bytearray(codec.encode(rng.choice(MESSAGES)))
        frame[rng.randrange(len(frame))] = rng.randrange(256)
        with suppress(codec.WireError):
            assert codec.decode(bytes(frame[: rng.choice([None, 20])])).protocol == 1
