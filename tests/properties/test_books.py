"""Any file is read or refused with a message, and planning loses no word of a book."""

import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from mynah_cluster.book import reading
from mynah_cluster.book.document import Block, Chapter
from mynah_cluster.book.plan import Planner
from mynah_cluster.errors import MynahError
from tests.support.books import epub

_MARKUP = """<p> </p> <h1> </h1> <hgroup> <ol> <li> <table> <tr> <td> <br/> <hr> <sup> </sup> </a>
<pre> <nav> <math> <?x?> <!-- --> &#0; &nbsp; </html> # ## --- [^1] [^1]: * _ ` | title: Chapter
II IV. 12 Contents [Illustration: ] \0 \ufeff ² word"""
_SPACED = ['<a href="#x" id="x">', '<img alt="A">', '<ol start="x">', " ", "\n", "\n\n", "\f"]
markup = st.lists(
    st.sampled_from(_MARKUP.split() + _SPACED) | st.text(max_size=3), max_size=40
).map("".join)
EPUB = epub({"a": "<h1>Out</h1><p>We left.", "b": "<p>Back."}, [("One", "a"), ("Two", "b")])


def read_or_refuse(name, data):
    with tempfile.TemporaryDirectory() as folder, suppress(MynahError):
        (path := Path(folder, name)).write_bytes(data)
        _, chapters = reading.read(path)
        assert [chapter.number for chapter in chapters] == list(range(1, len(chapters) + 1))
        for chapter in chapters:
            assert chapter.title
            assert all(unit.text.strip() for unit in Planner("en").units(chapter))


@given(markup)
def test_any_text_is_read_or_refused(text):
    for name in ("a.html", "a.md", "a.txt"):
        read_or_refuse(name, text.encode())


@given(st.dictionaries(st.integers(0, len(EPUB) - 1), st.integers(0, 255), min_size=1, max_size=4))
def test_a_damaged_epub_is_read_or_refused(damage):
    read_or_refuse("a.epub", bytes(damage.get(at, byte) for at, byte in enumerate(EPUB)))


_SIGNS = [
    "<",
    ">",
    "</",
    "<!--",
    "<script>",
    "*",
    "#",
    "_",
    "`",
    "|",
    "](",
    "&",
    "\\",
    "\n",
    ". ",
    " ",
]


@given(st.lists(st.sampled_from(_SIGNS), max_size=30))
def test_no_sign_hides_a_word(signs):
    text = "".join(f" boat{sign}" for sign in signs) + " boat"
    units = Planner("en").units(Chapter(1, "", [Block(text)]))
    assert " ".join(unit.text for unit in units).count("boat") == len(signs) + 1
