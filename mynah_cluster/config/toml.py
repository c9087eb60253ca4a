"""TOML that people write by hand: configuration files and profiles."""

import difflib
import tomllib
from collections.abc import Iterable
from typing import Any

from mynah_cluster.errors import ConfigError, quoted


def parse(text: str) -> dict[str, Any]:
    """Parse TOML with any line ends, and with the no-break spaces of text copied from a page."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"not valid TOML: {error}") from None


def unknown_key(key: str, known: Iterable[str], table: str = "") -> str:
    """Word the refusal of a key, with the nearest known one. Its value may be a secret."""
    near = difflib.get_close_matches(key.lower(), list(known), n=1)
    return f"unknown key {quoted(table + key)}" + (f"; did you mean {near[0]}?" if near else "")
