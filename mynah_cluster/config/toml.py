"""TOML that people write by hand: configuration files and profiles."""

import difflib
import tomllib
from collections.abc import Iterable
from typing import Any

from mynah_cluster.errors import ConfigError, quoted

_DEEPEST = 8


def parse(text: str) -> dict[str, Any]:
    """Parse TOML with any line ends, and with the no-break spaces of text copied from a page."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = "; remove Markdown's ``` lines" if text.lstrip().startswith("```") else ""
        raise ConfigError(f"not valid TOML: {error}{hint}") from None
    for key, value in document.items():
        _check_size(key, value)
    return document


def is_too_large(value: object) -> bool:
    """Whether a value is a whole number beyond TOML's 64 bits, which no later step can take."""
    return isinstance(value, int) and not -(2**63) <= value < 2**63


def _check_size(key: str, value: object, depth: int = 0) -> None:
    if is_too_large(value):
        raise ConfigError(f"the number in {quoted(key)} is too large")
    if depth > _DEEPEST:
        raise ConfigError(f"{quoted(key)} is nested more than {_DEEPEST} deep")
    if isinstance(value, dict):
        for name, item in value.items():
            _check_size(f"{key}.{name}", item, depth + 1)
    elif isinstance(value, list):
        for item in value:
            _check_size(key, item, depth + 1)


def unknown_key(key: str, known: Iterable[str], table: str = "") -> str:
    """Word the refusal of a key, with the nearest known one. Its value may be a secret."""
    near = difflib.get_close_matches(key.lower(), list(known), n=1)
    return f"unknown key {quoted(table + key)}" + (f"; did you mean {near[0]}?" if near else "")
