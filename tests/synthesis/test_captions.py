from mynah_cluster.synthesis.captions import Captions
from mynah_cluster.text.reader import Passage
from mynah_cluster.wire.messages import Word


def said(text, start=0):
    """A second for each word."""
    return [Word(word, at, at + 1) for at, word in enumerate(text.split(), start)]


def expecting(*pairs):
    captions = Captions()
    captions.expect([Passage(text, written=written) for text, written in pairs])
    return captions


def test_a_written_word_lasts_as_long_as_all_that_is_said_for_it():
    captions = expecting(("Pay two dollars now.", "Pay $2 now."), ("", ""), ("Go on.", "Go on."))
    assert captions.timed(said("Pay two dollars now. Go on.")) == [
        *(Word("Pay", 0, 1), Word("$2", 1, 3), Word("now.", 3, 4)),
        *(Word("Go", 4, 5), Word("on.", 5, 6)),
    ]


def test_a_word_that_spans_two_segments_comes_once_with_the_second():
    captions = expecting(("Pay two dollars now.", "Pay $2 now."))
    assert captions.timed(said("Pay two")) == [Word("Pay", 0, 1)]
    assert captions.timed(said("dol lars now.", 5)) == [Word("$2", 1, 7), Word("now.", 7, 8)]


def test_words_with_no_sound_keep_their_place_and_take_no_time():
    captions = expecting(("Hot oven", "Hot 🔥 oven 👍"))
    assert captions.timed(said("Hot oven")) + captions.rest() == [
        *(Word("Hot", 0, 1), Word("🔥", 1, 1), Word("oven", 1, 2), Word("👍", 2, 2))
    ]


def test_a_lone_mark_takes_none_of_the_time_of_a_rewritten_word():
    captions = expecting(("vingt deux ?", "22 ?"))
    assert captions.timed(said("vingt deux ?")) + captions.rest() == [
        Word("22", 0, 2),
        Word("?", 2, 2),
    ]
