"""Make sounds, encode them, and decode and measure responses. Samples are float32."""

import io

import av
import numpy as np
import soxr

RATE = 24_000
# For save(): FFmpeg's muxer and encoder for each kind of file.
KINDS = {
    "wav": ("wav", "pcm_s16le"),
    "wav-8": ("wav", "pcm_u8"),
    "wav-24": ("wav", "pcm_s24le"),
    "wav-32": ("wav", "pcm_s32le"),
    "wav-64": ("wav", "pcm_s64le"),
    "wav-float": ("wav", "pcm_f32le"),
    "wav-double": ("wav", "pcm_f64le"),
    "wav-mulaw": ("wav", "pcm_mulaw"),
    "wav-alaw": ("wav", "pcm_alaw"),
    "wav-adpcm": ("wav", "adpcm_ms"),
    "w64": ("w64", "pcm_s16le"),
    "aiff": ("aiff", "pcm_s16be"),
    "caf": ("caf", "pcm_s16le"),
    "au": ("au", "pcm_s16be"),
    "flac": ("flac", "flac"),
    "wv": ("wv", "wavpack"),
    "mp3": ("mp3", "libmp3lame"),
    "aac": ("adts", "aac"),
    "m4a": ("ipod", "aac"),
    "m4a-alac": ("ipod", "alac"),
    "mp4": ("mp4", "aac"),
    "mov": ("mov", "pcm_s16le"),
    "opus": ("ogg", "libopus"),
    "vorbis": ("ogg", "vorbis"),
    "webm": ("webm", "libopus"),
    "mka": ("matroska", "flac"),
    "wma": ("asf", "wmav2"),
}
_LOSSY = {"libmp3lame", "aac", "libopus", "wmav2"}
_RAW = {"pcm": "s16le", "mulaw": "mulaw", "alaw": "alaw"}


def tone(seconds=1.0, rate=RATE, hertz=440, peak=0.5):
    time = np.arange(round(seconds * rate)) / rate
    return (peak * np.sin(2 * np.pi * hertz * time)).astype(np.float32)


def speech_like(seconds=3.0, rate=RATE, hertz=140, peak=0.5):
    """Make a harmonic tone with vibrato and a little noise, in four syllables a second."""
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * hertz * time + 0.5 * np.sin(2 * np.pi * 3 * time)
    buzz = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 13))
    breath = 0.02 * np.random.default_rng(0).standard_normal(len(time))
    sound = (buzz + breath) * (0.1 + np.sin(4 * np.pi * time) ** 2)
    return (sound * peak / np.abs(sound).max()).astype(np.float32)


def silence(seconds, rate=RATE):
    return np.zeros(round(seconds * rate), np.float32)


class _Pipe(io.BytesIO):
    """A file that cannot seek."""

    def seekable(self):
        return False


def save(samples, kind="wav", rate=RATE, *, live=False, picture=None, title=None, **options):
    """Encode mono samples, or a row per channel, as a file's bytes. Options go to the muxer.

    `live` writes as a recorder does, unable to go back and fill in sizes. `picture` names the
    codec of a video track, which in an mp3 is cover art.
    """
    muxer, codec = KINDS[kind]
    rows = np.atleast_2d(samples).astype(np.float32)
    if codec == "vorbis" and len(rows) == 1:  # FFmpeg's own encoder does only stereo
        rows = np.vstack([rows, rows])
    layout = {1: "mono", 2: "stereo"}.get(len(rows), f"{len(rows)} channels")
    file = _Pipe() if live else io.BytesIO()
    with av.open(file, "w", muxer, container_options={"fflags": "+bitexact", **options}) as out:
        if title:
            out.metadata["title"] = title
        video = out.add_stream(picture, 1, width=64, height=64) if picture else None
        track = out.add_stream(codec, rate, {"strict": "experimental"}, layout=layout)
        if codec in _LOSSY:
            track.bit_rate = 48_000 * len(rows)
        if video:
            video.pix_fmt = video.codec.video_formats[0].name
            out.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))))
            out.mux(video.encode(None))
        for start in range(0, rows.shape[1], 4096):
            mixed = rows[:, start : start + 4096].T.reshape(1, -1).copy()
            frame = av.AudioFrame.from_ndarray(mixed, "flt", layout)
            frame.sample_rate, frame.pts = rate, start
            out.mux(track.encode(frame))
        out.mux(track.encode(None))
    return file.getvalue()


def decode(data, audio_format=None, rate=RATE):
    """Decode a mono response at `rate`. A raw format must be named, and be at that rate."""
    raw = _RAW.get(audio_format)
    options = {"sample_rate": str(rate)} if raw else {"err_detect": "crccheck+explode"}
    with av.open(io.BytesIO(data), "r", raw, options) as file:
        to_floats = av.AudioResampler("flt", threads=1)
        frames = [out for frame in file.decode(audio=0) for out in to_floats.resample(frame)]
    if not frames:
        return silence(0)
    samples, found = np.concatenate([frame.to_ndarray()[0] for frame in frames]), frames[0].rate
    return samples if found == rate else soxr.resample(samples, found, rate)


def pitch(samples, rate=RATE):
    """Return the strongest frequency in Hz, which in this module's sounds is the fundamental."""
    size = max(len(samples), 4 * rate)
    spectrum = np.abs(np.fft.rfft(samples * np.hanning(len(samples)), size))
    return spectrum.argmax() * rate / size


def decibels(samples):
    """Return the RMS level in dBFS."""
    return 10 * np.log10(np.mean(np.square(samples, dtype=np.float64)) + 1e-20)
