"""Wrap the phonemisers of `piper-tts` and espeak-ng. No other module imports that GPL package."""

import logging
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from piper import PiperConfig, PiperVoice, espeakbridge
from piper.phonemize_espeak import ESPEAK_DATA_DIR

# espeak has one current voice for the whole process, and every engine in it sets its own.
_LOCK = threading.Lock()

_LANGUAGE_SWITCH = re.compile(r"\([^)]*\)")

# Its warnings about unknown phonemes would put users' text in the log.
logging.getLogger("piper").setLevel(logging.ERROR)


class PiperFrontEnd:
    """Piper's own text-to-id pipeline, for the voice that a config file describes."""

    def __init__(self, config: Mapping[str, Any], download_folder: Path) -> None:
        parsed = PiperConfig.from_dict(dict(config))
        self._voice = PiperVoice(session=None, config=parsed, download_dir=download_folder)
        self.kind: str = parsed.phoneme_type.value  # such as "espeak", "text" or "pinyin"
        self.id_map: Mapping[str, Sequence[int]] = parsed.phoneme_id_map

    def sentences(self, text: str) -> list[list[str]]:
        """Return the phonemes of each sentence."""
        with _LOCK:
            return self._voice.phonemize(text)

    def ids(self, phonemes: list[str]) -> list[int]:
        return self._voice.phonemes_to_ids(phonemes)


def ipa(texts: Iterable[str], voice: str) -> list[str]:
    """Convert each text to IPA, with stress marks and spaces but no punctuation.

    The caller must remove espeak's markup ("[[") and long runs of initials, which crash it.
    """
    with _LOCK:
        _initialize()
        espeakbridge.set_voice(voice)
        clauses = [espeakbridge.get_phonemes(text) for text in texts]
    joined = (" ".join(phonemes for phonemes, _, _ in each) for each in clauses)
    return [" ".join(_LANGUAGE_SWITCH.sub("", each).split()) for each in joined]


@cache
def _initialize() -> None:
    espeakbridge.initialize(str(ESPEAK_DATA_DIR))
