"""Pocket's tokenizer, in either of the formats that Kyutai publishes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mynah_cluster.errors import ModelError, first_line


@dataclass(frozen=True)
class Tokenizer:
    encode: Callable[[str], list[int]]
    size: int


def load_tokenizer(path: Path) -> Tokenizer:
    try:
        return _from_json(path) if path.suffix == ".json" else _from_sentencepiece(path)
    except Exception as error:  # both libraries raise bare exceptions
        raise ModelError(f"{path} is truncated or not a tokenizer: {first_line(error)}") from None


def _from_json(path: Path) -> Tokenizer:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_str(path.read_text("utf-8-sig"))
    tokenizer.encode_special_tokens = True  # a user's "<s>" is text, as it is to sentencepiece
    return Tokenizer(lambda text: tokenizer.encode(text).ids, tokenizer.get_vocab_size())


def _from_sentencepiece(path: Path) -> Tokenizer:
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(str(path))
    return Tokenizer(processor.encode, processor.vocab_size())
