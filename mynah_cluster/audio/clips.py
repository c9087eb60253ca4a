"""Decode and clean an uploaded recording into the prompt that a voice is cloned from."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.errors import RequestError

CLIP_RATE = 24_000
_MIN_SECONDS = 1
_MIN_ANALYSED_SECONDS = 3  # so that a lead-in cannot make the shortest prompt seem too short
_MAX_SILENCE_SECONDS = 60  # how far into a file the start of speech is looked for
_KEPT_SILENCE_SECONDS = 1  # a lead-in up to this long is left alone
_LEAD_IN_SECONDS = 0.2  # what remains of a longer one

# A window's level is its RMS without DC. A clip's level is the lowest among its loudest 200 ms of
# windows, so that a click cannot raise it.
_WINDOW = CLIP_RATE // 50
_LOUDEST_WINDOWS = 10
_SILENT_LEVEL = 10 ** (-75 / 20)
_QUIET_LEVEL = 10 ** (-35 / 20)
_TARGET_LEVEL = 10 ** (-18 / 20)
_BACKGROUND_RATIO = 10 ** (-30 / 20)  # relative to the clip's level
_CLICK_RATIO = 10 ** (20 / 20)  # relative to the clip's level
_SUSTAINED_WINDOWS = 5  # in a row, so that the click of a record button is not taken for speech
_MIN_GAIN = 10 ** (1 / 20)
_OVERLOADED_PEAK = 2.0  # lossy codecs overshoot full scale, but not this far
_SAFE_PEAK = 0.9


@dataclass(frozen=True)
class Clip:
    """A cleaned recording, and what was done to it."""

    samples: NDArray[np.float32]  # mono, at CLIP_RATE
    notes: tuple[str, ...]  # a sentence for the user about each thing that was changed
    cut: bool  # whether the recording was longer than the part that is used


def read_clip(data: bytes, seconds: float) -> Clip:
    """Decode up to `seconds` of an audio file. An ordinary clip's samples are not altered."""
    wanted = round(seconds * CLIP_RATE)
    analysed = max(wanted, _MIN_ANALYSED_SECONDS * CLIP_RATE)
    decoded, floor, has_more = _decode_start(data, analysed)
    _require_length(len(decoded), "the clip is")
    start = _prompt_start(decoded, floor)
    samples = decoded[start : start + wanted]
    level = _level(samples)
    if level < floor:
        searched = f"the first {_seconds(len(decoded))} s of the clip are" if has_more else ""
        problem = f"{searched or 'the clip is'} silent; send a recording of someone speaking"
        raise _clip_error("silent_clip", problem)
    first, last = _sound_span(decoded[start : start + analysed], floor)
    _require_length(last - first, "without the silence around it, the clip is")

    notes = []
    if start:
        notes.append(f"The first {_seconds(start)} s were silence, and were dropped.")
    if cut := has_more or len(decoded) > start + wanted:
        notes.append(f"The clip was cut to {_seconds(len(samples))} s.")
    if (softened := _without_clicks(samples, level)) is not None:
        samples = softened
        notes.append("Clicks far louder than the speech were turned down.")
    if (gain := _gain(samples, level)) != 1:
        samples = (samples - samples.mean()) * np.float32(gain)
        was, now = ("very quiet", "louder") if gain > 1 else ("far over full scale", "quieter")
        decibels = abs(20 * math.log10(gain))
        notes.append(f"The clip was {was}, and was made {decibels:.0f} dB {now}.")
    return Clip(samples.copy(), tuple(notes), cut)


def _decode_start(data: bytes, wanted: int) -> tuple[NDArray[np.float32], float, bool]:
    """Decode as much as is needed. Return it, its silence threshold, and whether more follows."""
    from mynah_cluster.audio import decoding  # PyAV is 100 MB of libraries

    pieces, count, floor = [np.zeros(0, np.float32)], 0, _SILENT_LEVEL
    limit = wanted + _MAX_SILENCE_SECONDS * CLIP_RATE
    enough = wanted
    has_more = True
    try:
        for samples, step in decoding.decode(data, CLIP_RATE):
            pieces.append(samples)
            count += len(samples)
            floor = max(floor, step)  # 8-bit dither is louder than quiet 16-bit speech
            if count > limit:
                break
            if count > enough:
                decoded = np.concatenate(pieces)
                # A quiet start may be only room noise before the speech.
                is_speech = _level(decoded) >= _QUIET_LEVEL
                enough = _prompt_start(decoded, floor) + wanted if is_speech else count + wanted
                if count > enough:
                    break
        else:
            has_more = False
    except decoding.TooMuchWorkError:
        pass
    except decoding.NotAudioError as error:
        advice = "send wav, mp3, m4a, flac, ogg, webm or the like"
        raise _clip_error("not_audio", f"the file is not usable audio: {error}; {advice}") from None
    return np.concatenate(pieces), floor, has_more


def _window_levels(samples: NDArray[np.float32]) -> NDArray[np.float64]:
    windows = samples[: len(samples) - len(samples) % _WINDOW].reshape(-1, _WINDOW)
    return np.asarray(windows.std(axis=1, dtype=np.float64))


def _level(samples: NDArray[np.float32]) -> float:
    return float(np.sort(_window_levels(samples))[-_LOUDEST_WINDOWS:][0])


def _sound_span(samples: NDArray[np.float32], floor: float) -> tuple[int, int]:
    """Return where the first sustained sound begins and the last one ends."""
    sounding = _window_levels(samples) >= max(floor, _level(samples) * _BACKGROUND_RATIO)
    runs = np.lib.stride_tricks.sliding_window_view(sounding, _SUSTAINED_WINDOWS)
    starts = np.flatnonzero(runs.all(axis=1))
    if not len(starts):
        return 0, 0
    return int(starts[0]) * _WINDOW, (int(starts[-1]) + _SUSTAINED_WINDOWS) * _WINDOW


def _prompt_start(samples: NDArray[np.float32], floor: float) -> int:
    """Return where the prompt begins: at 0, unless a long silence comes first."""
    onset, _ = _sound_span(samples, floor)
    is_late = onset > _KEPT_SILENCE_SECONDS * CLIP_RATE
    return onset - round(_LEAD_IN_SECONDS * CLIP_RATE) if is_late else 0


def _without_clicks(samples: NDArray[np.float32], level: float) -> NDArray[np.float32] | None:
    """Return the clip with its clicks turned down to its level, or None if it has none.

    The model detects silence relative to the loudest window, so beside a click it would take quiet
    speech for silence.
    """
    centre = np.median(samples)
    centred = np.pad(samples - centre, (0, -len(samples) % _WINDOW))
    levels = _window_levels(centred)
    clicks = levels > level * _CLICK_RATIO
    if not clicks.any():
        return None
    with_edges = np.convolve(clicks, [True, True, True], "same")
    gains = np.where(with_edges, level / np.maximum(levels, level), 1)
    scaled = (centred * gains.repeat(_WINDOW))[: len(samples)]
    return np.asarray(scaled + centre, np.float32)


def _gain(samples: NDArray[np.float32], level: float) -> float:
    """Return the gain for a very quiet or overloaded clip. Any other gets 1."""
    # The model copies its prompt's level, so a usable level is kept.
    peak = float(np.abs(samples - samples.mean()).max())
    if peak > _OVERLOADED_PEAK:
        return _SAFE_PEAK / peak
    if level < _QUIET_LEVEL:
        gain = min(_TARGET_LEVEL / level, _SAFE_PEAK / peak)
        return gain if gain >= _MIN_GAIN else 1
    return 1


def _require_length(count: int, subject: str) -> None:
    if count < _MIN_SECONDS * CLIP_RATE:
        length = count * 100 // CLIP_RATE / 100  # rounded down, so never the minimum itself
        problem = f"{subject} too short: {length:g} s, and the least is {_MIN_SECONDS} s"
        raise _clip_error("clip_too_short", problem)


def _seconds(count: int) -> str:
    return f"{round(count / CLIP_RATE, 1):g}"


def _clip_error(code: str, message: str) -> RequestError:
    return RequestError(message, param="file", code=code)
