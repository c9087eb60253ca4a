"""Measure voices' levels on the workers, when a request first needs them."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from msgspec.structs import replace

from mynah_cluster.audio.gain import UNITY, Gain, VoiceLevel
from mynah_cluster.config.policy import Policy
from mynah_cluster.synthesis.loudness import calibration
from mynah_cluster.synthesis.loudness.calibration import LevelCache, VoiceKey
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.synthesis.stream import RouterLink, StateSource
from mynah_cluster.voices.resolve import Speaker

# A calibration outlives its clients, so that one that gives up early succeeds at its next try.
# Only this many do, or a client could fill the queue by asking for new mixes and hanging up.
_MAX_ABANDONED = 2
_PROVISIONAL_SECONDS = 300.0

_measuring_thread = ThreadPoolExecutor(1, "loudness")


@dataclass
class _Running:
    """A calibration in progress, and the number of requests that wait for it."""

    task: asyncio.Task[VoiceLevel]
    waiters: int = 0


class Calibrator:
    """Give each request its gain. Requests that need the same voice share one calibration."""

    def __init__(
        self, router: RouterLink, voice_state: Callable[[Speaker], Awaitable[StateSource | None]]
    ) -> None:
        self._router = router
        self._voice_state = voice_state
        self._levels = LevelCache()
        self._running: dict[VoiceKey, _Running] = {}

    async def gain(self, request: SpeechRequest, speaker: Speaker, defaults: Policy) -> Gain:
        """Return a request's gain. Call this before it takes a slot, as calibrating needs one."""
        volume = defaults.volume if request.volume is None else request.volume
        target = defaults.loudness if request.loudness is None else request.loudness
        if target is None:
            return UNITY.times(volume)
        key = calibration.key_of(speaker, request.language)
        level = self._levels.get(key) or await self._wait_for(key, speaker, request)
        return level.gain_for(target, request.sample_rate).times(volume)

    async def _wait_for(self, key: VoiceKey, speaker: Speaker, client: SpeechRequest) -> VoiceLevel:
        if (running := self._running.get(key)) is None:
            task = asyncio.create_task(self._calibrate(key, speaker, client))
            running = self._running[key] = _Running(task)
            task.add_done_callback(lambda _: self._on_done(key, running))
        running.waiters += 1
        try:
            return await asyncio.shield(running.task)
        finally:
            running.waiters -= 1
            abandoned = sum(not each.waiters for each in self._running.values())
            if not running.waiters and abandoned > _MAX_ABANDONED and running.task.cancel():
                del self._running[key]  # now, so that no request joins a cancelled task

    def _on_done(self, key: VoiceKey, running: _Running) -> None:
        if self._running.get(key) is running:
            del self._running[key]
        if not running.task.cancelled():
            running.task.exception()  # or asyncio logs a refusal that nobody waited for

    async def _calibrate(
        self, key: VoiceKey, speaker: Speaker, client: SpeechRequest
    ) -> VoiceLevel:
        loop = asyncio.get_running_loop()
        request = calibration.calibration_request(speaker, key.language)
        # It is scheduled as a live stream, and counts towards its first client's share of slots.
        request = replace(request, live=True, address=client.address, connection=client.connection)
        with self._router.open(request, await self._voice_state(speaker)) as stream:
            pcm = await stream.read_all()
        level = await loop.run_in_executor(_measuring_thread, calibration.measured, speaker, pcm)
        self._levels.put(key, level)
        if stream.fingerprint != key.fingerprint:  # as in a rolling upgrade: perhaps other weights
            loop.call_later(_PROVISIONAL_SECONDS, self._levels.discard, key)
        return level
