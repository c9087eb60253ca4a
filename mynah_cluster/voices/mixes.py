"""Parse a mix of voices, such as "af_bella(2)+af_sky(1)"."""

import re

from mynah_cluster.errors import RequestError, quoted

MOST_VOICES = 16
_MAX_LENGTH = 1000
_MAX_WEIGHT = 1_000_000
_TERM = re.compile(r"(?P<name>[^()]++)(?:\((?P<weight>[^()]*+)\)\s*+)?")
_EXAMPLE = "write it like first(2)+second(1)"


def is_mix(voice: str) -> bool:
    """Whether a name has the syntax of a mix. Look it up as a plain name first."""
    return "+" in voice or "(" in voice


def parse(voice: str) -> list[tuple[str, float]]:
    """Return each name as it was written, with its share. The shares sum to 1."""
    if len(voice) > _MAX_LENGTH:
        raise _invalid(voice, f"it has {len(voice):,} characters, and the limit is {_MAX_LENGTH:,}")
    if len(terms := voice.split("+")) > MOST_VOICES:
        raise _invalid(voice, f"it has {len(terms)} voices, and the limit is {MOST_VOICES}")
    weighted = [_term(voice, term) for term in terms]
    if not (total := sum(weight for _, weight in weighted)):
        raise _invalid(voice, "all of its weights are 0")
    return [(name, weight / total) for name, weight in weighted]


def _term(voice: str, term: str) -> tuple[str, float]:
    parts = _TERM.fullmatch(term)
    if parts is None or not (name := parts["name"].strip()):
        raise _invalid(voice, f"{quoted(term)} is neither a name nor name(weight); {_EXAMPLE}")
    try:
        weight = 1.0 if parts["weight"] is None else float(parts["weight"])
    except ValueError:
        weight = -1.0
    if not 0 <= weight <= _MAX_WEIGHT:
        why = f"a weight must be a number from 0 to {_MAX_WEIGHT:,}, not {quoted(parts['weight'])}"
        raise _invalid(voice, why)
    return name, weight


def _invalid(voice: str, why: str) -> RequestError:
    message = f"cannot mix the voices {quoted(voice)}: {why}"
    return RequestError(message, param="voice", code="invalid_voice_mix")
