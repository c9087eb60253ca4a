"""Tie a profile's evidence to what was measured, and say when the two no longer match."""

import hashlib
import logging
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from mynah_cluster.catalog import ModelCard
from mynah_cluster.errors import quoted
from mynah_cluster.profiles.schema import QUALIFYING_SECONDS, Evidence, Profile

# Stored checksums depend on this list and its order.
_SUMMED = (
    *("streams", "seconds", "verdict", "requests", "throughput", "rtf_p95", "first_audio_p95_ms"),
    *("prebuffer_p95_ms", "stalls", "weights", "verify", "bank", "commit", "fingerprint"),
)

log = logging.getLogger(__name__)


def attach(profile: Profile, evidence: Evidence) -> Profile:
    """Return the profile with a GOOD soak of its model and shape, and the status that it earns."""
    tied = replace(evidence, model=profile.model, shape=profile.shape, checksum=_checksum(evidence))
    qualifies = evidence.seconds >= QUALIFYING_SECONDS and evidence.verify != "failed"
    return replace(profile, status="qualified" if qualifies else "screened", evidence=tied)


def doubts(profile: Profile, card: ModelCard | None = None) -> dict[str, str]:
    """Return each reason to doubt the profile's status: a short label, and a clause in full.

    `card` describes the model that is served. Without it, the fingerprint is not compared.
    """
    evidence, found = profile.evidence, {}
    if evidence is None or profile.status == "unqualified":
        return {}
    # A stand-in makes noise, so it always fails.
    if evidence.verify == "failed" and (
        profile.status == "qualified" or evidence.weights != "stand-in"
    ):
        found["verify failed"] = f"it is marked {profile.status}, but its model failed `verify`"
    if not (evidence.model and evidence.shape and evidence.fingerprint and evidence.checksum):
        why = "its evidence cannot be checked, as it records no model, shape or fingerprint"
        return found | {"cannot be checked": why}

    is_same_model = card is not None and card.fingerprint == evidence.fingerprint
    # A model that has only moved keeps its fingerprint.
    edits = [] if is_same_model else list(_edits("model", evidence.model, profile.model))
    edits += _edits("shape", evidence.shape, profile.shape)
    if evidence.checksum != _checksum(evidence):
        edits.append("a value in [evidence] has been edited")
    if edits:
        found["edited"] = "; ".join(edits)
    if card and not is_same_model:
        found["other fingerprint"] = (
            f"it was measured on {quoted(evidence.weights)} weights, not {quoted(card.weights)}"
            if card.weights != evidence.weights
            else "it was measured with other weights, code or CPU instructions "
            f"(fingerprint {quoted(evidence.fingerprint[:8])}, now {quoted(card.fingerprint[:8])})"
        )
    return found


def warn(profile: Profile | None, card: ModelCard | None = None) -> None:
    """Log one line with every doubt and the remedy, if there is any doubt."""
    if profile and (found := doubts(profile, card)):
        log.warning(
            "the profile may be wrong about %d stream(s): %s; run `mynah qualify` for a new one",
            *(profile.earned_streams, "; ".join(found.values())),
        )


def _edits(table: str, measured: msgspec.Struct, stated: msgspec.Struct) -> Iterator[str]:
    for name in measured.__struct_fields__:
        if (was := getattr(measured, name)) != (now := getattr(stated, name)):
            yield f"{table}.{name} is {_shown(now)}, but was {_shown(was)} when measured"


def _shown(value: object) -> str:
    return "unset" if value is None else msgspec.json.encode(value).decode()


def _checksum(evidence: Evidence) -> str:
    """Hash the evidence's values. This shows an edit by hand, and is no signature."""
    values = (getattr(evidence, name) for name in _SUMMED)
    alike = [value if isinstance(value, str | None) else float(value) for value in values]
    return hashlib.sha256(ascii(alike).encode()).hexdigest()[:12]
