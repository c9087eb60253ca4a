"""Decode an untrusted audio file incrementally. Importing this module loads PyAV."""

import io
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from typing import NamedTuple

import av
import numpy as np
import soxr
from av.codec.codec import UnknownCodecError
from av.container import InputContainer
from av.stream import Discard
from numpy.typing import NDArray

# FFmpeg's names. None of these is a playlist; mov covers mp4 and m4a, and matroska covers webm.
_CONTAINERS = "aac,aiff,amr,asf,au,caf,flac,matroska,mov,mp3,ogg,w64,wav,wv"
_RATES = range(1_000, 768_001)
_MAX_CHANNELS = 64
# A small file can decode to any amount of work. Real ones stay far below these.
_MAX_VALUES = 100_000_000
_MAX_PACKETS = 50_000
_MAX_FORMAT_CHANGES = 100
_MAX_AMPLITUDE = 2.0**31  # floats are sometimes on an integer's scale; squares must stay finite
_PIECE_SECONDS = 0.5
_INVERTED_CORRELATION = -0.5  # below this, a channel counts as having inverted polarity
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class NotAudioError(Exception):
    """The file cannot be decoded. The message gives the reason, for the user."""


class TooMuchWorkError(Exception):
    """Decoding stopped at a work limit, before the end of the file."""


class Piece(NamedTuple):
    """A run of decoded mono samples."""

    samples: NDArray[np.float32]
    step: float  # the file's quantisation step, or 0 for floats


class _Layout(NamedTuple):
    """The sample format of a frame."""

    rate: int
    channels: int
    sample_type: str

    @property
    def step(self) -> float:
        kind = np.dtype(self.sample_type)
        return 0.0 if kind.kind == "f" else 2.0 ** (1 - 8 * kind.itemsize)


def decode(data: bytes, sample_rate: int) -> Iterator[Piece]:
    """Yield the file's audio as mono at this rate. Only what the caller consumes is decoded."""
    with _open(data) as container:
        for changes, (layout, frames) in enumerate(groupby(_frames(container), _layout)):
            if changes > _MAX_FORMAT_CHANGES:
                raise TooMuchWorkError
            mono = _mixed_down(_grouped(frames, layout), layout.channels)
            for samples in _resampled(mono, layout.rate, sample_rate):
                yield Piece(samples, layout.step)


class _Upload(io.BytesIO):
    """An in-memory file with no name, so that FFmpeg detects its format by content alone."""

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return super().seek(offset, whence)
        except (ValueError, OverflowError):  # a broken offset, which PyAV would print
            return -1


def _open(data: bytes) -> InputContainer:
    limits = {
        "format_whitelist": _CONTAINERS,
        "protocol_whitelist": "none",  # no such protocol, so nothing else can be opened
        "codec_whitelist": _audio_decoders(),  # or opening would decode video and cover art
    }
    upload = _Upload(_without_id3(data))
    try:
        return av.open(upload, "r", container_options=limits, metadata_errors="replace")
    except av.FFmpegError:
        raise NotAudioError("it is damaged, or in no known audio format") from None


def _without_id3(data: bytes) -> bytes:
    """Strip an ID3 tag. FFmpeg cannot probe past large cover art, and then assumes mp3."""
    if len(data) < 10 or not data.startswith(b"ID3"):
        return data
    size = sum(byte << 7 * place for place, byte in enumerate(reversed(data[6:10])))
    has_footer = data[5] & 0x10
    return data[size + (20 if has_footer else 10) :]


@cache
def _audio_decoders() -> str:
    def decodes_audio(name: str) -> bool:
        try:
            return av.Codec(name, "r").type == "audio"
        except UnknownCodecError:
            return False

    return ",".join(filter(decodes_audio, av.codecs_available))


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    """Yield decoded frames. Like a player, skip damaged packets and stop at a truncation."""
    track = _audio_track(container)
    values, damaged = 0, False
    try:
        for count, packet in enumerate(container.demux(track)):
            if count > _MAX_PACKETS or values > _MAX_VALUES:
                raise TooMuchWorkError
            try:
                frames = track.decode(packet)
            except av.FFmpegError:
                frames, damaged = [], True
            values += sum(frame.samples * frame.layout.nb_channels for frame in frames)
            yield from frames
    except av.FFmpegError:
        damaged = True
    if damaged and not values:
        raise NotAudioError("its audio is damaged")


def _audio_track(container: InputContainer) -> av.AudioStream:
    track = next((track for track in container.streams.audio if track.codec_context), None)
    if track is None:
        raise NotAudioError("it has no audio track that can be decoded")
    for other in container.streams:
        if other is not track:
            other.discard = Discard.all
    track.codec_context.thread_count = 1
    return track


def _layout(frame: av.AudioFrame) -> _Layout:
    rate, channels = frame.sample_rate, frame.layout.nb_channels
    if rate not in _RATES:
        raise NotAudioError(f"its sample rate is {rate} Hz, outside {_RATES[0]} to {_RATES[-1]}")
    if channels > _MAX_CHANNELS:
        raise NotAudioError(f"it has {channels} channels, and the most is {_MAX_CHANNELS}")
    return _Layout(rate, channels, _SAMPLE_TYPES[frame.format.packed.name])


def _grouped(frames: Iterable[av.AudioFrame], layout: _Layout) -> Iterator[NDArray[np.float32]]:
    """Join frames into pieces long enough to correlate their channels, with a row per channel."""
    held, count = [], 0
    for frame in frames:
        held.append(_floats(frame, layout))
        count += frame.samples
        if count >= _PIECE_SECONDS * layout.rate:
            yield np.hstack(held)
            held, count = [], 0
    if count:
        yield np.hstack(held)


def _floats(frame: av.AudioFrame, layout: _Layout) -> NDArray[np.float32]:
    planes = frame.planes  # one for each channel, or a single interleaved one
    count = frame.samples * layout.channels // len(planes)
    rows = np.array([np.frombuffer(bytes(plane), layout.sample_type, count) for plane in planes])
    if not frame.format.is_planar:
        rows = rows.reshape(-1, layout.channels).T
    if not layout.step:
        finite = np.where(np.isfinite(rows), rows, 0)
        return np.asarray(finite.clip(-_MAX_AMPLITUDE, _MAX_AMPLITUDE), np.float32)
    centre = 1 if layout.sample_type == "u1" else 0
    return np.asarray(rows * layout.step - centre, np.float32)


def _mixed_down(
    pieces: Iterable[NDArray[np.float32]], channels: int
) -> Iterator[NDArray[np.float32]]:
    """Average the channels, after inverting any that would cancel the loudest."""
    signs = np.ones((channels, 1), np.float32)
    for piece in pieces:
        if channels == 1:
            yield piece[0]
            continue
        centred = signs * (piece - piece.mean(axis=1, keepdims=True))
        norms = np.sqrt(np.square(centred).sum(axis=1))
        loudest = norms.argmax()
        products = (centred * centred[loudest]).sum(axis=1)
        signs[products < _INVERTED_CORRELATION * norms * norms[loudest]] *= -1
        yield (signs * piece).mean(axis=0)


def _resampled(
    pieces: Iterable[NDArray[np.float32]], source_rate: int, sample_rate: int
) -> Iterator[NDArray[np.float32]]:
    if source_rate == sample_rate:
        yield from pieces
        return
    stream = soxr.ResampleStream(source_rate, sample_rate, 1)
    yield from map(stream.resample_chunk, pieces)
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)
