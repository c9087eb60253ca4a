"""Read an uploaded file as the sample that a voice is cloned from."""

import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from mynah_cluster.catalog import ModelCard, SampleKind
from mynah_cluster.errors import RequestError
from mynah_cluster.text.clean import cleaned, is_speakable
from mynah_cluster.voices import exports

MAX_UPLOAD_BYTES = 25 << 20
DEFAULT_SECONDS = 10.0
SHORTEST_SECONDS, LONGEST_SECONDS = 1, 30
MAX_TRANSCRIPT_LENGTH = 1000

# Few, to bound the decoders' memory. In the loop's own pool they would hold up every other job.
_decoding_threads = ThreadPoolExecutor(2, "decode")


@dataclass(frozen=True)
class Sample:
    """The source of a cloned voice: a cleaned clip's float32 samples, or an exported file."""

    kind: SampleKind
    data: bytes = field(repr=False)
    notes: tuple[str, ...] = ()  # a sentence for the user about each change to the clip
    cut: bool = False
    transcript: str | None = None  # the words of a whole clip

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


def key_of(digest: str, transcript: str | None) -> str:
    """Return the key by which workers cache a voice. Its state depends on its transcript too."""
    return hashlib.sha256(f"{digest} {transcript}".encode()).hexdigest() if transcript else digest


def clean_transcript(text: str | None) -> str | None:
    """Return a transcript on one line, or None if it has no words. A long one is refused."""
    if len(text := text or "") > MAX_TRANSCRIPT_LENGTH:
        limit = f"the limit is {MAX_TRANSCRIPT_LENGTH:,}"
        raise RequestError(f"transcript has {len(text):,} characters; {limit}", param="transcript")
    return " ".join(cleaned(text).split()) if is_speakable(text) else None


def seconds_for(card: ModelCard, wanted: float | None, default: float) -> float:
    """Return how much of a recording to read. A transcript is of all of it."""
    return wanted or (LONGEST_SECONDS if card.needs_transcript else default)


def transcribed(sample: Sample, transcript: str | None, card: ModelCard) -> Sample:
    """Add a transcript to a sample, unless that is not the whole of the recording."""
    if not transcript:
        return sample
    if sample.kind == "clip" and not sample.cut:
        return replace(sample, transcript=transcript)
    if card.needs_transcript:
        raise RequestError(
            f"{card.name} needs the whole of a recording, to match its transcript: leave "
            f"`seconds` out, and use one of at most {LONGEST_SECONDS} s",
            param="file",
            code="invalid_voice_file",
        )
    note = "The transcript was not kept, since it needs the whole of a recording."
    return replace(sample, notes=(*sample.notes, note))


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
