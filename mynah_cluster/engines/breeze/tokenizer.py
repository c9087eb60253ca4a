"""Tokenise the pieces of a prompt. A user's text never becomes a control token."""

import re
from pathlib import Path

import tokenizers

from mynah_cluster.engines.breeze.settings import MAX_PROMPT_TOKENS
from mynah_cluster.errors import ModelError, RequestError, first_line
from mynah_cluster.text.clean import cleaned

_CONTROL = re.compile(r"<.+>|\[.+\]")
_SPEAKER, _INSTRUCTIONS_START, _INSTRUCTIONS_END = "[S0]", "<ins_bos>", "<ins_eos>"
_MAX_CHARACTERS_PER_TOKEN = 16  # on average; a longer text is refused without tokenising it


class Tokenizer:
    """Gemma's tokenizer, and the control tokens that Breeze adds to it."""

    def __init__(self, path: Path) -> None:
        try:
            self._tokenizer = tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises a bare one
            why = first_line(error)
            raise ModelError(f"{path} is truncated or not a tokenizer: {why}") from None
        tokenizer.no_padding()
        tokenizer.no_truncation()
        added = {token.content: n for n, token in tokenizer.get_added_tokens_decoder().items()}
        if missing := {_SPEAKER, _INSTRUCTIONS_START, _INSTRUCTIONS_END} - added.keys():
            raise ModelError(f"{path} is not Breeze's tokenizer: it has no {min(missing)}")
        self._around_instructions = added[_INSTRUCTIONS_START], added[_INSTRUCTIONS_END]
        empty = tokenizer.encode(_SPEAKER).ids
        start = empty.index(added[_SPEAKER]) + 1
        self._start, self._end = empty[:start], empty[start:]
        self.size = tokenizer.get_vocab_size()
        # From here on the control tokens are read as ordinary characters.
        tokenizer.add_special_tokens(list(filter(_CONTROL.fullmatch, added)))
        tokenizer.encode_special_tokens = True

    def tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def limited(self, text: str, name: str) -> list[int]:
        """Tokenise instructions or a transcript, or raise RequestError if they are too long."""
        if len(text) <= MAX_PROMPT_TOKENS * _MAX_CHARACTERS_PER_TOKEN:
            tokens = self.tokens(" ".join(cleaned(text).split()))
            if len(tokens) <= MAX_PROMPT_TOKENS:
                return tokens
        raise RequestError(
            f"{name} is too long for Breeze: its {len(text):,} characters are more than "
            f"{MAX_PROMPT_TOKENS} tokens",
            param=name,
        )

    def piece(self, text: list[int], instructions: list[int] | None = None) -> list[int]:
        """Put the control tokens around a text, and around any instructions for it."""
        if instructions:
            start, end = self._around_instructions
            text = [start, *instructions, end, *text]
        return [*self._start, *text, *self._end]
