"""Spell hyphens and slashes as operators where they are clearly arithmetic, in any language."""

import re

_TERM = r"\({0,3}+(?:\d++(?:[.,]\d++)*+[a-z]?|[a-z])(?:[²³]|\^\{\w{1,3}\})?(?![\w'])\){0,3}+[²³]?+"
_EXPRESSION = re.compile(rf"(?<![\w.,:'/$€£]){_TERM}(?: ?[-–+×÷=/^<>≤≥≠] ?-?{_TERM})++")
_UNAMBIGUOUS_OPERATOR = re.compile("[=×÷^≠]| [+] ")
_VARIABLE = re.compile(r"\b[xyz](?![^\W²³])|\bn(?= - |/\d)|(?<=\d/)n")
# A date, a choice, and a dash before the word "a" or the Spanish "y".
_NOT_ARITHMETIC = re.compile(r"\d{4}-\d\d-\d\d|^y/n$|^\w - a$|^\d++ - y$")
_OPERATOR = re.compile(r"(?<=[\w)}]) ?[-–/] ?")
_COEFFICIENT = re.compile(r"(?<=\d)(?=[xyz])")
_QUESTION = re.compile(r"(?i:what is|what's|much is|calculate|compute|evaluate|solve):? $")


def with_operators(line: str, minus: str, over: str) -> str:
    """Replace "-" and "/" in an equation, beside a variable, or in a question such as "what is".

    Anywhere else they may be a dash, a range or part of a unit, and are left alone.
    """

    def read(match: re.Match[str]) -> str:
        expression = match[0]
        lead = line[max(0, match.start() - 12) : match.start()]
        is_question = bool(_QUESTION.search(lead)) and line[match.end() : match.end() + 1] in "?."
        has_cue = _UNAMBIGUOUS_OPERATOR.search(expression) or _VARIABLE.search(expression)
        if not (is_question or has_cue) or _NOT_ARITHMETIC.search(expression):
            return expression
        last_equals = len(expression) if is_question else expression.rfind("=")

        def operator(sign: re.Match[str]) -> str:
            left = expression[max(0, sign.start() - 2) : sign.start()]
            right = expression[sign.end() : sign.end() + 1]
            between_digits = left[-1].isdigit() and right.isdigit()
            if "/" in sign[0]:
                is_unit = re.fullmatch(r"\d[a-w]", left) or right in ("h", "s")
                return sign[0] if between_digits or is_unit else f" {over} "
            if " " in sign[0] or sign.start() < last_equals:
                return f" {minus} "
            # "x-y plane" and "n = 10-20" are not subtractions.
            is_compound = last_equals < 0 and left[-1].isalpha() and right.isalpha()
            return sign[0] if between_digits or is_compound else f" {minus} "

        return _COEFFICIENT.sub(" ", _OPERATOR.sub(operator, expression))

    return _EXPRESSION.sub(read, line)
