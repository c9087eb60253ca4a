"""Decode a text file as editors and Windows save it."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain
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
_LONGEST_MARK = 4
_LONGEST_HEAD = 512  # bytes that are awaited to tell the encoding
_EARLY_NULS = 16


def decode(data: bytes, source: str, encoding: str | None = None, advice: str = _ADVICE) -> str:
    """Decode UTF-8, UTF-16 or UTF-32. Legacy code pages look alike, so they must be named."""
    return "".join(decoded([data], source, encoding, advice))


def decoded(
    reads: Iterable[bytes], source: str, encoding: str | None = None, advice: str = _ADVICE
) -> Iterator[str]:
    """The same text as it arrives. A read may end anywhere, even within a character."""
    reads, head = filter(None, reads), b""
    for data in reads:
        head += data
        if len(head) >= _LONGEST_MARK and (encoding or _shows_its_encoding(head)):
            break
    decoder = _decoder(encoding, head)
    line, length, nuls, trailing_nuls = 1, 0, 0, 0
    for data in chain(filter(None, [head]), reads, [b""]):
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            message = f"{source} is not {error.encoding} text (line {line}); {advice}"
            raise MynahError(message) from None
        except UnicodeError:
            raise MynahError(f"unknown encoding {encoding!r}") from None
        body = text.rstrip("\0")
        if body:
            nuls, trailing_nuls = nuls + trailing_nuls + body.count("\0"), 0
        trailing_nuls += len(text) - len(body)
        # Exports leave a stray one. Until the end, more text may yet make up for a few.
        if nuls > (length + len(text)) // 1000 + (_EARLY_NULS if data else 1):
            raise MynahError(f"{source} is not a text file")
        yield text if length else text.removeprefix("\ufeff")
        line, length = line + text.count("\n"), length + len(text)


def read_settings(path: Path, label: str | None = None, advice: str = "save it as UTF-8") -> str:
    """The text of a file that the operator named. Any fault in it is a bad configuration."""
    try:
        return decode(path.read_bytes(), str(path), advice=advice)
    except OSError as error:
        raise ConfigError(f"cannot read {label or path}: {error.strerror}") from None
    except MynahError as error:
        raise ConfigError(str(error)) from None


def _decoder(encoding: str | None, head: bytes) -> codecs.IncrementalDecoder:
    encoding = encoding or _unicode_encoding(head)
    try:
        "".encode(encoding)  # which also refuses codecs that are not for text, such as "hex"
    except (LookupError, ValueError):
        raise MynahError(f"unknown encoding {encoding!r}") from None
    name = codecs.lookup(encoding).name
    if name in ("utf-16", "utf-32") and not any(head.startswith(mark) for mark, _ in _MARKS):
        name += "-le"
    return codecs.getincrementaldecoder(name)()


def _shows_its_encoding(head: bytes) -> bool:
    """UTF-16 has high bytes in most scripts that no UTF-8 text holds."""
    if len(head) >= _LONGEST_HEAD or _unicode_encoding(head) != "utf-8":
        return True
    text, _ = codecs.utf_8_decode(head, "replace")
    return bool(text) and not re.search("[\0-\x08\ufffd]", text)


def _unicode_encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows by the zero high bytes of its spaces and Latin letters.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > 1 + 4 * min(even, odd) + len(head) // 32:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
