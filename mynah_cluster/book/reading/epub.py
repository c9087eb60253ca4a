"""Read an EPUB 2 or 3: the files of its spine in order, with its table of contents among them."""

import logging
import posixpath
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from html.entities import html5
from typing import BinaryIO, NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from lxml import etree

from mynah_cluster.book.document import Cover, Entry, Item, Metadata, one_line
from mynah_cluster.book.reading import cover, html, labels, outline, semantics
from mynah_cluster.book.reading.semantics import Element, text_of
from mynah_cluster.errors import MynahError, first_line, quoted

MAX_TEXT_BYTES = 64 << 20  # of a whole book, with its markup
# Text shrinks about 4 times, and repetitive markup up to about 50.
_MAX_RATIO, _ALWAYS_ALLOWED_BYTES = 200, 1 << 20
_AMPERSAND = re.compile(rb"&(?!#)(\w{1,32};)?")
_ENCRYPTED = 1  # a zip entry's flag
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError)

log = logging.getLogger(__name__)


class _Resource(NamedTuple):
    """An item of the manifest."""

    path: str
    media_type: str
    properties: Sequence[str]


class _Link(NamedTuple):
    """An entry of the table of contents, and where it points."""

    path: str
    fragment: str
    entry: Entry


class _Archive:
    """An EPUB's zip file. It checks sizes before it unpacks anything."""

    def __init__(self, file: BinaryIO, name: str, encoding: str | None) -> None:
        self.name, self._encoding = name, encoding
        try:
            self._zip = zipfile.ZipFile(file)
        except _ZIP_ERRORS:
            raise self.damaged("it is not a whole zip file") from None
        self._members = {_folded(each.filename): each for each in self._zip.infolist()}
        self._members |= {each.filename: each for each in self._zip.infolist()}

    def has(self, path: str) -> bool:
        return path in self._members or _folded(path) in self._members

    def check(self, paths: Sequence[str]) -> None:
        """Refuse files that are missing, or that would unpack to too much."""
        members = list(map(self._member, paths))
        size = sum(each.file_size for each in members)
        packed = sum(each.compress_size for each in members)
        if size > max(_ALWAYS_ALLOWED_BYTES, packed * _MAX_RATIO):
            why = f"{packed:,} of its bytes would unpack to {size:,}"
            raise MynahError(f"{self.name} looks like a zip bomb: {why}")
        if size > MAX_TEXT_BYTES:
            limit = f"the limit is {MAX_TEXT_BYTES >> 20} MiB"
            raise MynahError(f"{self.name} has {size >> 20:,} MiB of text, and {limit}")

    def read(self, path: str) -> bytes:
        self.check([path])
        member = self._member(path)
        if member.flag_bits & _ENCRYPTED:
            raise MynahError(f"{self.name} is encrypted with a password")
        # EPUB allows only these two, and Python puts no bound on what the others unpack to.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise self.damaged(f"{quoted(path)} is not compressed with Deflate")
        try:
            with self._zip.open(member) as file:
                return file.read(member.file_size)  # no more, should the size be false
        except _ZIP_ERRORS as error:
            raise self.damaged(f"{quoted(path)}: {first_line(error)}") from None

    def xml(self, path: str) -> Element:
        parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
        data = self.read(path).lstrip(b" \t\r\n")
        if b"\0" not in data:  # as UTF-16 has
            data = _AMPERSAND.sub(_well_formed, data)
        try:
            return etree.fromstring(data, parser)
        except etree.XMLSyntaxError as error:
            raise self.damaged(f"{quoted(path)}: {first_line(error)}") from None

    def html(self, path: str) -> Element:
        source = f"{quoted(path)} in {self.name}"
        return html.parse(html.decode(self.read(path), source, self._encoding), source)

    def damaged(self, why: str) -> MynahError:
        return MynahError(f"{self.name} is damaged, or is not an EPUB: {why}")

    def _member(self, path: str) -> zipfile.ZipInfo:
        if not self.has(path):
            raise self.damaged(f"it lacks {quoted(path)}")
        return self._members.get(path) or self._members[_folded(path)]


class _Package:
    """An EPUB's package document, which lists its files, their order and its metadata."""

    def __init__(self, archive: _Archive) -> None:
        self._archive = archive
        rootfile = archive.xml("META-INF/container.xml").find(".//{*}rootfile")
        if rootfile is None:
            raise archive.damaged("its container.xml names no package")
        self._path = rootfile.get("full-path", "")
        self._root = archive.xml(self._path)
        self._manifest = {
            item.get("id"): _Resource(
                _resolved(self._path, item.get("href", ""))[0],
                item.get("media-type", ""),
                item.get("properties", "").split(),
            )
            for item in self._root.iterfind("{*}manifest/{*}item")
        }

    def spine(self) -> list[str]:
        """List the text files in reading order, without those that are outside it."""
        paths = []
        for reference in self._root.iterfind("{*}spine/{*}itemref"):
            if not (resource := self._manifest.get(name := reference.get("idref"))):
                raise self._archive.damaged(f"its manifest lacks {quoted(name)}")
            if reference.get("linear") != "no" and not resource.media_type.startswith("image/"):
                paths.append(resource.path)
        return list(dict.fromkeys(paths))

    def contents(self) -> list[_Link]:
        """Read EPUB 3's table of contents, or else EPUB 2's."""
        resources, links = self._manifest.values(), list[_Link]()
        try:
            if nav := next((each.path for each in resources if "nav" in each.properties), None):
                links = list(_nav_links(self._archive.html(nav), nav))
            ncx = next((each.path for each in resources if "dtbncx" in each.media_type), None)
            if ncx and not links:
                links = list(_ncx_links(self._archive.xml(ncx), ncx))
        except MynahError as error:
            log.warning("%s. Its chapters will follow its headings.", error)
        return links

    def metadata(self) -> Metadata:
        title, language = (next(map(text_of, self._all(tag)), "") for tag in ("title", "language"))
        roles = {
            meta.get("refines"): text_of(meta)
            for meta in reversed(self._all("meta"))
            if meta.get("property") == "role"
        }

        def is_author(creator: Element) -> bool:
            in_epub_2 = creator.get("{http://www.idpf.org/2007/opf}role", "aut")
            return roles.get(f"#{creator.get('id')}", in_epub_2) == "aut"

        creators = self._all("creator")
        authors = map(text_of, [each for each in creators if is_author(each)] or creators)
        return Metadata(title, ", ".join(filter(None, authors)), language, self._cover())

    def _cover(self) -> Cover | None:
        found = [each for each in self._manifest.values() if "cover-image" in each.properties]
        names = (meta.get("content") for meta in self._all("meta") if meta.get("name") == "cover")
        found += [self._manifest[name] for name in names if name in self._manifest]
        try:
            if found and not self._archive.has(found[0].path):
                raise MynahError(f"the cover {found[0].path} is missing")
            return cover.parse(self._archive.read(found[0].path), found[0].path) if found else None
        except MynahError as error:
            log.warning("%s, so it is left out; --cover names another", error)
            return None

    def _all(self, tag: str) -> list[Element]:
        return self._root.findall(f"{{*}}metadata//{{*}}{tag}")


def read(file: BinaryIO, name: str, encoding: str | None) -> tuple[Metadata, list[Item]]:
    archive = _Archive(file, name, encoding)
    package = _Package(archive)
    spine = package.spine()
    _refuse_drm(archive, spine)
    archive.check(spine)

    entries = defaultdict[str, dict[str, list[Entry]]](dict)
    for path, fragment, entry in package.contents():
        entry = entry._replace(starts_file=_folded(path) not in entries)
        entries[_folded(path)].setdefault(fragment, []).append(entry)
    _warn_of_unread(entries, spine)
    texts = [html.items(archive.html(path), entries[_folded(path)]) for path in spine]
    items = [item for text in texts for item in text]
    if sum(isinstance(item, Entry) for item in items) < 2:  # a lone "Start" is common
        items = outline.from_headings(items)
    return package.metadata(), items


def _warn_of_unread(entries: Mapping[str, Mapping[str, list[Entry]]], spine: Sequence[str]) -> None:
    """Name the files that the table of contents lists, and the spine does not."""
    read = set(map(_folded, spine))
    firsts = (next(iter(each.values()))[0] for path, each in entries.items() if path not in read)
    if titles := [x.title for x in firsts if not labels.names_the_contents(x.title)]:
        log.warning("outside the reading order, and not spoken: %s", quoted(", ".join(titles), 200))


def _well_formed(found: re.Match[bytes]) -> bytes:
    """Rewrite a lone `&`, or an entity of HTML's. Titles often have them, and XML refuses both."""
    text = html5.get(found[1].decode(), "") if found[1] else "&"
    return "".join(f"&#{ord(each)};" for each in text).encode() or found[0]


def _refuse_drm(archive: _Archive, spine: Sequence[str]) -> None:
    """Refuse encrypted text. Books without DRM list their obfuscated fonts in the same file."""
    if archive.has(listing := "META-INF/encryption.xml"):
        references = archive.xml(listing).iterfind(".//{*}CipherReference")
        encrypted = {_folded(_resolved("", each.get("URI", ""))[0]) for each in references}
        if not encrypted.isdisjoint(map(_folded, spine)):
            raise MynahError(f"{archive.name} has DRM: its text is encrypted, and cannot be read")


def _nav_links(root: Element, path: str) -> Iterator[_Link]:
    tables = [nav for nav in root.iter("nav") if "toc" in semantics.types_of(nav)]
    for link in (link for table in tables[:1] for link in table.iterfind(".//a[@href]")):
        level = max(1, len(list(link.iterancestors("li"))))
        yield _Link(*_resolved(path, link.get("href", "")), Entry(text_of(link), level))


def _ncx_links(root: Element, path: str) -> Iterator[_Link]:
    for point in root.iterfind("{*}navMap//{*}navPoint"):
        if (content := point.find("{*}content")) is not None:
            title = one_line(point.findtext("{*}navLabel/{*}text") or "")
            level = 1 + len(list(point.iterancestors("{*}navPoint")))
            yield _Link(*_resolved(path, content.get("src", "")), Entry(title, level))


def _resolved(base: str, href: str) -> tuple[str, str]:
    """Return the path in the archive, and the fragment, of a link in the file `base`."""
    path, _, fragment = map(unquote, href.partition("#"))
    joined = posixpath.join(posixpath.dirname(base), path) if path else base
    return posixpath.normpath(joined).lstrip("/"), fragment


def _folded(path: str) -> str:
    """Books that were made on Windows or macOS may spell one file's name in two ways."""
    return normalize("NFC", path).casefold()
