"""Each format gives the same chapters, with nothing in them that should not be read aloud."""

import io
import zipfile

import pytest

from mynah_cluster.book import reading
from mynah_cluster.book.document import one_line
from mynah_cluster.errors import MynahError
from tests.support.books import METADATA, epub, page, picture

PAGES = {
    "title.xhtml": "<p>A tale.</p>",
    "one.xhtml": '<h1>Out</h1><p>We left.</p><h2 id="s">At sea</h2><p>It rained.</p>',
    "one split.xhtml": "<p>It cleared.</p>",
    "aside.xhtml": "<p>An answer to a puzzle.</p>",
    "two.xhtml": '<h1>Back</h1><p>We turned.<a id="end"/></p><p>We landed.</p>',
}
CONTENTS = [
    ("Outward", "one.xhtml", ("At sea", "one.xhtml#s")),
    ("Homeward", "Two.xhtml#gone"),
    ("Ashore", "two.xhtml#end"),
]


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (path := tmp_path / name).write_bytes(content.encode() if type(content) is str else content)
        return reading.read(path, **options)

    return read


def outline(chapters):
    return {x.title: [one_line(block.text) for block in x.blocks if block.text] for x in chapters}


def texts(chapters):
    return [text for blocks in outline(chapters).values() for text in blocks]


@pytest.mark.parametrize("version", [2, 3])
def test_an_epubs_chapters_follow_its_spine_and_contents(read, version):
    metadata, chapters = read("a.epub", epub(PAGES, CONTENTS, version=version))
    assert (metadata.title, metadata.author, metadata.language) == (
        "The Ferry",
        "The Pilot",
        "en-US",
    )
    assert metadata.cover == (picture(), "png", 48, 32)
    assert outline(chapters) == {
        "The Ferry": ["A tale."],
        "Outward": ["Out", "We left.", "At sea", "It rained.", "It cleared."],
        "Homeward": ["Back", "We turned."],
        "Ashore": ["We landed."],
    }


def test_depth_chooses_the_levels_that_start_a_chapter(read):
    assert "At sea" in outline(read("a.epub", epub(PAGES, CONTENTS), depth=2)[1])
    text = "# Part 1\n## Chapter 1\nA.\n## Chapter 2\nB.\n# Part 2\n## Chapter 3\nC."
    assert len(read("a.md", text)[1]) == 5
    assert list(outline(read("a.md", text, depth=1)[1])) == ["Part 1", "Part 2"]


def test_an_entry_with_its_own_file_is_a_chapter_at_any_level(read):
    contents = [("Start", "title.xhtml"), ("Outward", "one.xhtml", ("Homeward", "two.xhtml"))]
    assert list(outline(read("a.epub", epub(PAGES, contents))[1])) == [
        "Start",
        "Outward",
        "Homeward",
    ]


def test_a_section_of_over_an_hour_is_divided(read):
    text = "# A\n## B\n{}\n## C\nShort.\n# D\n## E\nShort."
    assert list(outline(read("a.md", text.format("Word. " * 10_000))[1])) == ["A", "B", "C", "D"]
    assert list(outline(read("a.md", text.format("Word."))[1])) == ["A", "D"]


@pytest.mark.parametrize("files", [{}, {"OPS/toc.ncx": "<ncx"}, {"OPS/toc.ncx": None}])
def test_an_epub_with_no_usable_contents_follows_its_headings(read, caplog, files):
    _, chapters = read("a.epub", epub(PAGES, [("Start", "title.xhtml")], version=2, files=files))
    assert list(outline(chapters)) == ["The Ferry", "Out", "Back"]
    assert ("will follow its headings" in caplog.text) == bool(files)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('<p>a<span epub:type="pagebreak" title="7"/>b</p>', ["ab"]),
        (
            '<p>a <span role="doc-pagebreak">7</span><span class="pagenum">[Pg 7]</span>b</p>',
            ["a b"],
        ),
        ('<p>Go<a epub:type="noteref" href="n.xhtml">1</a>.</p>', ["Go."]),
        ('<p>Go<a href="#n"><sup>a</sup></a> on<sup><a href="#n">2</a></sup>.</p>', ["Go on."]),
        (
            '<p>Go <a href="#n">[3]</a> on<a href="#n">*</a> and<a href="#n">4</a></p>',
            ["Go on and"],
        ),
        ("<p>It sank.<sup>12</sup></p>", ["It sank."]),
        ('<aside epub:type="footnote">Note.</aside><aside>Box.</aside>', ["Box."]),
        ('<nav>Home</nav><p><a href="#top">Back to the top</a></p><p>Go.</p>', ["Go."]),
        ("<table>" + '<tr><td>A long title<td><a href="#p">9</a>' * 3 + "</table>Go.", ["Go."]),
        ("<h2>Contents</h2><p>The Start 1</p><p>Real prose follows.</p>", ["Real prose follows."]),
        ('<p hidden>a</p><p style="display: none">b</p><script>c</script><!-- d -->e', ["e"]),
        ("<p><ruby>山<rp>(</rp><rt>やま</rt></ruby></p>", ["山"]),
        ('<p><img alt="T"/>he end<img alt="A plate"/></p>', ["The end"]),
        ("<p>He <del>went</del><ins>ran</ins>.</p>", ["He ran."]),
        ('<p><span style="font-family:Wingdings">§ </span>Rope</p>', ["Rope"]),
        ("<h2>Index</h2><p>A</p><p>Anchor, 3, 12</p><p>B</p><p>Boat, xi</p><h2>Z</h2>", ["Z"]),
        # The near misses, which are spoken.
        ("<h2>Contents</h2><ul><li>A watch<li>Two keys</ul>", ["A watch", "Two keys"]),
        ('<div><a href="#a">Top<p>We left.</p><p>It rained.</p></div>', ["We left.", "It rained."]),
        (f'<p><a href="#a">{"We left. " * 30}</p>', [("We left. " * 30).strip()]),
        ('<p><span style="font-family:Courier New">q</span> quits</p>', ["q quits"]),
        (
            "<p>If <![CDATA[a > b & c]]> go<script>/*<![CDATA[*/x/*]]>*/</script>",
            ["If a > b & c go"],
        ),
        ('<div class="dropcap">O</div> <p>nce more.</p><p>Go.</p>', ["Once more.", "Go."]),
        ('<p class="drop-cap">I</p><p> went.</p>', ["I went."]),
        ("<table><tr><td>5%<td>3<td>No.<td>4</table>", ["5%, 3, No. 4"]),
        ('<p>See chapter <a href="#c">3</a>.</p>', ["See chapter 3."]),
        ("<p>5 km<sup>2</sup>, the 2<sup>nd</sup>, 1<sup>1</sup>/2</p>", ["5 km², the 2nd, 1 1/2"]),
        ('<h2><a href="#toc">The Start</a></h2>', ["The Start"]),
        ('<p><a href="https://example.org">A site</a></p>', ["A site"]),
        ('<p class="note">Mind the gap.</p>', ["Mind the gap."]),
        ('<ol start="4"><li><p>Stir<li>Bake</ol>', ["4. Stir", "5. Bake"]),
        (
            '<div class="stanza"><div>We sailed</div> <div>away.</div></div>x',
            ["We sailed away.", "x"],
        ),
        ("<table><tr><th>Port<td> Dover </table>", ["Port, Dover"]),
        ("a<br/><br/>b<br/>c&nbsp;d</body></html><p>e", ["a", "b c d", "e"]),
    ],
)
def test_what_is_read_of_a_page(read, body, expected):
    assert texts(read("a.html", page(body))[1]) == expected


MARKDOWN = """# The Ferry

## Chapter I

We _left_ at
dawn.

## Chapter II

It rained on the café.
"""
PLAIN = MARKDOWN.replace("# The Ferry\n\n", "").replace("## ", "")
HTML = "<h2>Chapter I</h2><p>We <i>left</i> at\ndawn.<h2>Chapter II</h2><p>It rained on the café."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("name", "text"), [("a.md", MARKDOWN), ("a.txt", PLAIN), ("a.HTM", HTML)])
def test_a_file_reads_the_same_however_it_was_saved(read, name, text, encoding, line_end):
    found = outline(read(name, text.replace("\n", line_end).encode(encoding))[1])
    found.pop("The Ferry", None)
    assert found == {
        "Chapter I": ["Chapter 1", "We left at dawn."],
        "Chapter II": ["Chapter 2", "It rained on the café."],
    }


def test_a_legacy_encoding_is_declared_or_named(read):
    declared = b'<meta charset="ISO-8859-1"><p>\x93caf\xe9\x94'
    assert texts(read("a.html", declared)[1]) == ["“café”"]
    assert texts(read("a.txt", b"caf\xe9", encoding="cp1252")[1]) == ["café"]
    with pytest.raises(MynahError, match="--encoding cp1252"):
        read("a.txt", b"caf\xe9 noir")


def test_markdown_has_front_matter_and_keeps_what_only_looks_like_a_tag(read, tmp_path):
    (tmp_path / "front.jpg").write_bytes(picture("mjpeg"))
    metadata, chapters = read(
        "a.md",
        "---\ntitle: 1984\nauthor: [A, {name: B}]\nlang: no\ncover-image: front.jpg\n---\n"
        "Sign <your name> in the <title> box[^1], if a <b and c> d, <i>now</i>.\n\n[^1]: A note.\n",
    )
    assert (metadata.title, metadata.author, metadata.language) == ("1984", "A, B", "no")
    assert metadata.cover.codec == "mjpeg"
    assert texts(chapters) == ["Sign <your name> in the <title> box, if a <b and c> d, now."]
    assert read("a.md", MARKDOWN)[0].title == "The Ferry"


def test_plain_text_loses_its_contents_page_numbers_and_boilerplate(read):
    metadata, chapters = read(
        "a.txt",
        "Title: The Ferry\n\nAuthor: The Pilot\n\nLanguage: French\n\n"
        "*** START OF THE PROJECT GUTENBERG EBOOK THE FERRY ***\n\nCONTENTS\n\n"
        "CHAPTER I. Out\n\nCHAPTER II. Back\n\nCHAPTER III. Home\n\nCHAPTER I. Out\n\n"
        "[Illustration: A boat.]\n\nWe left[1] at\n\n12\n\fdawn, with a[2] and [Pg 3]x.\n\n"
        "Chapter 2 tells the rest.\n\nCHAPTER II. Back\n\nWe turned.\n\n"
        "*** END OF THE PROJECT GUTENBERG EBOOK THE FERRY ***\n\nThe licence.",
    )
    assert (metadata.title, metadata.author, metadata.language) == ("The Ferry", "The Pilot", "fr")
    assert outline(chapters) == {
        "CHAPTER I. Out": [
            *("CHAPTER 1. Out", "We left at dawn, with a[2] and x.", "Chapter 2 tells the rest.")
        ],
        "CHAPTER II. Back": ["CHAPTER 2. Back", "We turned."],
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Contents\n\nTide\nBoat\n\nTide\n\nit came in\nand went\n\nBoat\n\nit sank",
            {"a": ["Tide", "it came in and went", "Boat", "it sank"]},
        ),
        (
            "Chapter 1. Go.\n\nChapter 2. Stay.\n\nChapter 3. Wed.",
            {x: [x] for x in ("Chapter 1. Go.", "Chapter 2. Stay.", "Chapter 3. Wed.")},
        ),
        (
            "Chapter 1\nWe left.\nChapter 2\nWe read\nChapter 9\naloud.",
            {
                "Chapter 1": ["Chapter 1", "We left."],
                "Chapter 2": ["Chapter 2", "We read Chapter 9 aloud."],
            },
        ),
    ],
)
def test_plain_text_that_only_looks_like_contents_is_kept(read, text, expected):
    found = outline(read("a.txt", text)[1])
    assert list(found.values()) == list(expected.values())


def test_a_title_in_a_plain_paragraph_is_a_heading_even_as_a_link(read):
    pages = {
        "a": '<p><a href="toc">II</a></p><p><a href="b">Next</a></p>',
        "b": "<p><b>IX</b></p>Go.",
    }
    _, chapters = read("a.epub", epub(pages, [("II", "a"), ("IX", "b")]))
    assert outline(chapters) == {"II": ["2"], "IX": ["9", "Go."]}


def test_a_book_with_no_contents_and_no_headings_is_cut_at_its_chapter_lines(read):
    pages = {"a": "<p><b>Chapter 1</b><p>Chapter 2 is better.<p>Chapter 2<p>It is."}
    assert list(outline(read("a.epub", epub(pages))[1])) == ["Chapter 1", "Chapter 2"]


def test_an_entry_outside_the_reading_order_is_named_in_a_warning(read, caplog):
    read("a.epub", epub(PAGES, [*CONTENTS, ("Contents", "nav.xhtml")]))
    assert not caplog.text
    read("a.epub", epub(PAGES, [*CONTENTS, ("Answers", "aside.xhtml")]))
    assert "'Answers'" in caplog.text


def test_titles_may_have_the_entities_of_html(read):
    contents = [("Caf&eacute;&nbsp;&lt;1&gt;", "one.xhtml"), ("R&D &#38; &amp;", "two.xhtml")]
    book = epub(PAGES, contents, version=2, metadata="<dc:title>Salt & Tar</dc:title>")
    assert list(outline(read("a.epub", book)[1])) == ["Salt & Tar", "Café <1>", "R&D & &"]


def test_pandocs_attributes_and_fences_are_not_read(read):
    text = "# Out {#out .a}\n\n::: note\nUse {a} or {b}\n:::\n\n\\newpage\n\n# Back {-}\n\nGo."
    assert outline(read("a.md", text)[1]) == {
        "Out": ["Out", "Use {a} or {b}"],
        "Back": ["Back", "Go."],
    }


def test_a_marker_deep_in_a_collection_hides_nothing(read):
    story = "A story. " * 4000
    marks = [f"*** {word} OF THE PROJECT GUTENBERG EBOOK ***" for word in ("END", "START")]
    assert texts(read("a.txt", "\n\n".join([story, *marks, story]))[1]).count(story.strip()) == 2


@pytest.mark.parametrize(
    ("headings", "expected"),
    [
        (["I", "II: Back", "XLIV"], ["1", "2: Back", "44"]),
        (["I Am Born", "CV", "C."], ["I Am Born", "CV", "C."]),
        (["Chapitre IV", "Book Club", "Part Civil"], ["Chapitre 4", "Book Club", "Part Civil"]),
    ],
)
def test_only_the_numerals_of_headings_become_digits(read, headings, expected):
    _, chapters = read("a.md", "".join(f"# {each}\nText.\n" for each in headings))
    assert [chapter.blocks[0].text for chapter in chapters] == expected


def _encryption(path):
    listing = f'<encryption xmlns:e="urn:e"><e:CipherReference URI="{path}"/></encryption>'
    return {"META-INF/encryption.xml": listing}


def test_an_obfuscated_font_is_not_drm_and_a_bad_cover_is_left_out(read, caplog):
    files = _encryption("OPS/font.otf") | {"OPS/art/cover.png": picture()[:20]}
    metadata, chapters = read("a.epub", epub(PAGES, CONTENTS, files=files))
    assert (len(chapters), metadata.cover) == (4, None)
    assert "is damaged" in caplog.text


def test_a_packages_entities_are_not_expanded(read, tmp_path):
    (secret := tmp_path / "secret").write_text("hidden")
    data = epub(PAGES, metadata=METADATA.replace("Ferry", "&x;"))
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        package = book.read("OPS/book.opf").decode()
    package = f'<!DOCTYPE package [<!ENTITY x SYSTEM "{secret.as_uri()}">]>{package}'
    assert read("a.epub", epub(PAGES, files={"OPS/book.opf": package}))[0].title == "The &x;"


@pytest.mark.parametrize(
    ("name", "make", "why"),
    [
        ("a.epub", lambda: epub(PAGES, files=_encryption("OPS/one%20split.xhtml")), "has DRM"),
        ("a.epub", lambda: epub(PAGES)[:-40], "not a whole zip file"),
        ("a.epub", lambda: "Just text.", "not a whole zip file"),
        ("a.epub", lambda: epub(PAGES, files={"OPS/two.xhtml": None}), "lacks 'OPS/two.xhtml'"),
        ("a.epub", lambda: epub(PAGES, files={"OPS/book.opf": "<package>"}), "damaged.*book.opf"),
        ("a.epub", lambda: epub(PAGES, method=zipfile.ZIP_STORED).replace(b"We", b"He"), "CRC"),
        ("a.epub", lambda: epub(PAGES, method=zipfile.ZIP_BZIP2), "not compressed with Deflate"),
        ("a.epub", lambda: epub({"a": " " * 3_000_000}), "zip bomb"),
        ("a.epub", lambda: epub({"a": "<img/>"}), "no text to speak"),
        ("a.html", lambda: "<b>x" * 3000, "Excessive depth"),
        ("a.md", lambda: "---\ntitle: [\n---\nText.", "not valid YAML"),
        ("a.txt", lambda: "", "no text to speak"),
        ("a.txt", lambda: "%PDF-1.4", "is a PDF"),
        ("a.pdf", lambda: "%PDF", "convert"),
    ],
)
def test_a_book_that_cannot_be_read_is_refused(read, name, make, why):
    with pytest.raises(MynahError, match=why):
        read(name, make())
