"""Convert text to a Piper voice's phoneme ids."""

import re
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from mynah_cluster.engines import cache
from mynah_cluster.engines.espeak import PiperFrontEnd
from mynah_cluster.engines.piper import transcriptions
from mynah_cluster.engines.piper.punctuation import with_audible_pauses, with_firm_pauses
from mynah_cluster.engines.piper.words import phoneme_ranges
from mynah_cluster.errors import ModelError, first_line
from mynah_cluster.text.clean import unicode_form
from mynah_cluster.text.markup import ipa

_EXTRAS = {"pinyin": "zh", "japanese": "ja", "thai": "th"}
_RAW_PHONEMES = re.compile(r"\[(?=\[)")
_KINDS_WITH_WORDS = ("espeak", "text")


def locates_words(config: Mapping[str, Any]) -> bool:
    """Whether a voice's phonemes are of a type in which `word_ids` can find the words."""
    return _kind(config) in _KINDS_WITH_WORDS


def ipa_symbols(config: Mapping[str, Any]) -> str:
    """Return the symbols in which a word may be given to a voice. Only espeak's are IPA."""
    return ipa.among("".join(config["phoneme_id_map"]) + "ɝ") if _kind(config) == "espeak" else ""


def _kind(config: Mapping[str, Any]) -> str:
    # Some published configs have the name of Piper's enum member, "PhonemeType.ESPEAK".
    return str(config.get("phoneme_type", "espeak")).removeprefix("PhonemeType.").lower()


class Phonemizer:
    """Converts text to one voice's phonemes and ids, and locates its words among them."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        """Start the phonemiser, or raise ModelError if it cannot run for this voice."""
        kind, self._clusters = _kind(config), config.get("vowel_clusters") or ()
        try:
            self._front_end = PiperFrontEnd({**config, "phoneme_type": kind}, cache.root())
            self.ids("a")
        except ImportError:
            raise ModelError(
                f"its {kind} phonemes need more packages: "
                f"pip install 'piper-tts[{_EXTRAS.get(kind, kind)}]'"
            ) from None
        except KeyError as error:
            raise ModelError(f"it has no {error}") from None
        except Exception as error:
            raise ModelError(f"its phonemiser does not start: {first_line(error)}") from None

    def phonemes(self, text: str) -> list[str]:
        """Phonemise a text as one utterance, even where espeak splits it, as after "Dr."."""
        if self._front_end.kind == "espeak":
            text = with_audible_pauses(text)
            return with_firm_pauses(
                transcriptions.phonemized(text, self._phonemized, self._clusters)
            )
        if self._front_end.kind == "text":
            text = "".join(map(self._in_known_case, unicode_form("NFD", text)))
        return self._phonemized(text)

    def _in_known_case(self, letter: str) -> str:
        """Fold a letter's case unless the voice has an id for it. Older voices have no capitals."""
        known = (each for each in (letter, letter.lower()) if each in self._front_end.id_map)
        return next(known, letter.casefold())

    def _phonemized(self, text: str) -> list[str]:
        # Piper reads [[this]] as raw phonemes, but a user's text is text.
        sentences = self._front_end.sentences(_RAW_PHONEMES.sub("[ ", text))
        return [phoneme for sentence in sentences for phoneme in (" ", *sentence)][1:]

    def ids(self, text: str) -> list[int]:
        return self._front_end.ids(self.phonemes(text))

    def word_ids(self, text: str) -> list[range] | None:
        """Return each word's range in `ids(text)`, or None for an unsupported phoneme type."""
        if self._front_end.kind not in _KINDS_WITH_WORDS:
            return None
        phonemes, table = self.phonemes(text), self._front_end.id_map
        # A pad follows the BOS id and each phoneme. A phoneme that the voice lacks has no id.
        pad = len(table["_"])
        sizes = (len(table[each]) + pad if each in table else 0 for each in phonemes)
        places = list(accumulate(sizes, initial=len(table["^"]) + pad))
        ranges = phoneme_ranges([self.phonemes(word) for word in text.split()], phonemes)
        return [range(places[each.start], places[each.stop]) for each in ranges]
