"""Rewrite a segment into the form of text that the model was trained on."""

import re

from msgspec import Struct

_SENTENCE_MARKS = ".!?…"
_CLAUSE_MARKS = ",;:-–—"
_CLOSERS = "\"'”’)]»"
_CLAUSE_MARK_AFTER_SENTENCE_MARK = re.compile(rf"(?<=[{_SENTENCE_MARKS}])(\s*[,;:])+")
_SHORT_PROMPT_WORDS = 4


class TextRules(Struct, frozen=True, kw_only=True):
    """A language's text preprocessing. The fields and defaults are those of Kyutai's config."""

    replace_characters: dict[str, str] = {}
    remove_semicolons: bool = False
    capitalize_first_letter: bool = True
    append_terminal_punctuation: bool = True
    pad_with_spaces_for_short_inputs: bool = False
    model_recommended_frames_after_eos: int | None = None

    def prompt(self, text: str) -> str:
        text = self._replaced(text)
        if self.capitalize_first_letter:
            text = text[:1].upper() + text[1:]
        if self.append_terminal_punctuation:
            text = _as_sentence(text)
        if self.pad_with_spaces_for_short_inputs and _is_short(text):
            text = " " * 8 + text
        return text

    def frames_after_stop(self, text: str) -> int:
        """Return how many frames to generate after the stop signal, which precedes the real end."""
        if self.model_recommended_frames_after_eos is not None:
            return self.model_recommended_frames_after_eos
        return 5 if _is_short(self.prompt(text)) else 3

    def _replaced(self, text: str) -> str:
        table = {ord(old): new for old, new in self.replace_characters.items() if len(old) == 1}
        text = " ".join(text.translate(table).split())
        if self.replace_characters:  # without its quotes, `"Hi?", she said` has a stray comma
            text = _CLAUSE_MARK_AFTER_SENTENCE_MARK.sub("", text)
        return text.replace(";", ",") if self.remove_semicolons else text


def _is_short(text: str) -> bool:
    return len(text.split()) <= _SHORT_PROMPT_WORDS


def _as_sentence(text: str) -> str:
    """Add a final full stop, without which the model tends to garble or repeat the last word."""
    words = text.rstrip(_CLOSERS + " ")
    if not words or words[-1] in _SENTENCE_MARKS:
        return text
    if words[-1] in _CLAUSE_MARKS:
        return f"{words.rstrip(_CLAUSE_MARKS + ' ')}.{text[len(words) :].strip()}"
    return f"{text}."
