"""Any tangle of tags is read alike in pieces and whole, and leaves nothing of ours in the words."""

import re

from hypothesis import given
from hypothesis import strategies as st

from mynah_cluster.text.markup import ipa
from mynah_cluster.text.reader import Reader
from tests.properties.test_text import CUTS, LANGUAGES, in_pieces

_NAMES = "speak p s voice lang prosody say-as phoneme spell sup a aside think emphasis speed break"
_KEYS = "name xml:lang rate volume ratio interpret-as format ph alphabet epub:type href time"
_VALUES = "de slow +20% -6dB 0 date dmy y md ordinal cardinal characters telephone ˈɹuːt footnote"
_WORDS = [
    "Go",
    "3",
    "31.2.0",
    "99999999999999999999",
    "x",
    ". ",
    " ",
    "\n",
    "'s",
    "`",
    "[",
    "](",
    "|",
]
VALUES = st.sampled_from([*_VALUES.split(), "noteref", "cmu-arpabet"]) | st.text(max_size=4)
ATTRIBUTES = st.builds(' {}="{}"'.format, st.sampled_from(_KEYS.split()), VALUES)
TEXT = st.lists(st.sampled_from(_WORDS), max_size=4).map("".join)
ELEMENTS = st.recursive(
    TEXT,
    lambda inner: st.builds(
        lambda name, attributes, parts, is_closed: (
            f"<{name}{''.join(attributes)}>{''.join(parts)}" + f"</{name}>" * is_closed
        ),
        st.sampled_from(_NAMES.split()),
        st.lists(ATTRIBUTES, max_size=3),
        st.lists(inner, max_size=4),
        st.sampled_from([True, True, False]),
    ),
    max_leaves=12,
)


def read(pieces, language):
    reader = Reader(language)
    passages = [passage for piece in pieces for passage in reader.push(piece)] + reader.close()
    return passages, [passage.written for passage in passages], reader.ignored


@given(ELEMENTS, CUTS, LANGUAGES)
def test_any_markup(text, cuts, language):
    passages, written, ignored = read([text], language)
    assert read(in_pieces(text, cuts), language) == (passages, written, ignored)
    assert not re.search("zq|\x01", "".join([*written, *(x.text for x in passages)]), re.I)
    assert all(re.fullmatch("[a-z:.-]+", name) for name in ignored)


@given(
    st.sampled_from(["date", "ordinal", "cardinal", "characters", "telephone", "fraction"]),
    st.text("ymd", max_size=8),
    st.text("0123456789", min_size=1, max_size=20) | st.text("0129 /.-+,a²", max_size=12),
    LANGUAGES,
)
def test_any_say_as_is_read(kind, order, content, language):
    text = f'Say <say-as interpret-as="{kind}" format="{order}">{content}</say-as> now'
    (passage,), _, _ = read([text], language)
    assert re.fullmatch("Say.*now", passage.text)


@given(st.text(ipa.SYMBOLS + " .'/:g", max_size=80) | st.text(max_size=8))
def test_a_transcription_is_refused_or_is_short_words_of_known_symbols(written):
    try:
        words = ipa.parse(written).split()
    except ValueError:
        return
    assert words
    assert all(set(x) <= set(ipa.SYMBOLS) and len(x) <= ipa.MAX_WORD_SYMBOLS + 1 for x in words)
