"""Text to phoneme ids. The only module that imports `piper-tts`, which is under the GPL."""

import logging
import re
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from piper import PhonemeType, PiperConfig, PiperVoice

from mynah_cluster.engines import cache
from mynah_cluster.engines.piper.punctuation import with_audible_pauses, with_firm_pauses
from mynah_cluster.engines.piper.words import phoneme_ranges
from mynah_cluster.errors import ModelError, first_line

_EXTRAS = {"pinyin": "zh", "japanese": "ja", "thai": "th"}
_RAW_PHONEMES = re.compile(r"\[(?=\[)")

# It would log the characters of users' text that a voice lacks.
logging.getLogger("piper").setLevel(logging.ERROR)


class Phonemizer:
    def __init__(self, config: Mapping[str, Any]) -> None:
        """Raises ModelError unless this voice's language can be phonemised here."""
        kind = config.get("phoneme_type", "espeak")
        try:
            parsed = PiperConfig.from_dict(dict(config))
            self._voice = PiperVoice(session=None, config=parsed, download_dir=cache.root())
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
        """One utterance, even where espeak sees a sentence end that is none, as after "Dr."."""
        if self._voice.config.phoneme_type == PhonemeType.ESPEAK:
            return with_firm_pauses(self._phonemized(with_audible_pauses(text)))
        return self._phonemized(text)

    def _phonemized(self, text: str) -> list[str]:
        # Piper reads [[this]] as raw phonemes, but a user's text is text.
        sentences = self._voice.phonemize(_RAW_PHONEMES.sub("[ ", text))
        return [phoneme for sentence in sentences for phoneme in (" ", *sentence)][1:]

    def ids(self, text: str) -> list[int]:
        return self._voice.phonemes_to_ids(self.phonemes(text))

    def word_ids(self, text: str) -> list[range] | None:
        """The places in `ids(text)` of each of its words. None if ids are laid out otherwise."""
        config = self._voice.config
        if config.phoneme_type not in (PhonemeType.ESPEAK, PhonemeType.TEXT):
            return None
        phonemes, table = self.phonemes(text), config.phoneme_id_map
        # A pad follows the opening id and each phoneme. A phoneme that the voice lacks has no id.
        pad = len(table["_"])
        sizes = (len(table[each]) + pad if each in table else 0 for each in phonemes)
        places = list(accumulate(sizes, initial=len(table["^"]) + pad))
        ranges = phoneme_ranges([self.phonemes(word) for word in text.split()], phonemes)
        return [range(places[each.start], places[each.stop]) for each in ranges]
