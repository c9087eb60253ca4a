import random
import re
import textwrap
import unicodedata

import pytest

from mynah_cluster.text.spoken import Passage, normalize
from tests.support.spoken_cases import CASES

WORDS = [
    "apple",
    "ferry",
    "harbour",
    "quiet",
    "walked",
    "green",
    "river",
    "window",
    "café",
    "naïve",
    "under",
    "small",
]
MARKUP = [
    *[
        "**{}**",
        "*{}*",
        "_{}_",
        "`{}`",
        "~~{}~~",
        "[{}](https://example.org/a_(b))",
        "<b>{}</b>",
        "<{}>",
        "({})",
        "[{}]",
    ],
    *[
        "{},",
        "{}.",
        "{}!",
        "{}🔥",
        "👨\u200d👩\u200d👧{}",
        "“{}”",
        "{}&nbsp;",
        "{}\\*",
        "**{}",
        "{}_",
    ],
    *["\n- {}", "\n1. {}", "\n## {}\n", "\n> {}", "\n| {} | 2 |\n", "\n\n{}", "{} [pause:1s]"],
    *["$5 {}", "3/4 {}", "{} 12 km", "{} <", "{} >", "{} 5 p.m.", "\n```\n{}\n```\n"],
]
FRAGMENTS = [
    *[
        "0",
        "1",
        "7",
        "12",
        "00",
        "000",
        "1984",
        "2031",
        "99999999999999999999",
        ".",
        ",",
        ":",
        "/",
        "-",
        "–",
        "+",
        "$",
        "€",
        "£",
        "%",
        "°",
        "'",
        '"',
        "#",
        "@",
        "&",
        "*",
        "_",
        "`",
    ],
    *[
        "[",
        "]",
        "(",
        ")",
        "<",
        ">",
        "|",
        "\\",
        "^",
        "=",
        "~",
        "a",
        "e",
        "x",
        "v",
        "T",
        "k",
        "m",
        "s",
        "in",
        "st",
        "th",
        "km",
        "am",
        "p.m.",
        "St.",
        "No.",
        "no.",
        "Jan",
        "May",
        "I",
        "IV",
        "Henry",
    ],
    *[
        "½",
        "²",
        "₂",
        "①",
        "٣",
        "３",
        "፩",
        "İ",
        "ſ",
        "K",
        "🔥",
        "1️⃣",
        "&#1;",
        "&#x32;",
        "&amp;",
        "[pause:",
        "<break",
        "<p>",
        "</p>",
        "http://",
        "www.",
        "年",
    ],
    *[" "] * 16,
    *["\n", "\r\n", "\0", "\ud800", "\u0301", "\ufe0f", "Chapter ", " Uhr", "der "],
]


def texts(text, language="en"):
    return [passage.text for passage in normalize(text, language) if passage.text]


def with_pauses(text):
    """Each passage that has words, with the pause that follows it."""
    passages = []
    for passage in normalize(text, "en"):
        if passages and not passage.text:
            passages[-1] = Passage(passages[-1].text, passages[-1].pause + passage.pause)
        else:
            passages.append(passage)
    return passages


@pytest.mark.parametrize(
    "text", ["", " \n", ".", "👍", "🇫🇷 👨‍👩‍👧 ❤️", "---", "<p></p>", "* * *", ":)"]
)
def test_text_with_nothing_to_say_has_no_passages(text):
    assert normalize(text, "en") == []


def test_structure_becomes_pauses_but_not_at_the_end():
    text = "# Plan\nFirst this.\n\n- one\n  - [x] two\n    goes on\n\n> A quote.\n\n---\n"
    assert with_pauses(text) == [
        Passage("Plan", 0.5),
        Passage("First this.", 0.5),
        Passage("one", 0.3),
        Passage("two goes on", 0.5),
        Passage("A quote."),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Oven is hot 🔥\nTray goes in.\nTimer set.",
            ["Oven is hot", "Tray goes in.", "Timer set."],
        ),
        ("Name: Bob\nCity: Paris", ["Name: Bob", "City: Paris"]),
        ("Pick one:\na) tea 🍵!\nb) milk", ["Pick one:", "a) tea!", "b) milk"]),
        (
            "This text is wrapped at narrow\nwidths and does not limit any rights\nYou have.",
            ["This text is wrapped at narrow widths and does not limit any rights You have."],
        ),
        ("milk\neggs", ["milk", "eggs"]),
        ("a well-\nknown ferry", ["a well-known ferry"]),
        ("```python\nload()\nsave()\n```", ["load", "save"]),
        ("Hi<br>there<ul><li>A</li><li>B</li></ul>", ["Hi", "there", "A", "B"]),
        ("<table><tr><td>A</td><td>B</td></tr><tr><td>C</td></tr></table>", ["A, B", "C"]),
        ("<style>p {}</style>Hi<script>\nx < 1\n</script><!-- no -->", ["Hi"]),
        ("Add a <script> or `<div>` to <title>", ["Add a script or div to title"]),
        ('<speak><sub alias="the web">WWW</sub> <x-y z="1">wins</x-y></speak>', ["the web wins"]),
        (
            "![A cat](c.png) sat.[1] See [this][a].\n\n[a]: https://a.io",
            ["A cat sat.", "See this."],
        ),
        ("caf&eacute; &lt;b&gt; cut&copy", ["café b cut and copy"]),
        (r"So \(\frac{1}{2} \times y\)", ["So (one half times y)"]),
        ("Pick 2️⃣ now", ["Pick two now"]),
    ],
)
def test_lines_and_markup(text, expected):
    assert texts(text) == expected


@pytest.mark.parametrize("width", range(36, 100, 3))
def test_wrapped_prose_is_the_same_as_unwrapped(width):
    prose = (
        "The old ferry that Captain Mary Oak sailed across Puget Sound was built in 1984. Nobody "
        "ever asked Dr. Lee why it cost $2.4 million, or why I counted only 12. It left Seattle "
        "every Monday at 6:00 with 250 people aboard, and reached Bainbridge Island by noon."
    )
    assert normalize(textwrap.fill(prose, width), "en") == normalize(prose, "en")


@pytest.mark.parametrize(
    "disguise",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace(" ", " \u200b\t"),
        lambda text: text.replace("'", "’"),
        lambda text: textwrap.indent(text, "    "),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: text.translate(str.maketrans("0123456789", "０１２３４５６７８９")),
    ],
)
def test_how_text_was_typed_or_saved_makes_no_difference(disguise):
    for text in ["Zoë's café\nis open.", *(written for written, _ in CASES)]:
        assert normalize(disguise(text), "en") == normalize(text, "en")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('A [pause:1.5s] B <break time="500ms"/> C', [("A", 1.5), ("B", 0.5), ("C", 0)]),
        ("[Pause: 2 seconds] A [pause]", [("", 2), ("A", 0.5)]),
        ("<break strength='weak'></break>", [("", 0.25)]),
        ("A [pause:1s] 👍 [pause:2s] B", [("A", 3), ("B", 0)]),
        ("A [pause:8s][pause:8s] B [pause:" + "9" * 400 + "]", [("A", 10), ("B", 10)]),
        ("A\n\n[pause:0s]\n\nB [pause:-1s]", [("A", 0), ("B", 0)]),
        ("Wait [pause:1s], then go.", [("Wait", 1), ("then go.", 0)]),
    ],
)
def test_explicit_pauses(text, expected):
    assert with_pauses(text) == [Passage(*each) for each in expected]


def test_explicit_pauses_have_a_total_cap():
    passages = with_pauses("Go [pause:9s] " * 100)
    assert len(passages) == 100
    assert sum(passage.pause for passage in passages) == 600


@pytest.mark.parametrize("language", ["en", "en-GB", "de", "fr", "zh-CN", "ru", "xx"])
def test_no_input_raises_or_leaves_what_a_model_cannot_read(language):
    rng = random.Random(language)
    for _ in range(1500):
        text = "".join(rng.choices(FRAGMENTS, k=rng.randint(1, 12)))
        for passage in normalize(text, language):
            assert passage.text == " ".join(passage.text.split()), text
            assert not re.search(r"[*_`<>\[\]|#\\\0\ud800🔥]", passage.text), text
            assert 0 <= passage.pause <= 10
            if language[:2] in ("en", "de", "fr"):
                assert not re.search(r"\d", passage.text), text


def test_no_character_raises_or_reaches_an_english_model_as_a_digit():
    rng = random.Random(0)
    numerals = [each for each in map(chr, range(0x20000)) if each.isnumeric()]
    for character in numerals + [chr(rng.randrange(0x20000)) for _ in range(1000)]:
        assert not any(map(str.isdigit, "".join(texts(f"a {character} 1{character}"))))


@pytest.mark.parametrize("language", ["en", "de", "ru", "xx"])
def test_no_plain_word_is_lost_or_moved(language):
    rng = random.Random(language)
    for _ in range(400):
        words = rng.choices(WORDS, k=rng.randint(1, 12))
        text = " ".join(rng.choice(MARKUP).format(word) for word in words)
        heard = re.findall(r"\w+", " ".join(texts(text, language)))
        assert [word for word in heard if word in WORDS] == words, text


@pytest.mark.parametrize("language", ["en", "de", "ru"])
@pytest.mark.parametrize(
    "unit", ["9", "x-", "(1 ", "000 ", r"\frac{", "1,", "1.", "1/", "*", "[", "<", "\u0301\u0316"]
)
def test_words_survive_on_both_sides_of_a_long_run(language, unit):
    words = " ".join(texts(f"apple {unit * 5000} river", language)).split()
    assert (words[0], words[-1]) == ("apple", "river")
