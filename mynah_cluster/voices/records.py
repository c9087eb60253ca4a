"""Encode and decode the files of a stored voice. Later releases must read every format here."""

import struct
import zlib

import msgspec
from msgspec import Struct

from mynah_cluster.catalog import SampleKind
from mynah_cluster.voices.samples import Sample, key_of

FORMAT = 1
TRANSCRIPT_FORMAT = 2  # adds `transcript`. A voice without one stays in format 1, for old releases
RECORD = "voice.json"
SAMPLE_FILES: dict[SampleKind, str] = {"clip": "clip.wav", "export": "export.safetensors"}
_CLIP_RATE = 24_000  # part of the format, whatever rate later clips are read at
_IEEE_FLOAT = 3
_WAV_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")


class StoredVoice(Struct, frozen=True, kw_only=True):
    """A cloned voice's record, as stored in voice.json."""

    format: int = FORMAT
    name: str
    kind: SampleKind
    sha256: str  # of the sample: a clip's floats, or an export's whole file
    model: str  # the model that cloned it, which is preferred when a request allows several
    frames: int
    created_at: int
    consent: str | None = None
    transcript: str | None = None

    @property
    def key(self) -> str:
        return key_of(self.sha256, self.transcript)


class _Versioned(Struct):
    """Only a record's format number, which is checked before the rest is decoded."""

    format: int


def encode_record(voice: StoredVoice) -> bytes:
    fields = msgspec.structs.asdict(voice)
    if voice.format == FORMAT:
        del fields["transcript"]
    return msgspec.json.format(msgspec.json.encode(fields)) + b"\n"


def decode_record(data: bytes) -> StoredVoice:
    """Parse voice.json, or raise ValueError with the reason."""
    data = data.removeprefix(b"\xef\xbb\xbf")
    try:
        found = msgspec.json.decode(data, type=_Versioned).format
        if found not in (FORMAT, TRANSCRIPT_FORMAT):
            known = f"formats {FORMAT} and {TRANSCRIPT_FORMAT}"
            raise ValueError(f"it has format {found}, and this release reads {known}")
        return msgspec.json.decode(data, type=StoredVoice)
    except msgspec.DecodeError as error:
        raise ValueError(f"{RECORD} is damaged: {error}") from None


def encode_sample(sample: Sample) -> bytes:
    """Return a sample's file. A clip is a WAV, so that its owner can listen to what was kept."""
    if sample.kind == "export":
        return sample.data
    size = len(sample.data)
    layout = b"fmt ", 16, _IEEE_FLOAT, 1, _CLIP_RATE, 4 * _CLIP_RATE, 4, 32
    return _WAV_HEADER.pack(b"RIFF", size + 36, b"WAVE", *layout, b"data", size) + sample.data


def decode_sample(voice: StoredVoice, data: bytes) -> Sample:
    """Parse a sample's file, or raise ValueError if its hash is not the record's."""
    data = data if voice.kind == "export" else data[_WAV_HEADER.size :]
    sample = Sample(voice.kind, data, transcript=voice.transcript)
    if sample.digest != voice.sha256:
        raise ValueError(f"{SAMPLE_FILES[voice.kind]} is not the file that was stored")
    return sample


def encode_state(state: bytes) -> bytes:
    return state + zlib.crc32(state).to_bytes(4)


def decode_state(data: bytes) -> bytes | None:
    """Return the state without its checksum, or None if it is damaged."""
    state = data[:-4]
    return state if state and zlib.crc32(state).to_bytes(4) == data[-4:] else None
