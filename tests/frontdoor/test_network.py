"""The rate limit, the table of connections and the limits on whole replies, with no socket."""

import asyncio

import pytest

from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.http.spool import Spool, SpoolSpace
from mynah_cluster.frontdoor.network.table import ConnectionTable, Peer
from mynah_cluster.frontdoor.network.token_bucket import TokenBucket
from mynah_cluster.synthesis.reply_limit import check_estimate
from mynah_cluster.synthesis.request import parse
from tests.support.fake_engine import card


def test_a_bucket_allows_its_burst_and_then_its_rate():
    bucket = TokenBucket(rate=2, burst=4)
    assert [bucket.take(1, now=100) for _ in range(6)] == [0, 0, 0, 0, 0.5, 1]
    assert bucket.take(0, now=101) == 0
    assert [bucket.take(4, now=1000), bucket.take(1, now=1000)] == [0, 0.5]


def test_a_full_table_drops_the_longest_idle_and_then_the_largest_addresss_newest():
    table, dropped = ConnectionTable(4), []

    def admit(name):
        peer = Peer(name[0], lambda: dropped.append(name))
        return table.admit(peer) and peer

    peers = [admit(f"a{n}") for n in range(4)]
    assert not admit("a4")
    for peer in (peers[2], peers[0], peers[1]):
        table.set_idle(peer, True)
    table.set_idle(peers[1], False)
    assert [bool(admit(name)) for name in ("a5", "a6", "a7")] == [True, True, False]
    assert [bool(admit(name)) for name in ("b0", "b1", "b2")] == [True, True, False]
    assert dropped == ["a2", "a0", "a6", "a5"]

    table.remove(peers[0])  # as it does once its socket has closed
    table.set_idle(peers[0], True)
    assert not admit("b3")
    table.remove(peers[1])
    assert admit("b4") and len(dropped) == 4


def test_an_address_with_many_connections_cannot_displace_anothers_new_one():
    table, dropped = ConnectionTable(3), []
    peers = [Peer(address, lambda: dropped.append(1)) for address in "aaba"]
    assert all(map(table.admit, peers[:3]))
    table.set_idle(peers[2], True)
    assert (table.admit(peers[3]), dropped) == (False, [])


def estimate(text, **fields):
    request = parse({"input": text, "normalize": len(text) < 10_000} | fields, stream=False)
    check_estimate(request.speak(card(), 0), request.speed, max_seconds=10_800)


@pytest.mark.parametrize(
    ("text", "fields", "why"),
    [
        ("a[pause:10]" * 60, {"speed": 0.25}, "the pauses come to 2,400 s"),
        ("Go there.\n\n" * 900, {"segment_pause": 2}, "the pauses come to 1,798 s"),
        ("The ferry has left the harbour. " * 2000, {"speed": 0.25}, "limit of 10,800 s"),
    ],
    ids=["pause marks", "segment_pause", "slow speech"],
)
def test_a_whole_reply_that_would_be_too_long_is_refused_from_its_text(text, fields, why):
    with pytest.raises(RequestError, match=why) as caught:
        estimate(text, **fields)
    assert caught.value.code == "reply_too_long"
    estimate(text)
    estimate(text, max_steps=1000, **fields)


def test_spools_share_their_space_and_give_back_what_was_written():
    pieces = [bytes([n]) * 400_000 for n in range(7)]

    async def run():
        space = SpoolSpace(3_000_000)
        first, second = Spool(space), Spool(space)
        for piece in pieces:
            await first.write(piece)
        await second.write(pieces[0])
        with pytest.raises(RequestError, match="too many whole replies"):
            await second.write(bytes(1 << 20))
        assert b"".join([block async for block in first.blocks()]) == b"".join(pieces)
        first.close()
        await second.write(bytes(1_000_000))
        assert space.free == 1_600_000

    asyncio.run(run())
