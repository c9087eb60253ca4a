"""Count streams against their API keys' limits. The router keeps the counts, for all processes."""

import asyncio
import math
import secrets
from collections.abc import AsyncIterator, Callable
from itertools import count

from mynah_cluster.config.policy import Grant
from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.synthesis.playback import Playback
from mynah_cluster.wire.messages import Charge, Message, QuotaLimit, Release, Verdict

_ANSWER_SECONDS = 2.0
_ROUTER_SECONDS = 10.0  # that a new stream waits for an absent router, as one with no limit does
_RETRY_SECONDS = 0.05
# A client may hang up and at once ask again, before another process has seen the hang-up.
_GRACE_SECONDS = 0.1
_UNNAMED = Grant()


class Leases:
    """The open leases of one front-door process, and their messages to and from the router."""

    def __init__(self, send: Callable[[Message], bool]) -> None:
        self.send = send
        self.open: set[Lease] = set()
        self._queries: dict[int, asyncio.Future[Verdict]] = {}
        self._query_numbers = count(1)

    async def ask(self, charge: Callable[[int], Charge]) -> Verdict | None:
        """Send the charge that is built from a query's number. None if there is no answer."""
        query = next(self._query_numbers)
        future = self._queries[query] = asyncio.Future[Verdict]()
        try:
            if not self.send(charge(query)):
                return None
            async with asyncio.timeout(_ANSWER_SECONDS):  # Python 3.11's wait_for can lose a cancel
                return await future
        except TimeoutError:
            return None
        finally:
            del self._queries[query]

    def on_verdict(self, verdict: Verdict) -> None:
        if (future := self._queries.get(verdict.query)) and not future.done():
            future.set_result(verdict)

    def renew(self) -> None:
        """Tell the router of every open stream, in case it has restarted. This charges nothing."""
        for lease in self.open:
            self.send(lease.message(0))


class Lease:
    """One stream's use of its key. For a key with no name, or for no key, it does nothing."""

    def __init__(self, leases: Leases | None = None, grant: Grant = _UNNAMED) -> None:
        self.playback = Playback()  # replace it with the stream's own, so that its audio is counted
        self._leases = leases if grant.name else None  # also None once it is closed
        self._grant = grant
        self._name = secrets.token_hex(8)
        self._has_begun = False
        self._characters = 0
        self._exceeded: QuotaLimit | None = None

    @property
    def key_name(self) -> str | None:
        return self._grant.name

    async def charge(self, characters: int) -> None:
        """Count more text, and at first the stream too. Raises RequestError beyond a limit."""
        leases, limit = self._leases, self._grant.characters_per_minute
        if leases is None or (self._has_begun and not characters):
            return
        if limit and characters > limit:  # no wait would help, so this is no 429
            self._exceeded = "characters_per_minute"
            raise RequestError(
                f"the text has {characters:,} characters, and the key {quoted(self._grant.name)} "
                f"may send {limit:,} a minute; send it in parts",
                code="input_too_long",
            )
        verdict = None
        if not self._has_begun and (limit or self._grant.streams):
            verdict = await self._admission(leases, characters)
        elif limit:  # with no answer the text goes on, so that a router's restart cuts no stream
            verdict = await leases.ask(lambda query: self.message(characters, query))
        elif not self._has_begun:  # only for the metrics
            leases.send(self.message(characters))
        if verdict and verdict.exceeded:
            self._exceeded = verdict.exceeded
            raise _refusal(self._grant, verdict)
        self._has_begun = True
        self._characters += characters
        if self._leases:  # the stream may have ended meanwhile
            leases.open.add(self)

    def close(self) -> None:
        """Free the stream, and report its use. Call this before the client can see its end."""
        if leases := self._leases:
            self._leases = None
            leases.open.discard(self)
            used = self._characters, self.playback.audio
            leases.send(Release(self._name, self._grant.name or "", *used, self._exceeded))

    async def closed_after(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Yield a response's body, and close before the server marks its end."""
        async for data in body:
            yield data
        self.close()

    def message(self, characters: int, query: int = 0) -> Charge:
        grant = self._grant
        limits = grant.streams, grant.characters_per_minute
        return Charge(query, self._name, grant.name or "", *limits, characters, self._has_begun)

    async def _admission(self, leases: Leases, characters: int) -> Verdict:
        loop = asyncio.get_running_loop()
        deadline, had_grace = loop.time() + _ROUTER_SECONDS, False
        while True:
            verdict = await leases.ask(lambda query: self.message(characters, query))
            if verdict is None:
                if loop.time() > deadline:
                    raise RequestError("the router cannot be reached", code="lost", status=503)
                await asyncio.sleep(_RETRY_SECONDS)
            elif verdict.exceeded == "streams" and not had_grace:
                had_grace = True
                await asyncio.sleep(_GRACE_SECONDS)
            else:
                return verdict


def _refusal(grant: Grant, verdict: Verdict) -> RequestError:
    seconds, key = math.ceil(verdict.retry_after), f"the key {quoted(grant.name)}"
    if verdict.exceeded == "streams":
        code = "too_many_streams"
        message = f"{key} may have {grant.streams} stream(s) at once; try again when one has ended"
    else:
        code = "rate_limit_exceeded"
        limit = f"{grant.characters_per_minute:,} characters a minute"
        message = f"{key} may send {limit}; try again in {seconds} s"
    return RequestError(message, code=code, status=429, retry_after=seconds)
