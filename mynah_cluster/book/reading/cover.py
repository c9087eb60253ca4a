"""Check a cover image."""

import io
from contextlib import suppress
from pathlib import Path

import av

from mynah_cluster.book.document import Cover
from mynah_cluster.errors import MynahError

MAX_BYTES = 16 << 20
_MAX_PIXELS = 50_000_000
# A file's first bytes, and FFmpeg's demuxer and codec for it. Players know no other kinds.
_KINDS = {b"\xff\xd8\xff": ("jpeg_pipe", "mjpeg"), b"\x89PNG": ("png_pipe", "png")}


def read(path: Path) -> Cover:
    try:
        with path.open("rb") as file:
            return parse(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise MynahError(f"cannot read the cover {path}: {error.strerror}") from None


def parse(data: bytes, name: str) -> Cover:
    if len(data) > MAX_BYTES:
        raise MynahError(f"the cover {name} is larger than the limit of {MAX_BYTES >> 20} MiB")
    if not (kind := next((_KINDS[start] for start in _KINDS if data.startswith(start)), None)):
        raise MynahError(f"the cover {name} is not a JPEG or PNG image")
    demuxer, codec = kind
    options = {"max_pixels": str(_MAX_PIXELS)}
    with suppress(av.FFmpegError), av.open(io.BytesIO(data), "r", demuxer, options) as image:
        picture = image.streams.video[0]
        if 0 < picture.width * picture.height <= _MAX_PIXELS:
            return Cover(data, codec, picture.width, picture.height)
    raise MynahError(f"the cover {name} is damaged, or has over {_MAX_PIXELS:,} pixels")
