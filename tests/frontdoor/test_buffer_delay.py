import math

from mynah_cluster.frontdoor.realtime.buffer_delay import BufferDelay


def of(seconds):
    delay = BufferDelay()
    delay.seconds = seconds
    return delay


def test_with_no_delay_nothing_is_ever_due():
    delay = BufferDelay()
    assert [delay.add("word ", now) for now in (0, 1e6)] == [None, None]
    assert delay.due == math.inf


def test_the_wait_counts_from_the_first_unspoken_word_and_not_from_the_last():
    delay = of(3)
    for now, text in enumerate(["The ", "ferry ", "has "]):
        assert (delay.add(text, now), delay.due) == (None, 3)
    delay.flushed()
    assert (delay.add("", 4), delay.due) == (None, math.inf)
    assert (delay.add("left ", 5), delay.due) == (None, 8)


def test_each_sentence_has_the_whole_delay_even_if_its_start_spans_two_pieces():
    delay = of(3)
    for now, text in [(0, "It has "), (1, 'left."'), (2, " We "), (4, "are ")]:
        assert delay.add(text, now) is None
    assert delay.due == 5


def test_a_word_that_is_being_written_is_not_cut():
    delay = of(1)
    assert (delay.add("The har", 0), delay.add("bo", 0.75), delay.due) == (None, None, 1.75)
    assert (delay.add("u", 1.25), delay.add("r is ", 1.5), delay.due) == (None, 2, 2.5)


def test_chinese_may_be_cut_after_any_character():
    delay = of(1)
    assert (delay.add("今天", 0), delay.add("早上", 0.5), delay.due) == (None, None, 1)
