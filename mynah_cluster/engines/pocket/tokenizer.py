"""Pocket's tokenizer, in either of the formats that Kyutai publishes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mynah_cluster.errors import ModelError, first_line


@dataclass(frozen=True)
class Tokenizer:
    """A loaded tokenizer's encode function and vocabulary size."""

    encode: Callable[[str], list[int]]
    size: int


def load_tokenizer(path: Path) -> Tokenizer:
    try:
        return _from_json(path) if path.suffix == ".json" else _from_sentencepiece(path)
    except Exception as error:  # both libraries raise bare exceptions
        raise ModelError(f"{path} is truncated or not a tokenizer: {first_line(error)}") from None


def _from_json(path: Path) -> Tokenizer:
    import tokenizers

    document = json.loads(path.read_bytes())
    # A user's "<s>" must stay text, as it does in sentencepiece. So the special tokens are renamed
    # to start with NUL, which cleaned text cannot contain.
    specials = [token for token in document.get("added_tokens", []) if token["special"]]
    pieces = document["model"]["vocab"]
    for token in specials:
        token["content"] = f"\0{token['content']}"
        if document["model"].get("type") == "Unigram" and token["id"] < len(pieces):
            pieces[token["id"]][0] = f"\0{pieces[token['id']][0]}"
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(document))
    return Tokenizer(lambda text: tokenizer.encode(text).ids, tokenizer.get_vocab_size())


def _from_sentencepiece(path: Path) -> Tokenizer:
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(str(path))
    return Tokenizer(processor.encode, processor.vocab_size())
