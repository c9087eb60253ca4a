"""HTML and SSML tags, rewritten as the Markdown and pause marks that mean the same.

Words in angle brackets, such as `<your name>` or a `<title>` that nothing closes, are no tags.
"""

import re
from functools import partial

_PARAGRAPHS = """address article aside blockquote body center details div dl fieldset figcaption
figure footer form h1 h2 h3 h4 h5 h6 header hr html main nav ol p pre section speak summary table
title ul"""
_LINES = "br caption dd dt li option"
_WITHIN_WORDS = "a abbr b big del em font i ins mark s small span strike strong u wbr"
_MEANING = (
    dict.fromkeys(_PARAGRAPHS.split(), "\n\n")
    | dict.fromkeys(_LINES.split(), "\n- ")
    | dict.fromkeys(_WITHIN_WORDS.split(), "")
    | {"tr": "\n|", "td": " | ", "th": " | "}
)
_NEED_NO_END = re.compile("[abipsu]|[bh]r|[ou]l|d[dt]|div|em|h[1-6]|html|li|span|speak|t[dhr]|wbr")
_VOID = ("br", "hr", "wbr")
_BREAK_STRENGTHS = {"none": 0, "x-weak": 0.1, "weak": 0.25, "strong": 0.75, "x-strong": 1.25}

# A bare word is an attribute only if HTML has such a switch: "a<b and c>d" holds no tag.
_ATTRIBUTE = r"""\s++(?:[\w:.-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s<>]++)
    |allowfullscreen|async|autoplay|checked|controls|defer|disabled|download|hidden|loop|muted
    |open|readonly|required|selected)"""
# Each branch gives up at the next opener of its own kind, which keeps the time linear.
_MARKUP = re.compile(
    rf"""(?P<code>(?<!`)`[^`\n]++`)
    |<(?P<unread>script|style|head)(?:\s[^<>]*+)?>(?:(?!</?(?P=unread)\b).)*+</(?P=unread)>
    |<!--(?:(?!<!--|-->).)*+-->|<(?:!doctype|\?xml)[^<>]*+>|<!\[CDATA\[|\]\]>
    |<sub\ alias=["'](?P<alias>[^"'<>]*+)["']>[^<]*+</sub>
    |<sup>(?P<power>\d++)</sup>
    |<(?P<end>/?)(?P<name>[a-z][\w:-]*+)(?P<attributes>(?:{_ATTRIBUTE})*+)\s*+/?>""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_VALUE = re.compile(
    r"""(?<=\s)(alt|time|strength)\s*=\s*("[^"]*"|'[^']*'|[^\s/]*)""", re.IGNORECASE
)
_END_TAG = re.compile(r"</([\w:-]++)")
_SUPERSCRIPT = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_BREAK_IN_TABLE = re.compile("<br ?/?>", re.IGNORECASE)


def without_tags(text: str) -> str:
    if "<" not in text:
        return text
    lines = (
        _BREAK_IN_TABLE.sub(", ", line) if line[:1] == "|" else line for line in text.split("\n")
    )
    closed = {name.lower() for name in _END_TAG.findall(text)}
    return _MARKUP.sub(partial(_rewritten, closed), "\n".join(lines))


def _rewritten(closed: set[str], match: re.Match[str]) -> str:
    if match["code"]:  # a tag that is being talked about
        return match["code"]
    if match["power"]:
        return match["power"].translate(_SUPERSCRIPT)
    if not match["name"]:
        return match["alias"] or ""
    name = match["name"].lower()
    values = {key.lower(): value.strip("\"'") for key, value in _VALUE.findall(match["attributes"])}
    if name == "break":
        length = values.get("time") or _BREAK_STRENGTHS.get(values.get("strength", ""), 0.5)
        return "" if match["end"] else f"[pause:{length}]"
    if name == "img":
        return f" {values.get('alt', '')} "
    if name == "s" and match["end"]:  # a sentence in SSML
        return " "
    bare = not re.search("[=/]", match[0])
    is_unclosed = bare and name not in closed and name not in _VOID
    if is_unclosed and (not _NEED_NO_END.fullmatch(name) or _stands_as_a_word(match)):
        return match[0]
    return _MEANING.get(name, " ")


def _stands_as_a_word(match: re.Match[str]) -> bool:
    before = match.string[max(0, match.start() - 2) : match.start()]
    after = match.string[match.end() : match.end() + 2]
    return bool(re.fullmatch(r"[\w,] ", before) and re.match(r" [a-z]|[.,;:?!]|$", after))
