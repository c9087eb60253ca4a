"""Look up English words and their regular inflections in `misaki`'s lexicon."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mynah_cluster.engines import tables
from mynah_cluster.engines.kokoro.phonemes import stress
from mynah_cluster.engines.kokoro.phonemes.languages import misaki_file

_DIALECTS = {False: "us", True: "gb"}
_DOUBLED = re.compile(r"([bdgklmnprstvz])\1$|ck$")
_BEFORE_A_FLAP = "AIOWYiuæɑəɛɪɹʊʌ"
_CLITICS = {"'ll": ("l", "əl"), "'d": ("d", "əd"), "'ve": ("v", "əv"), "'re": ("ɹ", "əɹ")}


def write(folder: Path) -> None:
    """Write one table for each dialect, which is empty without `misaki`."""
    for dialect in _DIALECTS.values():
        entries: dict[str, str] = {}
        for grade in ("silver", "gold"):  # the second overrides the first
            if path := misaki_file(f"{dialect}_{grade}.json"):
                for word, entry in json.loads(path.read_bytes()).items():
                    entries[word] = entry if isinstance(entry, str) else json.dumps(entry)
        tables.write(folder / f"lexicon-{dialect}.sqlite", entries)


class Lexicon:
    """One dialect's pronunciations.

    A heteronym has one for each of some tags, such as "VERB". The `tags` of a look-up are those
    that fit the word where it stands, best first.
    """

    def __init__(self, folder: Path, is_british: bool) -> None:
        self._table = tables.Table(folder / f"lexicon-{_DIALECTS[is_british]}.sqlite")
        self._is_british = is_british
        self._weak_vowel = "ɪ" if is_british else "ᵻ"

    def is_empty(self) -> bool:
        return "the" not in self._table

    def exact(self, word: str, tags: Sequence[str] = ()) -> str | None:
        """Look up exactly this spelling and case."""
        entry: str | None = self._table.get(word)
        if entry is None or not entry.startswith("{"):
            return entry
        by_tag: dict[str, str | None] = json.loads(entry)
        return by_tag[next((tag for tag in tags if tag in by_tag), "DEFAULT")]

    def listed(self, word: str, tags: Sequence[str] = ()) -> str | None:
        """Look up a word as written, in lower case or capitalised."""
        spellings = (word, word.lower(), word.capitalize()) if word[1:].islower() else (word,)
        return next(filter(None, (self.exact(each, tags) for each in spellings)), None)

    def find(self, word: str, tags: Sequence[str] = ()) -> str | None:
        """Look up a word, or else derive it from a listed stem and a regular ending."""
        if found := self.listed(word, tags):
            return found
        for stem, ending in _stems(word):
            found = self.listed(stem, tags if ending in ("s", "'s") else ("VERB",))
            # Before "-ing", a British stem may regain an "r" that its entry does not show.
            if found and not (ending == "ing" and self._is_british and found[-1] in "əː"):
                return self.inflected(found, ending)
        return None

    def inflected(self, stem: str, ending: str) -> str:
        """Add "s", "ed", "ing" or a clitic such as "'ll" to a stem's phonemes."""
        last = stem[-1]
        if ending in _CLITICS:
            sound = _CLITICS[ending][last not in stress.VOWELS]
            return stem + (sound.removesuffix("ɹ") if self._is_british else sound)
        if ending in ("s", "'s"):
            if last in "szʃʒʧʤ":
                return f"{stem}{self._weak_vowel}z"
            return stem + ("s" if last in "ptkfθ" else "z")
        if last == "t" and not self._is_british and stem[-2:-1] in tuple(_BEFORE_A_FLAP):
            stem = f"{stem[:-1]}ɾ"
        if ending == "ing":
            return f"{stress.at_least_secondary(stem)}ɪŋ"
        if last in "td":
            return f"{stem}{self._weak_vowel}d"
        return stem + ("t" if last in "pkfθʃsʧ" else "d")


def split_clitic(word: str) -> tuple[str, str]:
    """Split a word into its stem and its "'s", "'ll" or the like, which may be empty."""
    stem, apostrophe, rest = word.rpartition("'")
    clitic = apostrophe + rest.lower()
    return (stem, clitic) if stem and (clitic == "'s" or clitic in _CLITICS) else (word, "")


def _stems(word: str) -> Iterator[tuple[str, str]]:
    """Yield each stem and ending that this word could consist of, likeliest first."""
    if len(word) > 2 and word.endswith("s") and not word.endswith(("ss", "'s")):
        yield word[:-1], "s"
        if len(word) > 4 and word.endswith("es"):
            yield (f"{word[:-3]}y" if word.endswith("ies") else word[:-2]), "s"
    elif len(word) > 3 and word.endswith("ed"):
        yield word[:-1], "ed"
        if len(word) > 4 and not word.endswith("eed"):
            yield (f"{word[:-3]}y" if word.endswith("ied") else word[:-2]), "ed"
            if _DOUBLED.search(word[:-2]):
                yield word[:-3], "ed"
    elif len(word) > 4 and word.endswith("ing"):
        if len(word) > 5:
            yield word[:-3], "ing"
        yield f"{word[:-3]}e", "ing"
        if _DOUBLED.search(word[:-3]):
            yield word[:-4], "ing"
