"""Count what each named API key uses, over all front doors, and hold it to its limits.

A stream has one lease from its first character to its last byte, however many worker requests
and resumes that takes. The limits come with each message, so the router needs no key file.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from mynah_cluster.router.registry import Peer
from mynah_cluster.wire.messages import QUOTA_LIMITS, Charge, Release, Verdict

WINDOW_SECONDS = 60
_STREAM_RETRY_SECONDS = 1  # nobody knows when a stream will end


class _Window:
    """The characters of the last minute, by the second in which they were charged."""

    def __init__(self) -> None:
        self._by_second: dict[int, int] = {}  # oldest first

    def add(self, characters: int, now: float) -> None:
        self._expire(now)
        self._by_second[int(now)] = self._by_second.get(int(now), 0) + characters

    def remove(self, part: "_Window") -> None:
        for second in part._by_second.keys() & self._by_second.keys():
            self._by_second[second] -= part._by_second[second]

    def wait_for(self, characters: int, limit: int, now: float) -> float:
        """Return the seconds until these characters would fit within the limit."""
        self._expire(now)
        excess = sum(self._by_second.values()) + characters - limit
        if excess <= 0:
            return 0.0
        for second, count in self._by_second.items():
            if (excess := excess - count) <= 0:
                return second + WINDOW_SECONDS - now
        return WINDOW_SECONDS

    def _expire(self, now: float) -> None:
        while next(iter(self._by_second), now) + WINDOW_SECONDS <= now:
            del self._by_second[next(iter(self._by_second))]


@dataclass
class _Account:
    """One name's open streams and recent characters, and its totals for the metrics."""

    streams: int = 0
    recent: _Window = field(default_factory=_Window)
    responses: int = 0
    characters: int = 0
    audio: float = 0.0
    refusals: Counter[str] = field(default_factory=Counter)  # by limit


@dataclass
class _Lease:
    """An open stream, and the characters to give back if it gets no audio."""

    account: _Account
    frontdoor: Peer
    recent: _Window = field(default_factory=_Window)


class Quotas:
    """The accounts of all names. It is also the Prometheus collector of their use."""

    def __init__(self) -> None:
        self._accounts: defaultdict[str, _Account] = defaultdict(_Account)
        self._leases: dict[str, _Lease] = {}

    def charge(self, frontdoor: Peer, charge: Charge, now: float) -> Verdict:
        """Count a stream and its new characters, unless that would exceed a limit."""
        account, lease = self._accounts[charge.name], self._leases.get(charge.lease)
        if lease and not charge.has_begun:  # our answer was lost, and it has been counted
            lease.frontdoor = frontdoor
            return Verdict(charge.query)
        verdict = _judge(account, charge, now)
        if verdict.exceeded is None or charge.has_begun:
            if lease is None:
                lease = self._leases[charge.lease] = _Lease(account, frontdoor)
                account.streams += 1
            lease.frontdoor = frontdoor
            if verdict.exceeded is None:
                lease.account.recent.add(charge.characters, now)
                lease.recent.add(charge.characters, now)
        return verdict

    def release(self, release: Release) -> None:
        account = self._accounts[release.name]
        if lease := self._leases.pop(release.lease, None):
            lease.account.streams -= 1
            if not release.audio:  # or a client that tries again after a 503 would pay twice
                lease.account.recent.remove(lease.recent)
        if release.audio:
            account.responses += 1
            account.characters += release.characters
            account.audio += release.audio
        if release.exceeded:
            account.refusals[release.exceeded] += 1

    def drop(self, frontdoor: Peer) -> None:
        """Free the streams of a front door that has gone."""
        for name in [name for name, each in self._leases.items() if each.frontdoor == frontdoor]:
            self._leases.pop(name).account.streams -= 1

    def collect(self) -> Iterable[Metric]:
        def counter(name: str, text: str, *labels: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"mynah_key_{name}", text, labels=["key_name", *labels])

        streams = GaugeMetricFamily("mynah_key_streams", "Open streams.", labels=["key_name"])
        responses = counter("responses", "Speech requests that were answered with audio.")
        characters = counter("characters", "The characters of those requests.")
        audio = counter("audio_seconds", "The audio of those requests.")
        refusals = counter("refusals", "Requests refused by a limit of their key.", "limit")
        for name, account in self._accounts.items():
            streams.add_metric([name], account.streams)
            responses.add_metric([name], account.responses)
            characters.add_metric([name], account.characters)
            audio.add_metric([name], account.audio)
            for limit in QUOTA_LIMITS:
                refusals.add_metric([name, limit], account.refusals[limit])
        return [streams, responses, characters, audio, refusals]


def _judge(account: _Account, charge: Charge, now: float) -> Verdict:
    # Characters go first, since theirs is the wait that is known.
    limit = charge.characters_per_minute
    if limit and (wait := account.recent.wait_for(charge.characters, limit, now)):
        return Verdict(charge.query, "characters_per_minute", wait)
    if charge.streams and account.streams >= charge.streams and not charge.has_begun:
        return Verdict(charge.query, "streams", _STREAM_RETRY_SECONDS)
    return Verdict(charge.query)
