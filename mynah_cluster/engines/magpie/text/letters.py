"""The tokenizers that need no dictionary: UTF-8 bytes, and Arabic's letters."""

import string
from typing import Literal

from mynah_cluster.engines.magpie.text.recipe import (
    PUNCTUATION,
    RESERVED,
    SPACE,
    ReadFile,
    TokenizerSpec,
    Transcribe,
    composed,
    nemo_class,
)
from mynah_cluster.engines.magpie.text.tables import TableStore

_BYTES = [f"0x{byte:02x}" for byte in range(256)]
_END = "</s>"
_SENTINELS = 125
_ARABIC = (
    "ءآأإؤئابةتثجحخدذرزسشصضطظعغفقكلمنهوىي\u064b\u064c\u064d\u064e\u064f\u0650\u0651\u0670\u0652"
)


class Bytes(TokenizerSpec, frozen=True, tag="AutoTokenizer"):
    """ByT5's tokenizer. It appends its own end token, which comes before the model's."""

    pretrained_model: Literal["google/byt5-small"]

    def compile(self, read: ReadFile, store: TableStore) -> list[str]:
        return ["<pad>", _END, "<unk>", *_BYTES, *(f"<extra_id_{n}>" for n in range(_SENTINELS))]

    def transcriber(self, store: TableStore) -> Transcribe:
        return lambda text: [*(_BYTES[byte] for byte in text.encode()), _END]


class Arabic(TokenizerSpec, frozen=True, tag=nemo_class("ArabicCharsTokenizer")):
    """NeMo's ArabicCharsTokenizer."""

    charset_version: Literal[1, 2] = 2
    chars: None = None

    def compile(self, read: ReadFile, store: TableStore) -> list[str]:
        # Version 1 lists the letters in "both cases", and the second copy's ids are those in use.
        letters = _ARABIC * (2 if self.charset_version == 1 else 1) + string.ascii_letters
        return [SPACE, *letters, *self.marks(sorted(PUNCTUATION + "،؛؟")), *RESERVED]

    def transcriber(self, store: TableStore) -> Transcribe:
        return composed
