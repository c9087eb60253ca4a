"""What NeMo's tokenizers have in common. A recipe is one entry of the config's text_tokenizers."""

import unicodedata
from collections.abc import Callable, Iterable
from string import ascii_lowercase, ascii_uppercase
from typing import ClassVar, Literal

from msgspec import Struct

from mynah_cluster.engines.magpie.text.extras import Extra
from mynah_cluster.engines.magpie.text.tables import TableStore

Case = Literal["upper", "lower", "mixed"]
ReadFile = Callable[[str], str]  # from a reference in the config to that file's text
Transcribe = Callable[[str], Iterable[str]]  # may give symbols that the vocabulary lacks

SPACE = " "
PUNCTUATION = ',.!?-:;/"()[]{}'
RESERVED = ("<pad>", "<oov>")  # end a vocabulary


def nemo_class(name: str) -> str:
    return f"nemo.collections.common.tokenizers.text_to_speech.tts_tokenizers.{name}"


class TokenizerSpec(Struct, frozen=True, kw_only=True, tag_field="_target_"):
    """The fields and their defaults are NeMo's. One typed None is an option that we lack."""

    extra: ClassVar[Extra | None] = None  # what `transcriber` needs; `compile` must do without

    punct: bool = True
    apostrophe: bool = True
    pad_with_space: bool = False
    space: Literal[" "] = " "
    add_blank_at: None = None
    non_default_punct_list: None = None
    silence: None = None
    text_preprocessing_func: None = None

    def files(self) -> list[str]:
        """The references that `compile` will read."""
        return []

    def compile(self, read: ReadFile, shelf: TableStore) -> list[str]:
        """Shelve what the transcriber will look up, and return the symbols in the order of ids."""
        raise NotImplementedError

    def transcriber(self, shelf: TableStore) -> Transcribe:
        """Does all its loading now, so that no sentence waits for it."""
        raise NotImplementedError

    def spaced(self, symbols: list[str]) -> list[str]:
        """The final form of a text's known symbols."""
        before = [SPACE, *symbols]
        pairs = zip(before, symbols, strict=False)
        return self.with_ends([each for last, each in pairs if not last == each == SPACE])

    def with_ends(self, symbols: list[str]) -> list[str]:
        end = len(symbols)
        while end and symbols[end - 1] == SPACE:
            end -= 1
        return [SPACE, *symbols[:end], SPACE] if self.pad_with_space else symbols[:end]

    def marks(self, punctuation: Iterable[str]) -> list[str]:
        return [*("'" if self.apostrophe else ""), *(punctuation if self.punct else "")]


def cased(text: str, case: Case) -> str:
    return text.upper() if case == "upper" else text.lower() if case == "lower" else text


def ascii_letters(case: Case) -> str:
    return ascii_uppercase * (case != "lower") + ascii_lowercase * (case != "upper")


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("’", "'")
