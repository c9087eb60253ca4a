"""Write audio to a file, a pipe or a device."""

import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mynah_cluster.audio.encoding import CONTENT_TYPES, Encoder, output_rate
from mynah_cluster.errors import ConfigError, MynahError, quoted
from mynah_cluster.paths import expanded

_SUFFIXES = {"": "wav", "raw": "pcm", "ogg": "opus", "ulaw": "mulaw"} | {
    name: name for name in CONTENT_TYPES
}


class Output(NamedTuple):
    """An open destination for audio."""

    file: BinaryIO
    can_rewrite: bool = False  # whether the header can be replaced once the size is known


def format_of(name: str) -> str:
    suffix = Path(name).suffix.lower().removeprefix(".")
    if suffix not in _SUFFIXES:
        known = ", ".join(f".{each}" for each in CONTENT_TYPES)
        raise ConfigError(f"cannot write .{suffix} files; end the output's name in one of {known}")
    return _SUFFIXES[suffix]


def encoder(audio_format: str, sample_rate: int, is_limited: bool = False) -> Encoder:
    if audio_format not in CONTENT_TYPES:
        known = ", ".join(CONTENT_TYPES)
        raise ConfigError(f"format must be one of {known}, not {quoted(audio_format)}")
    rate = output_rate(audio_format, sample_rate)
    return Encoder(audio_format, sample_rate, rate, is_limited=is_limited)


def write(output: Output, encoder: Encoder, chunks: Iterable[bytes]) -> None:
    """Encode and write the chunks. Each is flushed at once, for a player that reads a pipe."""
    file, size = output.file, 0
    file.write(encoder.header())
    for pcm in chunks:
        size += file.write(encoder.encode(pcm))
        file.flush()
    size += file.write(encoder.flush())
    file.flush()
    if output.can_rewrite:
        file.seek(0)
        file.write(encoder.header(size))


@contextmanager
def replacing(name: str) -> Iterator[Output]:
    """Open a destination. An existing file is replaced only once the new one is complete."""
    with failures_named(name):
        target = expanded(name)
        if name.endswith("/") or (target.exists() and not target.is_file()):
            with open(name, "wb") as file:  # noqa: PTH123  (a pipe or a device; Path drops a slash)
                yield Output(file)
            return
        target = target.resolve()
        partial = target.with_name(f".mynah-{secrets.token_hex(4)}.partial")
        try:
            with partial.open("wb") as file:
                yield Output(file, can_rewrite=True)
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def failures_named(name: str) -> Iterator[None]:
    """Turn an OSError into a MynahError that names the destination."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise MynahError(f"cannot write {name}: {error.strerror}") from None
