"""Remove footnote marks and editors' notes in square brackets, but not an index: `items[2]`."""

import re

_NUMBERS = r"\[[1-9]\d{0,2}(?:(?:, ?|[-–])[1-9]\d{0,2}){0,9}\]"
_NOTE = (
    r"\[(?i:(?:[a-z]+ ){1,3}needed|(?:when|who|where|why|which|how|(?:according to|by) whom)\?"
    r"|edit|update|dubious[^\[\]]{0,12}|failed verification|(?:note|nb|nota|anm\.|n) \d{1,3}"
    r"|bearbeiten|beleg fehlt|réf\. (?:nécessaire|souhaitée)|modifier|cita requerida|editar"
    r"|senza fonte|modifica|carece de fontes\??|bron\?|bewerken)\]"
)
MARK = f"{_NUMBERS}|{_NOTE}"

_CITATION = re.compile(
    rf"\[\^[\w-]++\]:?|【[\d:]++†[^【】]*+】|\[!(?=[A-Z]++\])| ?{_NOTE}"
    rf"|(?:(?<=[.,;!?])|(?<=[^\s(]\"))(?:{_NUMBERS}|\[[a-z]\]| ?\[\d{{1,3}}\])++"
    r"| (?:\[\d{1,3}\])++(?=\.)"
)
_AFTER_WORD = re.compile(rf"(?<![\w.])([\w.]++[)%*']{{0,3}}+)(?:{_NUMBERS})++(?![\w(\[]|\.[a-z_])")
_VARIABLE = re.compile(
    r"[^\W\d]|\w*[^\W_]_\w+|[a-z]+[A-Z]\w*|[a-z]\w*\.[a-z][\w.]*|[a-z]+\d+|args|argv|arr|array|buf"
    r"|chars|cols|df|dp|items|lst|matrix|nums|params|str|tuple|vec"
)
# These are also words of prose, where an article or an adjective usually comes before them.
_BARE_NAME = re.compile(
    r"(?:^|[,:(=] ?|\b(?i:access|and|at|from|gets?|in|is|of|print|reads?|sets?|then|to|uses?) )"
    r"(?:data|elements|fields|grid|keys|lines|list[ae]?|match|names|numbers|parts|results?|rows?"
    r"|scores|stack|tokens|users|values|words)\[\d+\]"
)
_CODE = re.compile(
    r"\w\[0\]|\w\(\)|\] ?[-+*]?=|=[ =]\w+\["
    r"|\b(?i:arrays?|indexing|indices|prints|returns|variable|python|javascript)\b"
)


def without_footnote_marks(line: str) -> str:
    """Remove the marks. If one bracket after a word is an index, all of them are kept."""
    names = (match[1] for match in _AFTER_WORD.finditer(line))
    is_code = _CODE.search(line) or _BARE_NAME.search(line) or any(map(_VARIABLE.fullmatch, names))
    spans = line.split("`")  # every second one is code
    kept = r"\g<0>" if is_code else r"\1"
    spans[::2] = (_AFTER_WORD.sub(kept, _CITATION.sub("", span)) for span in spans[::2])
    return "`".join(spans)
