"""Wrap the phonemisers of `piper-tts` and espeak-ng. No other module imports that GPL package."""

import ctypes
import logging
import re
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from piper import PiperConfig, PiperVoice, espeakbridge
from piper.phonemize_espeak import ESPEAK_DATA_DIR

from mynah_cluster.engines import espeak_input

Clause = tuple[str, str, bool]  # its phonemes, its last mark, and whether it ends a sentence

# espeak has one current voice for the whole process, and every engine in it sets its own.
_LOCK = threading.Lock()

_LANGUAGE_SWITCH = re.compile(r"\([^)]*\)")
# espeak keeps its reader of foreign words, whose guess at the tense of "read" would depend on
# earlier texts. Words in two more languages, Georgian and Armenian, make it start a new one.
_OTHER_LANGUAGES = "და եւ"
_BY_CHARACTER, _UTF8 = 1, 1  # POS_CHARACTER and espeakCHARS_UTF8, from speak_lib.h

# Its warnings about unknown phonemes would put users' text in the log.
logging.getLogger("piper").setLevel(logging.ERROR)


class _GuardedBridge:
    """Wraps the functions of Piper's `espeakbridge`, so that no text can harm the process."""

    def __init__(self) -> None:
        self._initialize = espeakbridge.initialize
        self._set_voice = espeakbridge.set_voice
        self._get_phonemes = espeakbridge.get_phonemes
        self._synthesize = getattr(ctypes.CDLL(espeakbridge.__file__), "espeak_ng_Synthesize", None)
        self._voice: str | None = None

    def initialize(self, data_folder: str, /) -> None:
        self._voice = None
        self._initialize(data_folder)

    def set_voice(self, voice: str, /) -> None:
        # Piper sets the voice for every text. Each change queues 1.3 kB that only synthesis frees,
        # and a worker with several languages changes it all the time, so synthesise an empty text.
        if voice != self._voice:
            self._voice = None
            self._set_voice(voice)
            self._voice = voice
            if self._synthesize:
                self._synthesize(b"", ctypes.c_size_t(1), 0, _BY_CHARACTER, 0, _UTF8, None, None)

    def get_phonemes(self, text: str, /) -> list[Clause]:
        clauses: list[Clause] = []
        for part in espeak_input.parts(text):
            clauses += self._clauses(part)
            # espeak keeps the last dot of "Wait..", and would say "dot" before the next text.
            self._clauses("")
        if any(_LANGUAGE_SWITCH.search(phonemes) for phonemes, _, _ in clauses):
            self._clauses(_OTHER_LANGUAGES)
        return clauses

    def _clauses(self, text: str) -> list[Clause]:
        clauses: list[Clause] = self._get_phonemes(text)
        # The bridge never releases its own reference to a clause. Counting finds out whether this
        # build does, by comparison with an object that only a list holds.
        control = [object()]
        if clauses and sys.getrefcount(clauses[0]) == sys.getrefcount(control[0]) + 1:
            for clause in clauses:
                ctypes.pythonapi.Py_DecRef(ctypes.py_object(clause))
        return clauses


# Replaced in the module, since Piper changes a text (it adds Arabic's vowels) before it calls them.
_GUARDED = _GuardedBridge()
for _name in ("initialize", "set_voice", "get_phonemes"):
    setattr(espeakbridge, _name, getattr(_GUARDED, _name))


class PiperFrontEnd:
    """Piper's own text-to-id pipeline, for the voice that a config file describes."""

    def __init__(self, config: Mapping[str, Any], download_folder: Path) -> None:
        parsed = PiperConfig.from_dict(dict(config))
        self._voice = PiperVoice(session=None, config=parsed, download_dir=download_folder)
        self.kind: str = parsed.phoneme_type.value  # such as "espeak", "text" or "pinyin"
        self.id_map: Mapping[str, Sequence[int]] = parsed.phoneme_id_map
        self._own_lock = threading.Lock()

    def sentences(self, text: str) -> list[list[str]]:
        """Return the phonemes of each sentence."""
        # The other kinds take seconds to start, which must not hold up a worker's other models.
        with _LOCK if self.kind == "espeak" else self._own_lock:
            return self._voice.phonemize(text)

    def ids(self, phonemes: list[str]) -> list[int]:
        return self._voice.phonemes_to_ids(phonemes)


def ipa(texts: Iterable[str], voice: str) -> list[str]:
    """Convert each text to IPA, with stress marks and spaces but no punctuation."""
    with _LOCK:
        _initialize()
        espeakbridge.set_voice(voice)
        clauses = [espeakbridge.get_phonemes(text) for text in texts]
    joined = (" ".join(phonemes for phonemes, _, _ in each) for each in clauses)
    return [" ".join(_LANGUAGE_SWITCH.sub("", each).split()) for each in joined]


@cache
def _initialize() -> None:
    espeakbridge.initialize(str(ESPEAK_DATA_DIR))
