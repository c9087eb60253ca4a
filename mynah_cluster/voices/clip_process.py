"""Decode an uploaded recording in a process of its own, with limits on memory and CPU time.

FFmpeg has no such limits. While it opens a file, a few kilobytes can make it build an index of
gigabytes, and a long list of tags takes quadratic time.
"""

import math
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress

import msgspec
import psutil
from msgspec import Struct

from mynah_cluster.errors import RequestError
from mynah_cluster.host.children import ONE_THREAD

# Both are in addition to what importing the libraries takes.
MAX_BYTES = 256 << 20
MAX_CPU_SECONDS = 5
_MAX_WAIT_SECONDS = 120  # it runs at a low priority, so a busy host makes it slow
_NICENESS = 10


class Decoded(Struct, frozen=True, tag=True):
    """A cleaned clip's float32 samples, and what was done to it."""

    samples: bytes
    notes: tuple[str, ...]
    cut: bool


class _Refused(Struct, frozen=True, tag=True):
    """The error for a file that is not a usable recording."""

    message: str
    code: str


def decode(upload: bytes, seconds: float) -> Decoded:
    """Do what `audio.clips.read_clip` does, in a new process, and wait for it."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(seconds), str(MAX_CPU_SECONDS)],
            input=upload,
            capture_output=True,
            env=os.environ | ONE_THREAD,
            timeout=_MAX_WAIT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        message = f"the host was too busy to decode the file in {_MAX_WAIT_SECONDS} s; try again"
        raise RequestError(message, code="busy", status=503) from None
    if child.returncode > 0:
        raise RuntimeError(f"the decoder failed: {child.stderr.decode(errors='replace')[-2000:]}")
    result: Decoded | _Refused = (
        _over_a_limit()  # it was killed at its CPU limit, or it crashed
        if child.returncode
        else msgspec.msgpack.decode(child.stdout, type=Decoded | _Refused)
    )
    if isinstance(result, _Refused):
        raise RequestError(result.message, param="file", code=result.code)
    return result


def _over_a_limit() -> _Refused:
    return _Refused(
        f"the file is not usable audio: it cannot be decoded in {MAX_CPU_SECONDS} s of CPU time "
        f"and {MAX_BYTES >> 20} MiB of memory; send a plain wav or mp3",
        "not_audio",
    )


def _decode_within_limits(seconds: float, cpu_seconds: int) -> Decoded | _Refused:
    with suppress(OSError):
        os.nice(_NICENESS)
    upload = sys.stdin.buffer.read()
    from mynah_cluster.audio import clips, decoding  # noqa: F401 (loaded ahead of the limits)

    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_CPU, math.ceil(time.process_time()) + cpu_seconds)
    _limit(resource.RLIMIT_AS, psutil.Process().memory_info().vms + MAX_BYTES)
    try:
        clip = clips.read_clip(upload, seconds)
    except RequestError as error:
        return _Refused(str(error), error.code)
    except MemoryError:
        return _over_a_limit()
    return Decoded(clip.samples.astype("<f4").tobytes(), clip.notes, clip.cut)


def _limit(kind: int, value: int) -> None:
    with suppress(ValueError):  # the limit is lower already, or this system has none
        resource.setrlimit(kind, (value, value))


if __name__ == "__main__":
    outcome = _decode_within_limits(float(sys.argv[1]), int(sys.argv[2]))
    sys.stdout.buffer.write(msgspec.msgpack.encode(outcome))
