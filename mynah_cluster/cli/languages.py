"""Read a --language that filters a list."""

import re

from mynah_cluster.errors import ConfigError, quoted

_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z0-9]{2,4}))?(?:\.[\w-]+)?", re.ASCII | re.IGNORECASE)


def parse(typed: str) -> str:
    """Return a tag such as "pt-BR", given that in any case, or a locale such as "pt_BR.UTF-8"."""
    if not (found := _TAG.fullmatch(typed.strip())):
        raise ConfigError(f"--language must be a tag such as de or pt-BR, not {quoted(typed)}")
    return found[1].lower() + (f"-{found[2].upper()}" if found[2] else "")


def matches(wanted: str, tag: str) -> bool:
    """Return whether two tags have the same language, and the same region if both name one."""
    return all(a == b for a, b in zip(wanted.split("-"), tag.split("-"), strict=False))
