import gc
import random
import sys
import types
from itertools import pairwise

import pytest

from mynah_cluster.text.languages import english
from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.text.reader import Passage, Reader
from mynah_cluster.text.sentences import LONGEST_SENTENCE
from mynah_cluster.text.tags import LONGEST_WAIT
from tests.support.spoken_cases import CASES

ENTRIES = Pronunciations(
    {"St. John": "sinjun", "Yahoo! Mail Plus": "yahoo mail", "new york": "noo yawk"}
)
FALSE_END = "Prof. Oak put v3.2 on docs.example.org, e.g. for help@example.org."
HARD = [
    FALSE_END,
    'See [the U.S. office. It is new](https://example.org/a.b_(c) "A. B"). Then leave.',
    "One line.\r\nThe next.\r\n\r\nA paragraph.\r\r- item\r\n- [x] done\r\n",
    "Cafe\u0301 is open 👨\u200d👩\u200d👧! Pick 2\ufe0f\u20e3 now 🇫🇷. Zoe\u0308 left.",
    'Ready [pause: 1.5 s] set. <break time="500ms"/> [pause] Go![pause:2s]',
    "<p>Hi <b>there</b>.</p><script>a. b</script><!-- c. d --><title>Tea. Milk</title> <name>.",
    '**It is big. It is red.** Yes. No. Well... maybe. "Why?" she said. [1] It sank.[2] So.',
    "| A | B |\n|---|---|\n| ✅ | 2. x |\n\n## Why? Because ##\n**Title**\na well-\nknown fact",
    "Ask St. John for Yahoo! Mail Plus in New York. It is 1,000.50 at 5 p.m. Mon. Jan. 5. Go.",
    "你好。今天天气很好！“真的吗？”他说。Am 3. Mai war es 20. Dann kam z.B. Dr. Ott.",
]
POCKET = {"shortest_segment": 7}
LONG = "we packed the red box and " * 40 + "https://example.org/" + "a.b/" * 60 + " at last"


def read(*pushes, language="en", **options):
    reader = Reader(language, ENTRIES, **options)
    passages = [passage for text in pushes for passage in reader.push(text)] + reader.close()
    return [(passage.text, passage.pause, passage.written) for passage in passages]


def sentences(text, **options):
    return [said for said, _, _ in read(text, **options) if said]


def released(text, language="en", **options):
    return [each.text for each in Reader(language, ENTRIES, **options).push(text) if each.text]


@pytest.mark.parametrize("text", HARD, ids=range(len(HARD)))
def test_every_single_cut_gives_the_same_passages(text):
    whole = read(text)
    assert whole
    for cut in range(len(text)):
        assert read(text[:cut], text[cut:]) == whole, cut


@pytest.mark.parametrize(
    "options", [{}, {"normalize": False}, {"language": "de"}, {"language": "zh"}, POCKET], ids=str
)
def test_any_cuts_give_the_same_passages(options):
    rng = random.Random(0)
    texts = [*HARD, LONG, *(written for written, _ in CASES)]
    mixed = [rng.choice([" ", "\n", "\n\n", ""]).join(rng.sample(texts, 4)) for _ in range(30)]
    for text in texts + mixed:
        whole = read(text, **options)
        assert read(*text, **options) == whole, text
        cuts = [0, *sorted(rng.choices(range(len(text)), k=rng.randint(1, 12))), len(text)]
        assert read(*(text[a:b] for a, b in pairwise(cuts)), **options) == whole, (text, cuts)


def test_a_sentence_is_said_the_same_among_others_as_alone():
    cases = [case for case in CASES if case[0].endswith(".") and case[0][0].isalpha()]
    written, spoken = (" ".join(side) for side in zip(*cases, strict=True))
    assert " ".join(sentences(written)) == spoken


@pytest.mark.parametrize(
    "text",
    [
        "How are you today? ",
        "I found three flights. ",
        "I found three flights.\n",
        "**That is all!** ",
        "Please tell me. ",
        "That is quite OK. ",
        "We leave in May. ",
        "The answer is no. ",
        "Do come in. ",
        "It costs 12. ",
        "It is 5 km. ",
        "Write to help@example.org. ",
        "Install v3.2. ",
        "- The first item. ",
        "## A heading\n",
        "A paragraph\n\n",
        "| Tea | Milk |\n",
        "Wait here [pause:1s] ",
        'Wait here <break time="1s"/>',
        "<p>Some markup.</p>",
        "<strong>It is bold. ",
        "Add a <script> tag. ",
        "<head> comes first. ",
        "Type <your name> here. ",
        "So x <y holds. ",
        'He said "it is open. ',
        "**It is never closed. ",
        "A lone ` tick. ",
        "今天天气很好。",
        "你好吗？",
        "यह बहुत अच्छा है। ",
    ],
)
def test_what_plainly_ends_is_released_at_once(text):
    assert len(released(text)) == 1
    assert released(text) == sentences(text)


@pytest.mark.parametrize(
    ("language", "doubtful", "ending", "going_on"),
    [
        ("en", "We close at 5 p.m. ", "Please ", "Monday "),
        ("en", "Bring pens, paper, etc. ", "We ", "and "),
        ("en", "It is on Elm Dr. ", "Then ", "near "),
        ("en", "We took bus No. ", "It ", "5 "),
        ("en", "They met Malcolm X. ", "The ", "Smith "),
        ("en", "He is 6 ft. ", "She ", "tall "),
        ("en", "Let me think... ", "Yes ", "maybe "),
        ("en", '"Is it open?" ', "Nobody ", "she "),
        ("en", "We all use Yahoo! ", "It is ", "Mail Plus "),
        ("de", "Es waren schon 20. ", "Dann ", "Mai "),
        ("pl", "To jest numer 3. ", "Potem ", "maja "),
    ],
)
def test_a_doubt_waits_for_just_enough(language, doubtful, ending, going_on):
    assert released(doubtful + ending[:-1], language) == []
    assert released(doubtful + ending, language) == sentences(doubtful, language=language)
    assert len(sentences(f"{doubtful}{going_on}and more.", language=language)) == 1


@pytest.mark.parametrize(
    "text",
    [
        FALSE_END,
        "Mr. and Mrs. Lee of Acme Inc. met Sen. Ray at 5 p.m. EST on Mon. Sept. 3.",
        "It is approx. 6 ft. tall and costs $9/mo. in Jan. and Feb. each year.",
        "J.K. Rowling and J. R. R. Tolkien, i.e. Writers, are in vol. 2, p. 5.",
        "11. See Fig. 3 at St. Mary's on 5th Ave. today.",
        "Do these: 1. Mix the flour.",
        "Read [Part one. The start! Why?](https://example.org/a.b) today.",
        'Read [this](https://example.org "A title. More") today.',
        "Ask for **St.** John today.",
    ],
)
def test_a_false_end_cuts_nothing(text):
    assert len(sentences(text)) == 1


def test_text_that_is_not_normalised_is_cut_at_the_same_marks():
    text = "Dr. Oak paid $3.50 *today*. He\nleft [pause] “soon.” Then\n \nit rained"
    assert read(text, normalize=False) == [
        (said, 0, said)
        for said in ("Dr. Oak paid $3.50 *today*.", "He left [pause] “soon.”", "Then", "it rained")
    ]


def test_a_fragment_joins_what_follows_it_in_its_paragraph():
    assert released("No. ") == []
    assert sentences("No. It is shut. Done. We left. Yes.\n\nGo. [pause] Stop.") == [
        *("No. It is shut.", "Done. We left.", "Yes."),
        *("Go.", "Stop."),
    ]


def test_marks_that_span_sentences_are_dropped():
    assert sentences("**It is big. It is red.** It sank. [1] _Who knows why?_") == [
        *("It is big.", "It is red.", "It sank.", "Who knows why?")
    ]


def test_a_passage_keeps_the_words_as_they_were_written():
    assert read("No. **Dr. Oak** paid $3. [pause:1s] Ask St. John") == [
        ("No. Doctor Oak paid three dollars.", 0, "No. Dr. Oak paid $3."),
        ("", 1, ""),
        ("Ask sinjun", 0, "Ask St. John"),
    ]


@pytest.mark.parametrize(
    "marked",
    [
        "Sure thing! Of course. I can help with that.",
        "Good morning. Your table is ready by the window.|The kitchen closes at ten this evening.",
        "One two three four five six seven.|One two three four five six. Seven.|It is late.",
        "I have sent the receipt to your phone.|Anything else?",
    ],
    ids=range(4),
)
def test_a_sentence_under_the_shortest_segment_joins_what_follows(marked):
    assert sentences(marked.replace("|", " "), **POCKET) == marked.split("|")


def test_the_words_that_count_are_the_spoken_ones():
    assert read("It is $18.05. Thank you. We will ship it today.", **POCKET) == [
        ("It is eighteen dollars and five cents.", 0, "It is $18.05."),
        ("Thank you. We will ship it today.", 0, "Thank you. We will ship it today."),
    ]
    assert released("Ah ! Oui ? Non ! Bon ! ", "fr", **POCKET) == []


@pytest.mark.parametrize("between", [" [pause:1s] ", " <break/> ", "\n\n", "\n- "])
def test_a_pause_speaks_a_short_sentence_at_once(between):
    assert released("Sure thing! Of course. ", **POCKET) == []
    assert released(f"Sure thing!{between}Of course. ", **POCKET) == ["Sure thing!"]


@pytest.mark.parametrize("end", [Reader.flush, Reader.suggest_end, Reader.close])
def test_a_flush_or_the_end_speaks_a_short_sentence_at_once(end):
    reader = Reader("en", **POCKET)
    assert reader.push("Sure thing! Of course.") == []
    assert end(reader) == [Passage("Sure thing! Of course.")]


def test_a_pause_that_is_known_late_comes_alone():
    reader = Reader("en")
    assert reader.push("It is late. ") == [Passage("It is late.")]
    assert reader.push("\n\n") == []
    assert reader.push("We leave. ") == [Passage("", 0.5), Passage("We leave.")]
    assert reader.push("\n\n") + reader.close() == []


def test_a_flush_gives_all_that_is_held_and_the_text_goes_on():
    reader = Reader("en")
    assert reader.push("No. It is <b>20") == []
    assert reader.flush() == [Passage("No. It is twenty")]
    assert reader.flush() == []
    assert reader.push(" or so [pause:8s]") + reader.flush() == [Passage("or so"), Passage("", 8)]
    assert reader.push("[pause:8s] Go") + reader.close() == [Passage("", 2), Passage("Go")]
    with pytest.raises(ValueError, match="closed"):
        reader.push("More")


@pytest.mark.parametrize(
    ("opener", "bound"),
    [
        *((each, LONGEST_SENTENCE) for each in ("[", "[a](", "<", "<name> ", "`<b> ", "**", '"')),
        *((each, LONGEST_WAIT + 100) for each in ("<!-- ", "<script>", '<a href="')),
        ("| ", 1100),
    ],
)
def test_what_is_never_closed_does_not_hold_speech(opener, bound):
    sentence = "The ferry was late. "
    count = bound // len(sentence)
    assert " ".join(released(opener + sentence * count)).count("ferry was late") == count


@pytest.mark.parametrize(
    "unsaid",
    [
        "<script>" + "if (a < b) { say('No. Never.'); }\n" * 1000 + "</script>",
        "<!-- " + "<p>Not now.</p> " * 1000 + "-->",
        '<path d="' + "M 10 20 L 30.5 40 " * 1000 + '"/>',
        "![](data:image/png;base64," + "iVBORw0KGg/o" * 2000 + ")",
    ],
    ids=["script", "comment", "attribute", "image"],
)
def test_what_is_never_said_may_be_long(unsaid):
    assert sentences(f"Look at {unsaid} this.") == ["Look at this."]


def test_a_sentence_with_no_end_is_cut_at_a_clause_and_else_at_a_word():
    clauses = released("we packed the red box, and then we rested " * 30)
    assert len(clauses) > 1
    assert all(each.endswith("box,") and len(each) <= LONGEST_SENTENCE for each in clauses)
    assert len(released("好" * 1000, "zh")) > 1


def test_a_sentence_with_no_end_and_no_comma_is_cut_before_a_conjunction():
    parts = sentences("and then we all packed the very big red box " * 30)
    assert len(parts) > 2
    assert all(each.startswith("and then") for each in parts)


@pytest.mark.parametrize("comma", ["", ","])
def test_the_cut_in_a_very_long_sentence_leaves_no_stub(comma):
    for count in range(28, 36):
        parts = sentences(f"unremarkable{comma} " * count + "end.", **POCKET)
        assert min(len(each.split()) for each in parts) >= 7
    assert len(parts) == 2


def test_text_with_nowhere_to_cut_is_not_searched_for_words_at_every_piece(monkeypatch):
    searched, text = [], "好>" * 2000
    for name in ("breaks", "word_ends"):
        target = f"mynah_cluster.text.sentences.{name}"
        monkeypatch.setattr(target, lambda text, *_: searched.append(len(text)) or [])
    assert read(text, **POCKET)
    assert sum(searched) < 5 * len(text)


@pytest.mark.parametrize("phrase", ["$2.4 million", "1 000 000", "New York", "[a b](c)", "5 km"])
def test_a_sentence_with_no_end_is_not_cut_inside_a_phrase(phrase):
    (said,) = sentences(f"and {phrase} more")
    for shift in range(12):
        parts = sentences("a" * shift + f"w and {phrase} more" * 60)
        assert len(parts) > 1
        assert " ".join(parts) == "a" * shift + f"w {said}" * 60


def held_by(reader):
    seen, queue, size = set(), [reader], 0
    while queue:
        if id(each := queue.pop()) not in seen and not isinstance(each, type | types.ModuleType):
            seen.add(id(each))
            size += sys.getsizeof(each)
            queue += [] if callable(each) else gc.get_referents(each)
    return size


@pytest.mark.parametrize(
    ("opening", "unit"),
    [
        ("", "The ferry left at 6:00, said Dr. Oak. "),
        ("", "and on and on "),
        ("", "a line of prose\n"),
        ("", "Dr. X "),
        ("", "][a. "),
        ("", "<p>Go on</p>"),
        ("", "9"),
        ("", "-"),
        ("|", " cell |"),
        ("<script>", "a = b; "),
    ],
)
def test_work_and_memory_stay_flat_a_character_at_a_time(monkeypatch, opening, unit):
    worded = []
    monkeypatch.setattr(english, "in_words", lambda line, _: worded.append(len(line)) or line)
    reader, sizes = Reader("en"), []
    text = opening + unit * (30_000 // len(unit))
    for count, character in enumerate(text):
        reader.push(character)
        if count % 500 == 0:
            sizes.append(held_by(reader))
    assert max(sizes) - sizes[0] < 2 * LONGEST_WAIT
    assert sum(worded) < 5 * len(text)
