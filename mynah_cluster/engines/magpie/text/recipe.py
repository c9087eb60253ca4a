"""The base class and helpers of the tokenizers that mirror NeMo's."""

from collections.abc import Callable, Iterable
from string import ascii_lowercase, ascii_uppercase
from typing import ClassVar, Literal

from msgspec import Struct

from mynah_cluster.engines.magpie.text.extras import Extra
from mynah_cluster.engines.magpie.text.tables import TableStore
from mynah_cluster.text.clean import unicode_form

Case = Literal["upper", "lower", "mixed"]
ReadFile = Callable[[str], str]  # from a reference in the config to that file's text
Transcribe = Callable[[str], Iterable[str]]  # may give symbols that the vocabulary lacks

SPACE = " "
PUNCTUATION = ',.!?-:;/"()[]{}'
RESERVED = ("<pad>", "<oov>")  # the last symbols of a vocabulary


def nemo_class(name: str) -> str:
    return f"nemo.collections.common.tokenizers.text_to_speech.tts_tokenizers.{name}"


class TokenizerSpec(Struct, frozen=True, kw_only=True, tag_field="_target_"):
    """One entry of the config's `text_tokenizers`, with NeMo's fields and defaults.

    A field of the type None is an option that we do not support, so setting it fails validation.
    """

    extra: ClassVar[Extra | None] = None  # needed by `transcriber`; `compile` must work without it

    punct: bool = True
    apostrophe: bool = True
    pad_with_space: bool = False
    space: Literal[" "] = " "
    add_blank_at: None = None
    non_default_punct_list: None = None
    silence: None = None
    text_preprocessing_func: None = None

    def files(self) -> list[str]:
        """Return the references of the files that `compile` reads."""
        return []

    def compile(self, read: ReadFile, store: TableStore) -> list[str]:
        """Store the transcriber's dictionaries, and return the symbols in order of id."""
        raise NotImplementedError

    def transcriber(self, store: TableStore) -> Transcribe:
        """Return the text-to-symbols function, fully loaded so that no request waits for it."""
        raise NotImplementedError

    def spaced(self, symbols: list[str]) -> list[str]:
        """Collapse runs of spaces, and trim and pad the ends."""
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
    return unicode_form("NFC", text).replace("’", "'")
