"""Rewrite simple TeX as the signs that the languages' rules read, and tell it from prices."""

import re
from collections.abc import Iterator

# As in Pandoc, no digit may follow the closing dollar sign.
_FORMULA = re.compile(
    r"\$\$(?P<display>[^$]{1,300})\$\$|\\\((?P<inline>.{1,300}?)\\\)|\\\[(?P<block>.{1,300}?)\\\]"
    r"|(?<![\w$\\])(?<!\d )\$(?P<dollars>(?:[^$\\]|\\.){1,160}+)\$(?!\d)|\$\$"
)
_TEXT = re.compile(r"\\(?:text|mathrm|operatorname)\{[^{}]*+\}|\\[A-Za-z]++|[_^]\{[^{}]*+\}")
_WORD = re.compile(r"(?<![\w^])(?!(?:sin|cos|tan|log|ln|exp|lim|max|min|mod|d[xyt])\b)[^\W\d_]{2,}")
_OPERATOR = re.compile(r"[=^_<>\\]|\w ?\+ ?\w")
_GROUP = r"\{((?:[^{}]|\{[^{}]*+\})*+)\}"
_FRACTION = re.compile(rf"\\[dt]?frac(?:{_GROUP}{_GROUP}|(\d)(\d))")
_DEGREES = re.compile(r" ?(?:\^\{?\\circ\b\}?|\\degree\b)(?: ?(?:\\(?:text|mathrm)\{ ?([CF])\}))?")
_SIGNS = {"times": "×", "cdot": "×", "div": "÷", "pm": "±", "neq": "≠", "ne": "≠", "approx": "≈"}
_SIGNS |= {"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "lt": "<", "gt": ">", "sqrt": "√"}
_SIGNS |= {"infty": "∞", "pi": "π", "ldots": "...", "dots": "...", "cdots": "..."}
_SILENT = (
    "text|textbf|mathrm|mathbf|mathit|mathbb|operatorname|boxed|left|right|displaystyle|q?quad"
)
_COMMAND = re.compile(rf"\\({'|'.join(_SIGNS)}|{_SILENT})(?![A-Za-z])")
_WITHIN_A_FORMULA = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\{([,.])\}|\\!", r"\1"),
        (r"\\[,;: \\]|[&~_]", " "),
        (r"(?<=\d)(?=[a-z](?![a-z]))", " "),  # so that "2x" is not "two times"
        (r"(?<=[\w)}])(?<![A-Za-z]{3}) ?- ?", " − "),
        (r"(?<![\w)}])-(?=[A-Za-z\\(])", "− "),
        (r" ?([<>])(?!=) ?", r" \1 "),
        (r" ?\* ?", " × "),
    )
]


def without_tex(line: str) -> str:
    line = "".join(_with_plain_formulas(line))
    if "\\" not in line:
        return line
    line = _FRACTION.sub(_quotient, _FRACTION.sub(_quotient, line))  # one may nest
    line = re.sub(r"\\(?:text|mathrm)\{([^{}]*+)\}", r" \1", _DEGREES.sub(r"°\1", line))
    return _COMMAND.sub(lambda command: f" {_SIGNS.get(command[1], '')} ", line)


def _with_plain_formulas(line: str) -> Iterator[str]:
    done = start = 0
    while match := _FORMULA.search(line, start):
        kind = match.lastgroup
        if kind in (None, "display") or _is_maths(match[kind or 0], kind):
            yield line[done : match.start()] + _formula(match)
            done = start = match.end()
        else:  # a price, and the sign that seemed to close it may open a formula
            start = match.start() + 1
    yield line[done:]


def _formula(match: re.Match[str]) -> str:
    formula = match[match.lastgroup] if match.lastgroup else ""
    for pattern, replacement in _WITHIN_A_FORMULA:
        formula = pattern.sub(replacement, formula)
    return f"({formula.strip()})" if match.lastgroup == "inline" else formula


def _is_maths(text: str, delimiter: str | None) -> bool:
    """Tell a formula from what lies between two prices, or between escaped brackets."""
    words = _WORD.findall(_TEXT.sub(" ", text))
    has_operator = bool(_OPERATOR.search(text))
    if delimiter == "dollars" and text != text.strip():
        return has_operator and not words and text[0] == text[-1]
    if delimiter == "block" and not has_operator:  # "\[1\]"
        return False
    if has_operator:
        return not re.search(r"[^\W\d_]{2} [^\W\d_]{2}", _TEXT.sub("1", text)) or not words
    # With no operator, a few letters may be a line or a product, as in "$AB$".
    return not words or (text.isalpha() and len(text) <= 3)


def _quotient(match: re.Match[str]) -> str:
    top, bottom = match[1] or match[3] or "", match[2] or match[4] or ""
    if top.isdigit() and bottom.isdigit():
        return f" {top}/{bottom} "
    top, bottom = (
        part if part.replace(" ", "").isalnum() else f"({part})" for part in (top, bottom)
    )
    return f" {top} ÷ {bottom} "
