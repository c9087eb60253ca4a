"""Read a book's file: EPUB, HTML, Markdown or plain text."""

from dataclasses import replace
from pathlib import Path

from mynah_cluster.book.document import Chapter, Item, Metadata, one_line
from mynah_cluster.book.reading import epub, gutenberg, html, markdown, outline, plain
from mynah_cluster.errors import MynahError
from mynah_cluster.text import files

_HTML = (".html", ".htm", ".xhtml")
_MARKDOWN = (".md", ".markdown", ".mdown", ".mkd")
_OTHER_FORMATS = (".pdf", ".mobi", ".azw", ".azw3", ".kfx", ".doc", ".docx", ".odt", ".rtf", ".fb2")
_OTHER_SIGNATURES = (b"%PDF-", b"{\\rtf")
_ZIP_SIGNATURE = b"PK\3\4"


def read(
    path: Path, encoding: str | None = None, depth: int | None = None
) -> tuple[Metadata, list[Chapter]]:
    """Return a book's metadata and its chapters, of which there is at least one.

    `depth` is how many levels of the table of contents start a chapter.
    """
    try:
        metadata, items = _parse(path, encoding)
    except OSError as error:
        raise MynahError(f"cannot read {path}: {error.strerror}") from None
    metadata, items = gutenberg.without_boilerplate(metadata, items)
    metadata = replace(
        metadata, title=metadata.title or outline.title(items) or one_line(path.stem)
    )
    if not (chapters := outline.chapters(items, metadata.title, depth)):
        raise MynahError(f"{path} has no text to speak")
    return metadata, chapters


def _parse(path: Path, encoding: str | None) -> tuple[Metadata, list[Item]]:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise MynahError(f"cannot read {suffix} files; convert {path} to EPUB, HTML or plain text")
    with path.open("rb") as file:
        if suffix == ".epub" or file.peek().startswith(_ZIP_SIGNATURE):
            return epub.read(file, str(path), encoding)
        data = file.read(epub.MAX_TEXT_BYTES + 1)
    if data.startswith(_OTHER_SIGNATURES):
        raise MynahError(f"{path} is a PDF or RTF file; convert it to EPUB, HTML or plain text")
    if len(data) > epub.MAX_TEXT_BYTES:
        raise MynahError(f"{path} is larger than the limit of {epub.MAX_TEXT_BYTES >> 20} MiB")
    if suffix in _HTML:
        return html.read(html.decode(data, str(path), encoding), str(path))
    text = files.decode(data, str(path), encoding)
    return markdown.read(text, path) if suffix in _MARKDOWN else (Metadata(), plain.read(text))
