"""Expand the paths that users type."""

import os
from pathlib import Path


def expanded(typed: str) -> Path:
    """Return an absolute path with ~ expanded, which a shell does not do in --flag=~/name."""
    return Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111  (Path's raises on ~nobody)
