"""Parse a file of API keys. Each line has a key, and may go on with its options:

    KEY name=kitchen streams=2 characters_per_minute=5000 clone=no

A key has no spaces, so no file of keys alone can be mistaken for one with options. Any word of the
file may be a misplaced key, so a message names a line and quotes nothing from it.
"""

import difflib
import logging
import re
import unicodedata
from collections.abc import Callable
from typing import Any

from mynah_cluster.config.policy import Grant
from mynah_cluster.errors import ConfigError

FORMAT = 2  # format 1 had keys alone

_FORMAT_LINE = re.compile(r"^# mynah keys, format (\d{1,9})\b", re.MULTILINE)
_COMMENT = re.compile(r"(?:^|\s)#")
_KEY = re.compile(r"[!-~]+")
_OPTION = re.compile(r"""([\w-]++)\s*+=\s*+("[^"]*+"|'[^']*+'|“[^”]*+”|[^\s=]*+)(?:\s++|$)""")
_NAME_PUNCTUATION = " _-.@'’"
_LONGEST_NAME = 64
_SWITCHES = {"yes": True, "true": True, "on": True, "no": False, "false": False, "off": False}
_LARGEST_LIMIT = 1_000_000_000
_MOST_REPORTED = 20

log = logging.getLogger(__name__)


def _name(value: str) -> str:
    allowed = (unicodedata.category(c)[0] in "LMN" or c in _NAME_PUNCTUATION for c in value)
    if not (0 < len(value) <= _LONGEST_NAME and all(allowed)):
        raise ValueError(f"must be 1 to {_LONGEST_NAME} letters, digits, spaces and _ - . @ '")
    return unicodedata.normalize("NFC", value)


def _limit(value: str) -> int:
    if not (re.fullmatch("[0-9]{1,10}", value) and 1 <= int(value) <= _LARGEST_LIMIT):
        raise ValueError(f"must be from 1 to {_LARGEST_LIMIT}, in digits alone, or be left out")
    return int(value)


def _switch(value: str) -> bool:
    if value.lower() not in _SWITCHES:
        raise ValueError("must be yes or no")
    return _SWITCHES[value.lower()]


_OPTIONS: dict[str, Callable[[str], Any]] = {
    "name": _name,
    "streams": _limit,
    "characters_per_minute": _limit,
    "clone": _switch,
}
_HAS_OPTION = re.compile(rf"(?:^|[,;:|])(?:{'|'.join(_OPTIONS)})=", re.IGNORECASE)
_USAGE = f"a key must be ASCII with no spaces, and only {'=, '.join(_OPTIONS)}= may follow it"


def is_key(text: str) -> bool:
    return bool(_KEY.fullmatch(text))


def parse(text: str, source: str) -> dict[str, Grant]:
    """Return each key with its grant, in the file's order. Raises with each line's problem."""
    if (declared := _FORMAT_LINE.search(text)) and int(declared[1]) > FORMAT:
        raise ConfigError(f"{source} has a later format than {FORMAT}; upgrade mynah-cluster")
    by_key: dict[str, tuple[int, Grant]] = {}  # each with the number of its first line
    by_name: dict[str, tuple[int, Grant]] = {}
    problems: dict[int, str] = {}
    doubtful = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (content := _COMMENT.split(line, 1)[0].strip()):
            continue
        try:
            key, grant = _parse_line(content)
        except ValueError as error:
            problems[number] = str(error)
            continue
        if _HAS_OPTION.search(key) or key.endswith((",", ";")):
            doubtful.append(number)
        first, earlier = by_key.setdefault(key, (number, grant))
        if earlier != grant:
            problems[number] = f"line {first} has the same key with other options"
        if grant.name:
            first, earlier = by_name.setdefault(grant.name, (number, grant))
            if _limits(earlier) != _limits(grant):
                problems[number] = f"line {first} has the same name with other limits"
    for name in by_name.keys() & by_key.keys():
        problems[by_name[name][0]] = "the name is also a key, and names are shown in logs"
    if problems:
        listed = sorted(problems.items())[:_MOST_REPORTED]
        raise ConfigError(*(f"{source}, line {number}: {why}" for number, why in listed))
    for number in doubtful[:_MOST_REPORTED]:
        log.warning(
            "%s, line %d: all up to the first space is taken as the key; "
            "an option must follow its key on the same line, after a space alone",
            *(source, number),
        )
    return {key: grant for key, (_, grant) in by_key.items()}


def _parse_line(line: str) -> tuple[str, Grant]:
    key, *rest = line.split(maxsplit=1)
    if not is_key(key):
        raise ValueError(_USAGE)
    if rest and _HAS_OPTION.match(key):
        raise ValueError("the key must come first, and its options after it")
    grant = Grant(**_parse_options("".join(rest)))
    if grant.name is None and any(_limits(grant)):
        raise ValueError("limits are counted by name, so add name=NAME")
    return key, grant


def _parse_options(text: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    position = 0
    while position < len(text):
        if not (found := _OPTION.match(text, position)):
            raise ValueError(_USAGE + ('; quote a name as in name="a b"' if options else ""))
        name, value, position = found[1].lower().replace("-", "_"), found[2], found.end()
        if name not in _OPTIONS:
            near = difflib.get_close_matches(name[:100], _OPTIONS, n=1)
            raise ValueError(f"an option is unknown; did you mean {near[0]}?" if near else _USAGE)
        if name in options:
            raise ValueError(f"{name} is given twice")
        is_quoted = value[:1] + value[-1:] in ('""', "''", "“”")
        try:
            options[name] = _OPTIONS[name](value[1:-1].strip() if is_quoted else value)
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
    return options


def _limits(grant: Grant) -> tuple[int | None, int | None]:
    return grant.streams, grant.characters_per_minute
