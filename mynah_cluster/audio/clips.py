"""Turn an uploaded file into the prompt that a voice is cloned from."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.errors import RequestError

CLIP_RATE = 24_000
_SHORTEST_SECONDS = 1
_LONGEST_SILENCE_SECONDS = 60  # how far into a file the start of speech is looked for
_KEPT_SILENCE_SECONDS = 1  # a lead-in up to this long is left alone
_LEAD_IN_SECONDS = 0.2  # what remains of a longer one

# A window's level is its RMS without DC. A clip's is what its loudest 200 ms reach, which no click
# can raise.
_WINDOW = CLIP_RATE // 50
_LOUDEST_WINDOWS = 10
_SILENT_LEVEL = 10 ** (-75 / 20)
_QUIET_LEVEL = 10 ** (-35 / 20)
_ORDINARY_LEVEL = 10 ** (-18 / 20)
_BACKGROUND = 10 ** (-30 / 20)  # of the clip's level
_OVERLOADED_PEAK = 2.0  # lossy codecs overshoot full scale, but not this far
_SAFE_PEAK = 0.9


@dataclass(frozen=True)
class Clip:
    samples: NDArray[np.float32]  # mono, at CLIP_RATE
    notes: tuple[str, ...]  # a sentence for the user about each thing that was changed
    cut: bool


def read_clip(data: bytes, seconds: float) -> Clip:
    """Up to `seconds` of any audio file. An ordinary clip's samples are left exactly alone."""
    wanted = round(seconds * CLIP_RATE)
    heard, floor, goes_on = _listen(data, wanted)
    _require_length(heard, "the clip is")
    start = _start(heard, floor)
    samples = heard[start : start + wanted]
    level = _level(samples)
    if level < floor:
        searched = f"the first {_seconds(len(heard))} s of the clip are" if goes_on else ""
        problem = f"{searched or 'the clip is'} silent; send a recording of someone speaking"
        raise _refusal("silent_clip", problem)
    _require_length(heard[start:], "without its leading silence, the clip is")

    notes = []
    if start:
        notes.append(f"The first {_seconds(start)} s were silence, and were dropped.")
    if cut := goes_on or len(heard) > start + wanted:
        notes.append(f"The clip was cut to {_seconds(len(samples))} s.")
    if (gain := _gain(samples, level)) != 1:
        samples = (samples - samples.mean()) * np.float32(gain)
        was, now = ("very quiet", "louder") if gain > 1 else ("far over full scale", "quieter")
        decibels = abs(20 * math.log10(gain))
        notes.append(f"The clip was {was}, and was made {decibels:.0f} dB {now}.")
    return Clip(samples.copy(), tuple(notes), cut)


def _listen(data: bytes, wanted: int) -> tuple[NDArray[np.float32], float, bool]:
    """As much audio as is needed, the level below which it is silent, and whether there is more."""
    from mynah_cluster.audio import decoding  # PyAV is 100 MB of libraries

    pieces, count, floor = [np.zeros(0, np.float32)], 0, _SILENT_LEVEL
    most = wanted + _LONGEST_SILENCE_SECONDS * CLIP_RATE
    enough = max(wanted, _SHORTEST_SECONDS * CLIP_RATE)
    goes_on = True
    try:
        for samples, step in decoding.decode(data, CLIP_RATE):
            pieces.append(samples)
            count += len(samples)
            floor = max(floor, step)  # 8-bit dither is louder than quiet 16-bit speech
            if count > most:
                break
            if count > enough:
                heard = np.concatenate(pieces)
                # What is quiet so far may prove to be the room before someone speaks.
                is_speech = _level(heard) >= _QUIET_LEVEL
                enough = _start(heard, floor) + wanted if is_speech else count + wanted
                if count > enough:
                    break
        else:
            goes_on = False
    except decoding.TooMuchWorkError:
        pass
    except decoding.NotAudioError as error:
        advice = "send wav, mp3, m4a, flac, ogg, webm or the like"
        raise _refusal("not_audio", f"the file is not usable audio: {error}; {advice}") from None
    return np.concatenate(pieces), floor, goes_on


def _window_levels(samples: NDArray[np.float32]) -> NDArray[np.float64]:
    windows = samples[: len(samples) - len(samples) % _WINDOW].reshape(-1, _WINDOW)
    return np.asarray(windows.std(axis=1, dtype=np.float64))


def _level(samples: NDArray[np.float32]) -> float:
    return float(np.sort(_window_levels(samples))[-_LOUDEST_WINDOWS:][0])


def _start(samples: NDArray[np.float32], floor: float) -> int:
    """Where the prompt begins: at 0, unless a long silence comes first."""
    sounding = _window_levels(samples) >= max(floor, _level(samples) * _BACKGROUND)
    # Five windows in a row, so that the click of a record button is not taken for speech.
    sustained = np.lib.stride_tricks.sliding_window_view(sounding, 5).all(axis=1)
    onset = int(sustained.argmax()) * _WINDOW
    is_late = onset > _KEPT_SILENCE_SECONDS * CLIP_RATE
    return onset - round(_LEAD_IN_SECONDS * CLIP_RATE) if is_late else 0


def _gain(samples: NDArray[np.float32], level: float) -> float:
    """The model copies its prompt's level, so only a level that nobody could want is changed."""
    peak = float(np.abs(samples - samples.mean()).max())
    if peak > _OVERLOADED_PEAK:
        return _SAFE_PEAK / peak
    if level < _QUIET_LEVEL:
        return max(1, min(_ORDINARY_LEVEL / level, _SAFE_PEAK / peak))
    return 1


def _require_length(samples: NDArray[np.float32], subject: str) -> None:
    if len(samples) < _SHORTEST_SECONDS * CLIP_RATE:
        length = len(samples) * 100 // CLIP_RATE / 100  # rounded down, so never the minimum itself
        problem = f"{subject} too short: {length:g} s, and the least is {_SHORTEST_SECONDS} s"
        raise _refusal("clip_too_short", problem)


def _seconds(count: int) -> str:
    return f"{round(count / CLIP_RATE, 1):g}"


def _refusal(code: str, message: str) -> RequestError:
    return RequestError(message, param="file", code=code)
