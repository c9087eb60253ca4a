"""Read an uploaded file as the sample that a voice is cloned from."""

import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from mynah_cluster.catalog import SampleKind
from mynah_cluster.errors import RequestError
from mynah_cluster.voices import exports

MAX_UPLOAD_BYTES = 25 << 20
DEFAULT_SECONDS = 10.0
SHORTEST_SECONDS, LONGEST_SECONDS = 1, 30

# Few, to bound the decoders' memory. In the loop's own pool they would hold up every other job.
_decoding_threads = ThreadPoolExecutor(2, "decode")


@dataclass(frozen=True)
class Sample:
    """The source of a cloned voice: a cleaned clip's float32 samples, or an exported file."""

    kind: SampleKind
    data: bytes = field(repr=False)
    notes: tuple[str, ...] = ()  # a sentence for the user about each change to the clip
    cut: bool = False

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


def kind_of(upload: bytes) -> SampleKind:
    """Tell an export from a clip. Only safetensors starts with the length of a JSON header."""
    header_bytes = int.from_bytes(upload[:8], "little")
    return "export" if upload[8:9] == b"{" and header_bytes <= MAX_UPLOAD_BYTES else "clip"


def read(upload: bytes, seconds: float = DEFAULT_SECONDS) -> Sample:
    from mynah_cluster.voices import clip_process

    if not upload:
        raise RequestError("the file is empty", param="file", code="not_audio")
    if kind_of(upload) == "export":
        exports.read_header(upload)  # only the model can check the rest
        return Sample("export", upload)
    clip = clip_process.decode(upload, seconds)
    return Sample("clip", clip.samples, clip.notes, clip.cut)


async def read_async(upload: bytes, seconds: float = DEFAULT_SECONDS) -> Sample:
    """Call `read` in a thread. Recordings wait their turn, and exports do not."""
    threads = _decoding_threads if kind_of(upload) == "clip" else None
    loop, waiting = asyncio.get_running_loop(), [upload]
    try:
        return await loop.run_in_executor(threads, lambda: read(waiting.pop(), seconds))
    finally:
        waiting.clear()  # a cancelled call stays in the executor's queue until its turn
