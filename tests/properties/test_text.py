"""Any text, text file or pronunciation list is read, or is refused with our own error."""

import unicodedata
from itertools import groupby, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mynah_cluster.audio.timing import letters
from mynah_cluster.errors import ConfigError, MynahError
from mynah_cluster.text import files, pronunciations
from mynah_cluster.text.clean import cleaned, is_speakable
from mynah_cluster.text.reader import Reader
from mynah_cluster.text.segments import Segmenter
from tests.support.text_strategies import TEXTS

LANGUAGES = st.sampled_from(["en", "en-GB", "de", "fr", "es", "ru", "zh", "ja", "ar", "hi", "xx"])
CUTS = st.lists(st.integers(0, 20) | st.integers(0, 600), max_size=8)
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]


def in_pieces(whole, cuts):
    return [whole[start:end] for start, end in pairwise([0, *sorted(cuts), None])]


def read(pieces, language, entries=None, normalize=True):
    reader = Reader(language, entries, normalize=normalize)
    passages = [passage for piece in pieces for passage in reader.push(piece)] + reader.close()
    return [(passage.text, passage.pause, passage.written) for passage in passages]


@given(TEXTS, CUTS, LANGUAGES, st.booleans())
def test_any_text_gives_the_same_passages_in_pieces_as_whole(text, cuts, language, normalize):
    whole = read([text], language, normalize=normalize)
    assert read(in_pieces(text, cuts), language, normalize=normalize) == whole
    for said, pause, written in whole:
        assert is_speakable(said) if said else 0 < pause <= 10
        assert b"\0" not in (said + written).encode()  # which also fails for a lone surrogate


@given(TEXTS, st.integers(1, 300))
def test_segments_have_the_letters_that_word_times_are_counted_in(text, limit):
    segments = list(Segmenter(len, limit).split(text))
    assert letters("".join(segments)).casefold() == letters(cleaned(text)).casefold()
    assert all(len(segment) <= limit for segment in segments)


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
