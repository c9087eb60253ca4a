"""Kokoro's segments, measured in characters, which are about as many as its ids."""

import random

import pytest

from mynah_cluster.engines.kokoro.segments import LIMIT, PREFERRED, split
from mynah_cluster.text.clean import paragraphs

LATE = len(PREFERRED)


def pieces(text, language="en", earlier=0, measure=len):
    return list(split(text, measure, language, earlier))


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "Yes, your order is on its way."),
        ("en", "Your table is ready,|and the kitchen closes at ten this evening."),
        ("en", "Please hold the line|while I look up the details of your order."),
        ("en", "The parcel was left behind|across the very busy harbour road."),
        ("en", "We looked for it everywhere—|nobody had seen the little dog."),
        ("en", "We shipped the order today|(the second box follows next week)."),
        ("en", "Good morning,|everybody aboard this rather slow coastal service."),
        ("en", "Several rather large grey elephants crossed the muddy river."),
        ("en", "Extraordinarily uncharacteristic and unrepresentative behaviour."),
        ("en", "Yesterday Dr. Smith counted one hundred and twenty grey geese."),
        ("en", "Several rather large grey elephants crossed the river, sadly."),
        ("es-MX", "El paquete llegará el jueves|porque el camión salió muy tarde."),
        ("fr", "Votre table est déjà prête|mais la cuisine ferme très bientôt."),
    ],
)
def test_the_first_segment_ends_at_a_good_place_or_not_at_all(language, marked):
    text = marked.replace("—|", "—").replace("|", " ")
    assert pieces(text, language) == marked.split("|")


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("zh", "我们已经收到您的请求，|会在两个工作日内回复。"),
        ("ja", "空港行きの次の電車は|二番ホームから出発します。"),
    ],
)
def test_text_with_no_spaces_is_cut(language, marked):
    found = pieces(marked.replace("|", ""), language, measure=lambda text: 4 * len(text))
    assert found == marked.split("|")


def test_sizes_ramp_up_over_a_request():
    text = "one two three, " * 60 + "the end."
    sizes = list(map(len, pieces(text)))
    for size, preferred in zip(sizes, PREFERRED, strict=False):
        assert abs(size - preferred) < 15
    assert min(sizes[LATE:]) > PREFERRED[-1]


def test_a_text_in_parts_is_cut_as_it_is_whole():
    sentences = ["We looked for it, and we asked the neighbours, but nobody had seen it, or knew."]
    sentences *= 5
    apart = []
    for sentence in sentences:
        apart += pieces(sentence, earlier=len(apart))
    assert pieces("\n\n".join(sentences)) == apart
    assert apart[0] != apart[-1] == sentences[-1]


def test_an_overlong_sentence_is_cut_into_even_parts():
    first, second = pieces("word " * 43 + "end.", earlier=LATE)
    assert abs(len(first) - len(second)) < 10


@pytest.mark.parametrize("seed", range(6))
def test_nothing_is_lost_and_the_limit_holds(seed):
    generator = random.Random(seed)
    bits = ["cat ", "and ", "with ", "the ", "so, ", "it; ", "(a) ", '"no." ', "a—b ", "1,5 "]
    bits += ["x" * 90, "漢字", "の", "、", "。", "- ", "\n\n", "... ", "é"]

    def measure(text):  # uneven, so that estimates from the length go wrong
        return len(text) + 3 * sum(map(text.count, "漢字1"))

    for _ in range(60):
        weights = [generator.random() ** 4 for _ in bits]
        text = "".join(generator.choices(bits, weights, k=generator.choice([5, 40, 500])))
        found = pieces(text, generator.choice(["en", "ja"]), generator.randrange(5), measure)
        assert all(0 < measure(piece) <= LIMIT and piece == piece.strip() for piece in found)
        assert all(any(piece in each for each in paragraphs(text)) for piece in found)
        assert [*filter(str.isalnum, "".join(found))] == [*filter(str.isalnum, text)]


@pytest.mark.parametrize("unit", ["word ", "one two, ", "x", "漢"])
def test_work_is_lazy_and_linear(unit):
    measured = []

    def measure(text):
        measured.append(len(text))
        return len(text)

    def work(characters, take):
        measured.clear()
        take(split(unit * (characters // len(unit)), measure, "en", 0))
        return sum(measured)

    assert work(40_000, next) == work(10_000, next)
    assert work(40_000, list) < 4.4 * work(10_000, list)
