"""Convert text to the phonemes that Kokoro was trained on, which are those of `misaki`."""

from mynah_cluster.engines.kokoro.phonemes.languages import LANGUAGES, missing_extras
from mynah_cluster.engines.kokoro.phonemes.phonemizer import (
    Encoded,
    Phonemizer,
    identity,
    ipa_symbols,
    write_tables,
)

__all__ = [
    "LANGUAGES",
    "Encoded",
    "Phonemizer",
    "identity",
    "ipa_symbols",
    "missing_extras",
    "write_tables",
]
