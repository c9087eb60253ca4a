"""Match a request's language to one of the model's, and give each language's segment limit."""

from collections.abc import Sequence

from mynah_cluster.catalog import folded
from mynah_cluster.errors import RequestError, quoted

MAX_TOKENS = 256  # in a segment of any language, with its end mark
# The model is cut off at 23 s, so this leaves room for a voice that is 40% slower than usual.
_SEGMENT_SECONDS = 13
# Estimated from usual speaking rates. A Korean syllable is 3 bytes, and Arabic omits its vowels.
_TOKENS_PER_SECOND = {"ar": 11, "es": 17, "fr": 17, "it": 16, "ko": 17, "vi": 22, "zh": 14}
_DEFAULT_TOKENS_PER_SECOND = 15


def public_tag(configured: str) -> str:
    """Return a valid tag for one in the config, whose "ar-MSA" is properly just "ar"."""
    return configured.removesuffix("-MSA")


def nearest(language: str | None, tags: Sequence[str]) -> str:
    """Return the matching tag, or else the first of the same language. None gives the first tag."""
    if language is None:
        return tags[0]
    wanted = folded(language).replace("_", "-")
    related = [tag for tag in tags if _base(tag) == _base(wanted)]
    if not related:
        raise RequestError(
            f"language {quoted(language)} is not served; choose from: {', '.join(tags)}",
            param="language",
            code="language_not_served",
        )
    return next((tag for tag in related if folded(tag) == wanted), related[0])


def token_limit(tag: str) -> int:
    rate = _TOKENS_PER_SECOND.get(_base(tag), _DEFAULT_TOKENS_PER_SECOND)
    return min(MAX_TOKENS, rate * _SEGMENT_SECONDS)


def _base(tag: str) -> str:
    return tag.partition("-")[0]
