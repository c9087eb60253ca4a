"""Any text, text file or pronunciation list is read, or is refused with our own error."""

import re
import unicodedata
from itertools import combinations, groupby, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mynah_cluster.audio.timing import letters
from mynah_cluster.errors import ConfigError, MynahError
from mynah_cluster.text import files, pronunciations
from mynah_cluster.text.clean import cleaned, is_speakable
from mynah_cluster.text.reader import Reader
from mynah_cluster.text.segments import Segmenter
from mynah_cluster.text.sentences import LONGEST_SENTENCE
from tests.support.readings import READINGS
from tests.support.text_strategies import TEXTS

LANGUAGES = st.sampled_from(["en", "en-GB", "de", "fr", "es", "ru", "zh", "ja", "ar", "hi", "xx"])
CUTS = st.lists(st.integers(0, 20) | st.integers(0, 600), max_size=8)
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
WORDS = st.sampled_from(["the", "and", "with", "go", "zoo", "ferry", "harbourside", "cat,", "dog;"])
SENTENCES = st.builds(
    lambda words, times, end: f"Then {' '.join(words * times)} home{end}",
    st.lists(WORDS, max_size=8),
    st.sampled_from([1, 1, 3, 12]),
    st.sampled_from([". ", "! ", "? ", ". ", ".\n\n", ". [pause:1s] "]),
)
PROSE = st.lists(SENTENCES, max_size=6).map("".join)
RULED = st.sampled_from(sorted({language for language, _, _ in READINGS}))
# The words that rules look for, in any order.
NOTATION = sorted(
    {word for _, text, _ in READINGS for word in text.split(" ") if not word.isalpha()}
)
JOINTS = st.sampled_from([" ", " ", "", "\n", "-\n", ". ", " de ", " am "])
JUMBLE = st.lists(st.builds(str.__add__, st.sampled_from(NOTATION), JOINTS), max_size=12).map(
    "".join
)


def in_pieces(whole, cuts):
    return [whole[start:end] for start, end in pairwise([0, *sorted(cuts), None])]


def read(pieces, language, entries=None, **options):
    reader = Reader(language, entries, **options)
    passages = [passage for piece in pieces for passage in reader.push(piece)] + reader.close()
    return [(passage.text, passage.pause, passage.written) for passage in passages]


@given(TEXTS, CUTS, LANGUAGES, st.booleans())
def test_any_text_gives_the_same_passages_in_pieces_as_whole(text, cuts, language, normalize):
    whole = read([text], language, normalize=normalize)
    assert read(in_pieces(text, cuts), language, normalize=normalize) == whole
    for said, pause, written in whole:
        assert is_speakable(said) if said else 0 < pause <= 10
        assert b"\0" not in (said + written).encode()  # which also fails for a lone surrogate


@given(JUMBLE, CUTS, RULED)
def test_any_notation_is_spelled_in_full_and_the_same_in_pieces(text, cuts, language):
    whole = read([text], language)
    assert read(in_pieces(text, cuts), language) == read(text, language) == whole
    assert not any(re.search(r"[\d%€°\0]", said) for said, _, _ in whole)


@given(TEXTS, st.integers(1, 300), st.sampled_from([0, 7]))
def test_segments_have_the_letters_that_word_times_are_counted_in(text, limit, shortest):
    segments = list(Segmenter(len, limit, shortest).split(text))
    assert letters("".join(segments)).casefold() == letters(cleaned(text)).casefold()
    assert all(len(segment) <= limit for segment in segments)


@given(PROSE | TEXTS, CUTS, st.integers(1, 12))
def test_joining_is_the_same_in_pieces_and_keeps_every_word_and_pause(text, cuts, shortest):
    def items(passages):
        return [item for said, pause, _ in passages for item in said.split() or [pause]]

    whole = read([text], "en", shortest_segment=shortest)
    assert read(in_pieces(text, cuts), "en", shortest_segment=shortest) == whole
    if len(text) <= LONGEST_SENTENCE:  # a longer sentence may be cut elsewhere
        assert items(whole) == items(read([text], "en"))


@given(PROSE, st.integers(1, 7), st.integers(0, 30))
def test_a_segment_is_short_only_before_a_pause_or_the_end(text, shortest, spare):
    def tokens(text):  # not in proportion to the length, so that estimates go wrong
        return len(text.split()) + text.count("z")

    limit = 2 * (2 * shortest + 4) + spare  # so any passage that needs a cut has room for one
    passages = [said for said, _, _ in read([text], "en", shortest_segment=shortest)]
    for said, following in pairwise([*passages, ""]):
        segments = list(Segmenter(tokens, limit, shortest).split(said))
        assert " ".join(segments) == said
        assert all(tokens(each) <= limit for each in segments)
        if following or len(segments) > 1:
            assert all(len(each.split()) >= shortest for each in segments)


@given(st.lists(WORDS, min_size=8, max_size=30), st.integers(16, 64), st.integers(3, 7))
def test_even_a_tight_limit_leaves_no_stub_that_other_cuts_would_avoid(words, limit, shortest):
    words = " ".join(words)[: 3 * limit].split()
    good_ends = {0}
    for start, end in combinations(range(len(words) + 1), 2):
        fits = len(" ".join(words[start:end])) <= limit
        if start in good_ends and end - start >= shortest and fits:
            good_ends.add(end)
    segments = Segmenter(len, limit, shortest).split(" ".join(words))
    assert all(len(each.split()) >= shortest for each in segments) == (len(words) in good_ends)


@given(st.text(st.characters(categories=["Mn", "Mc", "Cf"]), min_size=1, max_size=4))
def test_a_run_of_any_marks_is_cut_short(unit):
    runs = groupby(cleaned("a" + unit * 200), lambda each: unicodedata.combining(each) > 0)
    # Each of the 31 marks that are kept may decompose into two.
    assert all(len(list(run)) <= 62 for is_mark, run in runs if is_mark)


@given(st.binary(max_size=60), CUTS, st.sampled_from([None, *ENCODINGS, "cp1252", "hex", "idna"]))
def test_any_bytes_are_decoded_or_refused_however_they_arrive(data, cuts, encoding):
    def outcome(reads):
        try:
            return "".join(files.decoded(reads, "file", encoding))
        except MynahError:
            return None

    assert outcome(in_pieces(data, cuts)) == outcome([data])


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")), CUTS, st.data())
def test_a_text_file_in_any_unicode_encoding_is_read_back(text, cuts, data):
    encoded = text.encode(data.draw(st.sampled_from(ENCODINGS)))
    assert "".join(files.decoded(in_pieces(encoded, cuts), "file")) == text


@pytest.fixture(scope="module")
def list_file(tmp_path_factory):
    return tmp_path_factory.mktemp("lists") / "list.txt"


@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=2), CUTS)
def test_any_pronunciation_list_is_usable_or_refused_by_name(list_file, lines, cuts):
    content = "\n".join(f"{written[:40]} = {spoken[:40]} x" for written, spoken in lines)
    list_file.write_bytes(content.encode(errors="replace"))
    try:
        entries = pronunciations.read(list_file)
    except ConfigError as error:
        assert str(list_file) in str(error)
        return
    loaded, text = pronunciations.Pronunciations(entries), f"Say {' and '.join(entries)} now."
    assert all(written and is_speakable(spoken) for written, spoken in entries.items())
    assert read(in_pieces(text, cuts), "en", loaded) == read([text], "en", loaded)
