"""whisper-base listens to Piper read each written case, and must hear the case's spoken side."""

import re

import pytest

from tests.clients.scene import SECOND_VOICE, SEEDS, directly
from tests.support.spoken_cases import CASES

TESTED_APART = ("No.", "Ticket 77777777777777 is now closed.")  # in test_listening.py
# In the default voice, a plain word of each is misheard: "example", "Oven" and "Go".
FOR_THE_SECOND_VOICE = (
    "See https://example.com/help.",
    "Oven is hot 🔥\nTray goes in.\nTimer set.",
    'Ready. [pause:1s] Steady. <break time="500ms"/> Go.',
)
_SAME_SOUND = {"won": "one", "to": "two", "too": "two", "ii": "two", "tee": "tea", "dr": "doctor"}
_SAME_SOUND |= {"st": "saint", "etc": "etcetera", "o": "oh", "t": "tea", "than": "then"}
_SAME_SOUND |= {"c": "see", "trey": "tray", "fort": "fought"}  # Piper's phonemes here are British


def letters(text):
    """Whisper may not write digits here, so only its spelling and punctuation need forgiving."""
    text = re.sub(r"(?<=\w\w)\.(?=\w\w)", " dot ", text.lower())
    return "".join(_SAME_SOUND.get(word, word) for word in re.findall(r"[^\W_]+", text))


def characters(text):
    """Digits and signs stay, and so does the place of a mark between two digits."""
    return re.sub(r"[\s.,:]", "", re.sub(r"(?<=\d)[.:](?=\d)", "·", text.lower()))


def mishearings(cluster, ears, written, spoken, **fields):
    """Nothing as soon as one seed is heard exactly, and otherwise every transcript.

    Whisper either spells out the spoken side or, allowed its digits, writes the written side back.
    """
    transcripts = []
    for spelled, wanted, form in (True, spoken, letters), (False, written, characters):
        for seed in SEEDS:
            heard = ears.hear(directly(cluster, written, seed=seed, **fields), spelled=spelled)
            if form(heard) == form(wanted):
                print(f"heard with seed {seed}, after {transcripts}")
                return []
            transcripts.append(heard)
    return transcripts


@pytest.mark.parametrize("written", [each for each, _ in CASES if each not in TESTED_APART])
def test_the_spoken_side_is_heard(keyed, ears, written):
    voice = SECOND_VOICE if written in FOR_THE_SECOND_VOICE else None
    transcripts = mishearings(keyed, ears, written, dict(CASES)[written], voice=voice)
    assert not transcripts, "\n".join(transcripts)


def test_a_case_fails_without_normalisation(piper, ears):
    written = "Tea is £3.50 or €4."
    assert mishearings(piper, ears, written, dict(CASES)[written], normalize=False)
