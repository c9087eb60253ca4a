"""Read Markdown, with tables, footnotes and YAML front matter, by rendering it as HTML."""

import logging
import re
from pathlib import Path
from typing import Any

import yaml
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin

from mynah_cluster.book.document import Cover, Item, Metadata, one_line
from mynah_cluster.book.reading import cover, html, outline
from mynah_cluster.errors import MynahError, first_line
from mynah_cluster.text.clean import cleaned

# Between two rules, and starting with a key: a text may also just begin with a scene break.
_FRONT_MATTER = re.compile(r"\s*--- *\n((?:#.*\n)*[\w-]+:(?s:.*?))\n(?:---|\.\.\.) *(?:\n|$)")
# The attributes that end a line such as a heading, the fences of a div, and page breaks.
_PANDOC_MARKUP = re.compile(
    r" \{(?:-|[#.][A-Za-z][^{}\n]{0,200})\} *$"
    r"|^:{3,}+ ?(?:[\w-]+|\{[^{}\n]*\})? ?:*$|^\\(?:newpage|pagebreak|clearpage)$",
    re.MULTILINE,
)
_TAG = re.compile(r"</?([A-Za-z][\w-]*+)([^<>]*+)>")
_END_TAG = re.compile(r"</([A-Za-z][\w-]*+)")
_NEED_NO_END = frozenset(["br", "hr", "img", "wbr", "p", "li", "link", "meta", "input", "source"])

log = logging.getLogger(__name__)


def read(text: str, path: Path) -> tuple[Metadata, list[Item]]:
    text, metadata = re.sub(r"\r\n?", "\n", text), Metadata()
    if front := _FRONT_MATTER.match(text):
        text, metadata = text[front.end() :], _metadata(front[1], path)
    # Indentation is Markdown's syntax, so each line keeps its own.
    text = re.sub(r"(?<=\S).+", lambda rest: cleaned(rest[0]) + " " * rest[0].endswith("  "), text)
    root = html.parse(_rendered(_PANDOC_MARKUP.sub("", text)), str(path))
    return metadata, outline.from_headings(html.items(root, {}))


def _rendered(text: str) -> str:
    tags = {name.lower() for name in _END_TAG.findall(text)} | _NEED_NO_END

    def escaped_unless_tag(found: re.Match[str]) -> str:
        """Keep `<your name>`, `a <b and c> d` and a lone `<title>` as the text that they are."""
        attributes = found[2].strip(" /\n")
        is_tag = found[1].lower() in tags and (attributes in ("", "open") or "=" in attributes)
        return found[0] if is_tag else f"&lt;{found[0][1:]}"

    parser = MarkdownIt("js-default", {"html": True}).use(footnote_plugin)
    tokens = parser.parse(text, environment := dict[str, Any]())
    for token in (each for block in tokens for each in (block, *(block.children or ()))):
        if token.type in ("html_block", "html_inline"):
            token.content = _TAG.sub(escaped_unless_tag, token.content)
            if "-->" not in token.content:
                token.content = token.content.replace("<!--", "&lt;!--")
    return str(parser.renderer.render(tokens, parser.options, environment))


def _metadata(source: str, path: Path) -> Metadata:
    """Read the keys that Pandoc reads."""
    try:
        # This loader leaves every value a string, so that a title can be 1984 and a language "no".
        fields = yaml.load(source, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        why = getattr(error, "problem", None) or first_line(error)
        raise MynahError(f"the front matter of {path} is not valid YAML: {why}") from None
    fields = (
        {key.lower(): value for key, value in fields.items()} if isinstance(fields, dict) else {}
    )

    def field(*names: str) -> str:
        value = next((fields[name] for name in names if name in fields), "")
        values = value if isinstance(value, list) else [value]
        texts = (x.get("name", x.get("text")) if isinstance(x, dict) else x for x in values)
        return ", ".join(one_line(text) for text in texts if isinstance(text, str))

    image = field("cover-image", "cover")
    return Metadata(
        title=field("title"),
        author=field("author", "authors"),
        language=field("lang", "language"),
        cover=_cover(path.parent / image) if image else None,
    )


def _cover(path: Path) -> Cover | None:
    try:
        return cover.read(path)
    except MynahError as error:
        log.warning("%s, so it is left out; --cover names another", error)
        return None
