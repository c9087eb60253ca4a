"""Keep events such as "[笑]" through normalisation, for a model that performs them.

English ones, such as "(laugh)", need nothing: the other rules keep round brackets.
"""

import re

_EVENT = re.compile(r"\[ ?([\u4e00-\u9fff]{1,8}) ?\](?!\(\S*[/.#])")  # not a link's label
_PROTECTED = re.compile(r"⟦([\u4e00-\u9fff]{1,8})⟧")  # no other rule knows these brackets


def protected(text: str) -> str:
    return _EVENT.sub(r"⟦\1⟧", text)


def restored(text: str) -> str:
    return _PROTECTED.sub(r"[\1]", text)
