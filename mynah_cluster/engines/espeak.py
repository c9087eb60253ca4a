"""espeak-ng, as `piper-tts` bundles it. The only module that imports that GPL package."""

import re
import threading
from collections.abc import Iterable
from functools import cache

from piper import espeakbridge
from piper.phonemize_espeak import ESPEAK_DATA_DIR

# espeak has one current voice for the whole process, and every engine in it sets its own.
LOCK = threading.Lock()

_LANGUAGE_SWITCH = re.compile(r"\([^)]*\)")


def ipa(texts: Iterable[str], voice: str) -> list[str]:
    """Each text in IPA, with stress marks and spaces but no punctuation.

    The caller keeps out what espeak takes as markup ("[[") and long runs of initials, which
    crash it.
    """
    with LOCK:
        _initialize()
        espeakbridge.set_voice(voice)
        clauses = [espeakbridge.get_phonemes(text) for text in texts]
    joined = (" ".join(phonemes for phonemes, _, _ in each) for each in clauses)
    return [" ".join(_LANGUAGE_SWITCH.sub("", each).split()) for each in joined]


@cache
def _initialize() -> None:
    espeakbridge.initialize(str(ESPEAK_DATA_DIR))
