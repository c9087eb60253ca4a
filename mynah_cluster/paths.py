"""Paths as users type them."""

import os
from pathlib import Path


def expanded(typed: str) -> Path:
    """Absolute, with a leading ~ expanded, which a shell leaves alone in --flag=~/name."""
    return Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111  (Path's raises on ~nobody)
