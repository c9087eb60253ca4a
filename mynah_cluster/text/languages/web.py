"""Find URLs, e-mail addresses and host names, and split them into what is spoken."""

import re

_PATH = r"""(?:[^\s<>"()\[\]|.,;:!?']|[.,;:!?'](?=[\w/#%?.-]{0,3}[\w/]))*+"""
_HOST = r"[^\W_][\w-]*+(?:\.[^\W_][\w-]*+)"

URL = rf"\b(?i:(?:https?|ftp|wss?|file)://|(?=www\.\w))({_PATH})"
EMAIL = rf"(?<![\w.+-])(?:mailto:)?([\w.+-]++@{_HOST}++)"
DOTTED_NAME = rf"(?<![\w-])(?<!\w\.)({_HOST}++)((?::\d++)?(?:/{_PATH})?)"


def parts(address: str) -> list[str]:
    """Split an address into its words, numbers and signs."""
    return re.findall(r"[^\W\d_]+|\d+|.", address.rstrip("/"))
