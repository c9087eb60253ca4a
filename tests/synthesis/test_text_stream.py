"""A text_stream against a real replica."""

import random
from itertools import pairwise

import pytest

from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.request import parse
from mynah_cluster.synthesis.text_stream import TextStream
from mynah_cluster.text.reader import Reader
from mynah_cluster.wire.messages import End, Reason
from mynah_cluster.worker.offline import reports_offline
from tests.support.fake_engine import AllAtOnce, Distinct, Pausing, card
from tests.support.speech import speak

PARTS = [
    *("The ferry left at 6:05. ", "Dr. Oak paid $3.50! ", "No. ", "It was capped. ", "and then "),
    *("\n\n", "\n- one item\n", "[pause:250ms]", "[pause:1s] ", "👍", "See [it](http://a.b/c). "),
]


def run(order, engine=Distinct):
    reports = list(reports_offline(engine(), order))
    return b"".join(chunk.pcm for each in reports for chunk in each.chunks), reports[-1].ends[0]


def drain(text_stream, orders=None, engine=Distinct):
    audio = b""
    while order := text_stream.next_request():
        pcm, end = run(order, engine)
        text_stream.ended(end)
        audio += pcm
        if orders is not None:
            orders.append(order)
    return audio


def text_stream(**options):
    return TextStream(speak(""), Reader("en"), **options)


@pytest.mark.parametrize("engine", [Distinct, Pausing, AllAtOnce])
@pytest.mark.parametrize("seed", range(150))
def test_however_a_text_is_cut_and_whenever_it_is_spoken_it_sounds_like_the_whole(seed, engine):
    rng = random.Random(seed)
    text = "".join(rng.choices(PARTS, k=rng.choice([1, 3, 12, 120]))) + "."
    fields = {"segment_pause": rng.choice([0, 0.4]), "max_steps": rng.choice([None, None, 30])}
    wanted = parse({"input": text, "normalize": rng.random() < 0.8} | fields, stream=True)
    model = card(shortest_segment=7 * (seed % 2))
    whole, end = run(wanted.speak(model, 0), engine)

    cuts = sorted(rng.choices(range(len(text)), k=rng.choice([0, 5, len(text)])))
    spoken, audio = TextStream(wanted.template(model, 0), wanted.reader(model)), b""
    for start, stop in pairwise([0, *cuts, len(text)]):
        spoken.push(text[start:stop])
        if rng.random() < 0.5:
            audio += drain(spoken, engine=engine)
    spoken.close()
    assert (audio + drain(spoken, engine=engine), spoken.reason) == (whole, end.reason)


def test_it_holds_an_unfinished_sentence_until_a_flush():
    spoken = text_stream()
    spoken.push("The ferry has left. It costs 3.")
    first = spoken.next_request()
    assert (first.text, first.after, first.is_open) == ("The ferry has left.", None, True)
    spoken.flush()
    assert spoken.next_request() is None, "one order at a time"
    spoken.ended(run(first)[1])
    second = spoken.next_request(held=1.5)
    assert (second.text, second.after.segments) == ("It costs three.", 1)
    assert (second.requires, second.held) == (card().fingerprint, 1.5)


def test_a_mark_is_passed_when_what_came_before_it_has_been_spoken():
    spoken = text_stream()
    for text in ("The first part", "The second part"):
        spoken.push(text)
        spoken.flush()
        spoken.mark()
    order = spoken.next_request()
    assert (order.text, spoken.read_ahead(), spoken.marks_passed) == ("The first part", False, 0)
    spoken.ended(run(order)[1])
    assert (spoken.next_request().text, spoken.marks_passed) == ("The second part", 1)


def test_a_book_goes_out_in_small_orders_and_only_the_last_is_closed():
    spoken, orders = text_stream(), []
    spoken.push("The ferry has left the harbour. " * 300)
    spoken.close()
    drain(spoken, orders)
    assert max(len(order.text) for order in orders) < 1100
    assert [order.is_open for order in orders] == [True] * (len(orders) - 1) + [False]


def test_the_limit_is_on_what_is_unspoken_and_not_on_the_whole():
    spoken = text_stream(max_characters=100)
    for _ in range(50):
        spoken.push("The ferry has left the harbour. ")
        drain(spoken)
    with pytest.raises(RequestError, match="ahead of the speech, and the limit is 100"):
        spoken.push("a" * 101)
    with pytest.raises(RequestError, match="the limit is 100"):
        for _ in range(101):
            spoken.flush()


def test_text_with_nothing_to_say_never_adds_up_to_the_limit_across_flushes():
    spoken = text_stream(max_characters=100)
    for _ in range(5):
        spoken.push("👍" * 90)
        spoken.flush()
        assert drain(spoken) == b""
    spoken.close()
    assert (drain(spoken), spoken.reason) == (bytes(400), Reason.DONE)


@pytest.mark.parametrize("reason", [Reason.CANCELLED, Reason.FAILED])
def test_nothing_follows_a_cancel_or_a_failure(reason):
    spoken = text_stream()
    spoken.push("The ferry has left. " * 200)
    order = spoken.next_request()
    if reason is Reason.CANCELLED:
        spoken.cancel()
    spoken.ended(run(order)[1] if reason is Reason.CANCELLED else End("s", reason))
    spoken.push("More words. And more.")
    assert (spoken.next_request(), spoken.reason) == (None, reason)


def test_text_after_the_close_is_refused():
    spoken = text_stream()
    spoken.close()
    with pytest.raises(RequestError, match="closed"):
        spoken.push("More.")
