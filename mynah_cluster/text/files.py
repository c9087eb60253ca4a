"""Decode text files and pipes: UTF-8, UTF-16, UTF-32, or an encoding that the user names."""

import codecs
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from mynah_cluster.errors import ConfigError, MynahError

MAX_SETTINGS_BYTES = 16 << 20
_ADVICE = "save it as UTF-8, or name its encoding, as in --encoding cp1252"
_HEAD_BYTES = 4  # all that `json.detect_encoding` looks at
_MAX_EARLY_NULS = 16


def decode(data: bytes, source: str, encoding: str | None = None, advice: str = _ADVICE) -> str:
    """Decode UTF-8, UTF-16 or UTF-32. Legacy code pages look alike, so they must be named."""
    return "".join(decoded([data], source, encoding, advice))


def decoded(
    reads: Iterable[bytes], source: str, encoding: str | None = None, advice: str = _ADVICE
) -> Iterator[str]:
    """Decode like `decode`, as the bytes arrive. A read may end within a character."""
    reads, head = iter(reads), b""
    while len(head) < _HEAD_BYTES and (data := next(reads, None)) is not None:
        head += data
    codec = _named_codec(encoding, head) if encoding else json.detect_encoding(head)
    binary = MynahError(f"{source} is not a text file, or lacks a byte order mark; {advice}")
    line, length, nuls, inner_nuls = 1, 0, 0, 0
    try:
        for text in codecs.iterdecode(chain([head], reads), codec):
            # Exported text may have a stray NUL, or be padded with them. More means binary data.
            if body := text.rstrip("\0"):
                inner_nuls = nuls + body.count("\0")
            if inner_nuls > (length + len(text)) // 1000 + _MAX_EARLY_NULS:
                raise binary
            yield text if length else text.removeprefix("\ufeff")
            line += text.count("\n")
            length += len(text)
            nuls += text.count("\0")
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise MynahError(f"{source} is not {error.encoding} text (line {line}); {advice}") from None
    except UnicodeError:
        raise MynahError(f"unknown encoding {encoding!r}") from None
    if inner_nuls > length // 1000 + 1:
        raise binary


def read_settings(path: Path, label: str | None = None, advice: str = "save it as UTF-8") -> str:
    """Read a text file that the operator named, and raise ConfigError for any problem with it."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SETTINGS_BYTES + 1)
        if len(data) > MAX_SETTINGS_BYTES:
            raise MynahError(f"{path} is larger than the limit of {MAX_SETTINGS_BYTES >> 20} MiB")
        return decode(data, str(path), advice=advice)
    except OSError as error:
        raise ConfigError(f"cannot read {label or path}: {error.strerror}") from None
    except MynahError as error:
        raise ConfigError(str(error)) from None


def _named_codec(encoding: str, head: bytes) -> str:
    try:
        "".encode(encoding)  # this also refuses codecs that are not for text, such as "hex"
    except (LookupError, ValueError):
        raise MynahError(f"unknown encoding {encoding!r}") from None
    name = codecs.lookup(encoding).name
    # Python's incremental decoders for these two require a byte order mark. Windows means LE.
    lacks_mark = name in ("utf-16", "utf-32") and json.detect_encoding(head) != name
    return f"{name}-le" if lacks_mark else name
