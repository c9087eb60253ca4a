"""Print a listing, in aligned columns or as JSON."""

import json
from argparse import ArgumentParser
from collections.abc import Sequence


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [list(map(_printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def add_json_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, for a program")


def print_json(**fields: object) -> None:
    """Print an object. It is ASCII, so that it is valid in any locale."""
    print(json.dumps(fields, indent=2))


def format_size(size: int) -> str:
    """Write a number of bytes in decimal units, as the hub does."""
    if size >= 999_500_000:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 999_500 else f"{-(-size // 1000)} kB"


def _printable(cell: str) -> str:
    """Escape control characters, which a path or a downloaded file may hold."""
    return "".join(ascii(c)[1:-1] if c < " " or "\x7f" <= c <= "\x9f" else c for c in cell)
