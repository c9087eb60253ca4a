"""Which of the model's languages a request means, and how much of it makes a segment."""

from collections.abc import Sequence

from mynah_cluster.catalog import folded
from mynah_cluster.errors import RequestError, quoted

MAX_TOKENS = 256  # in a segment of any language, with its end mark
# The model is cut off at 23 s, so this leaves room for a voice that is 40% slower than usual.
_SEGMENT_SECONDS = 13
# Estimated from usual speaking rates. A Korean syllable is 3 bytes, and Arabic omits its vowels.
_TOKENS_A_SECOND = {"ar": 11, "es": 17, "fr": 17, "it": 16, "ko": 17, "vi": 22, "zh": 14}
_USUAL_TOKENS_A_SECOND = 15


def public_tag(configured: str) -> str:
    """The config's "ar-MSA" is no valid tag: Modern Standard Arabic is plain "ar"."""
    return configured.removesuffix("-MSA")


def nearest(language: str | None, tags: Sequence[str]) -> str:
    """The tag itself, or else the first of its language. None means the first of all."""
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
    rate = _TOKENS_A_SECOND.get(_base(tag), _USUAL_TOKENS_A_SECOND)
    return min(MAX_TOKENS, rate * _SEGMENT_SECONDS)


def _base(tag: str) -> str:
    return tag.partition("-")[0]
