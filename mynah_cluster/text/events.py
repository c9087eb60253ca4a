"""Keep events such as "(laugh)" and "[笑]" whole, for a model that performs them."""

import re

_CHINESE = re.compile(r"\[ ?([\u4e00-\u9fff]{1,8}) ?\]")
_PROTECTED = re.compile(r"⟦([\u4e00-\u9fff]{1,8})⟧")  # no other rule knows these brackets
_LINK_TARGET = re.compile(r"\([^\s()]{0,200}[/.#]")
_LONGEST = 32  # characters
_ANY = re.compile(rf"{_CHINESE.pattern}|\([a-z]{{2,15}} [a-z]{{2,14}}\)")


def protected(text: str) -> str:
    """Hide square brackets from the other rules, which already keep round ones."""

    def hidden(match: re.Match[str]) -> str:
        return match[0] if _LINK_TARGET.match(text, match.end()) else f"⟦{match[1]}⟧"

    return _CHINESE.sub(hidden, text)


def restored(text: str) -> str:
    return _PROTECTED.sub(r"[\1]", text)


def is_inside(text: str, place: int) -> bool:
    """Return whether a cut at this offset would divide what may be an event."""
    nearby = _ANY.finditer(text, max(0, place - _LONGEST), place + _LONGEST)
    return any(match.start() < place < match.end() for match in nearby)
