"""Check a soak's figures against pass/fail limits, called gates, and decide its verdict."""

from enum import Enum

from msgspec import Struct

from mynah_cluster.profiles.schema import FEWEST_REQUESTS, Gates
from mynah_cluster.qualify.tally import Figures

_MAX_LATE_SHARE = 0.05


class Verdict(Enum):
    """A soak's outcome. The members are in the order of their exit codes."""

    GOOD = "GOOD"
    MARGINAL = "MARGINAL"
    NOT_STREAMABLE = "NOT STREAMABLE"
    INCONCLUSIVE = "INCONCLUSIVE"

    @property
    def exit_code(self) -> int:
        return list(Verdict).index(self)


class Gate(Struct, frozen=True):
    """One figure checked against its limit."""

    name: str
    value: float | None  # None where the run cannot tell
    limit: str
    holds: bool
    otherwise: Verdict  # the verdict if it does not hold


def check(figures: Figures, gates: Gates, planned_seconds: int = 0) -> list[Gate]:
    """Evaluate every gate, in priority order: the first that fails decides the verdict."""

    def at_most(name: str, value: float | None, limit: float, otherwise: Verdict) -> Gate:
        return Gate(name, value, f"at most {limit:g}", value is None or value <= limit, otherwise)

    _, marginal, unstreamable, inconclusive = Verdict
    late, rtf, requests = figures.generator_late_share, figures.rtf_p95, figures.requests
    has_enough = requests >= FEWEST_REQUESTS
    return [
        at_most("failed or refused requests", figures.failures, 0, unstreamable),
        at_most("share of seconds with a late generator", late, _MAX_LATE_SHARE, inconclusive),
        Gate("stream RTF p95", rtf, "below 1", rtf is None or rtf < 1, unstreamable),
        at_most("requests that stall at 500 ms", figures.stalls_at_500, 0, unstreamable),
        at_most("RTF drift", figures.rtf_drift, 0.05, unstreamable),
        at_most("delay drift, ms", figures.delay_drift_ms, 150, unstreamable),
        Gate("requests", requests, f"at least {FEWEST_REQUESTS}", has_enough, inconclusive),
        at_most(
            "seconds cut from the run", max(0, planned_seconds - figures.seconds), 0, inconclusive
        ),
        at_most("stream RTF p95", rtf, gates.rtf_p95, marginal),
        at_most(
            "first audio p95, ms", figures.first_audio_p95_ms, gates.first_audio_p95_ms, marginal
        ),
        at_most("prebuffer p95, ms", figures.prebuffer_p95_ms, gates.prebuffer_p95_ms, marginal),
        at_most("requests that stall at 250 ms", figures.stalls_at_250, 0, marginal),
    ]


def cannot_be_good(figures: Figures) -> bool:
    """Return whether a soak has enough requests, and misses a gate that no later one can mend."""
    has_missed = figures.failures or figures.stalls_at_250 or figures.stalls_at_500
    return bool(has_missed) and figures.requests >= FEWEST_REQUESTS


def decide(gates: list[Gate]) -> Verdict:
    return next((gate.otherwise for gate in gates if not gate.holds), Verdict.GOOD)
