"""Decode a text file as editors and Windows save it."""

import codecs
from pathlib import Path

from mynah_cluster.errors import ConfigError, MynahError

_ADVICE = "save it as UTF-8, or name its encoding, as in --encoding cp1252"
# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes, source: str, encoding: str | None = None, advice: str = _ADVICE) -> str:
    """Decode UTF-8, UTF-16 or UTF-32. Legacy code pages look alike, so they must be named."""
    encoding = encoding or _unicode_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise MynahError(f"{source} is not {error.encoding} text (line {line}); {advice}") from None
    except (LookupError, UnicodeError):
        raise MynahError(f"unknown encoding {encoding!r}") from None
    if text.rstrip("\0").count("\0") > 1 + len(text) // 1000:  # exports leave a stray one
        raise MynahError(f"{source} is not a text file")
    return text.removeprefix("\ufeff")


def read_settings(path: Path, label: str | None = None, advice: str = "save it as UTF-8") -> str:
    """The text of a file that the operator named. Any fault in it is a bad configuration."""
    try:
        return decode(path.read_bytes(), str(path), advice=advice)
    except OSError as error:
        raise ConfigError(f"cannot read {label or path}: {error.strerror}") from None
    except MynahError as error:
        raise ConfigError(str(error)) from None


def _unicode_encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows by the zero high bytes of its spaces and Latin letters.
    even, odd = data[::2].count(0), data[1::2].count(0)
    if len(data) % 2 == 0 and max(even, odd) > 1 + 4 * min(even, odd) + len(data) // 32:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
