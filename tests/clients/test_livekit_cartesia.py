"""LiveKit's own Cartesia plugin against a running cluster."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import aiohttp
import numpy as np
import pytest

from mynah_cluster.audio.pcm import from_pcm
from tests.clients.ears import words
from tests.clients.network import loopback_only
from tests.clients.scene import (
    KEY,
    REPLY,
    SECOND_VOICE,
    SENTENCE,
    cancellations,
    directly,
    wait_until_freed,
)
from tests.support.cluster import BOOK, eventually
from tests.support.sounds import RATE

with loopback_only():
    from livekit.agents import APIConnectOptions, APIError, APIStatusError
    from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT
    from livekit.plugins import cartesia

pytestmark = pytest.mark.usefixtures("offline")
NO_RETRY = APIConnectOptions(max_retry=0)


@asynccontextmanager
async def plugin(cluster, api_key="unused", voice="ljspeech", **options):
    """An agent's job would supply the session."""
    async with aiohttp.ClientSession() as session:
        options |= {"api_key": api_key, "voice": voice, "http_session": session}
        async with aclosing(cartesia.TTS(base_url=cluster.url, **options)) as tts:
            yield tts


async def dictate(tts, text):
    async with tts.stream(conn_options=NO_RETRY) as stream:
        for word in text.split():
            stream.push_text(f"{word} ")
        stream.end_input()
        return [event.frame async for event in stream]


def speak(cluster, text=SENTENCE, **options):
    async def run():
        async with plugin(cluster, **options) as tts:
            return await dictate(tts, text)

    return asyncio.run(run())


def samples_of(frames):
    return from_pcm(b"".join(frame.data.tobytes() for frame in frames))


def test_a_reply_is_heard_and_its_transcript_is_timed(piper, ears):
    text = "Thank you for calling. Your 2 books cost $18.50, and will arrive on Monday."
    frames = speak(piper, text)
    assert words(ears.hear(samples := samples_of(frames))) == words(text)
    timed = [word for frame in frames for word in frame.userdata.get(USERDATA_TIMED_TRANSCRIPT, [])]
    assert "".join(timed) == text
    assert timed[-1].end_time == pytest.approx(len(samples) / RATE, abs=0.3)


def test_a_speed_and_a_rate(piper):
    frames = speak(piper, speed=1.5, sample_rate=16_000, emotion="Happy")
    whole = directly(piper, speed=1.5, sample_rate=16_000)
    assert {frame.sample_rate for frame in frames} == {16_000}
    assert np.array_equal(samples_of(frames)[: len(whole)], whole)


def test_a_whole_text_goes_over_http(piper):
    async def run():
        async with plugin(piper) as tts, tts.synthesize(REPLY, conn_options=NO_RETRY) as stream:
            return samples_of([event.frame async for event in stream])

    whole = directly(piper, REPLY)
    assert np.array_equal(asyncio.run(run())[: len(whole)], whole)


def test_an_interrupted_whole_text_frees_the_row_and_the_next_is_heard(piper, ears):
    async def run():
        async with plugin(piper, volume=0.5) as tts:
            async with tts.synthesize(BOOK, conn_options=NO_RETRY) as stream:
                await anext(stream)
            await asyncio.to_thread(wait_until_freed, piper, before)
            async with tts.synthesize(REPLY, conn_options=NO_RETRY) as stream:
                return samples_of([event.frame async for event in stream])

    before = cancellations(piper)
    samples, whole = asyncio.run(run()), directly(piper, REPLY, volume=0.5)
    assert np.array_equal(samples[: len(whole)], whole)
    assert words(ears.hear(samples)) == words(REPLY)


def test_a_text_with_nothing_to_say_is_not_an_error(piper):
    assert not samples_of(speak(piper, "👍")).any()


def test_a_key_and_a_voice_and_wrong_ones(keyed, ears):
    samples = samples_of(speak(keyed, api_key=KEY, voice=SECOND_VOICE))
    assert words(ears.hear(samples)) == words(SENTENCE)
    with pytest.raises(APIError, match="unknown voice"):
        speak(keyed, api_key=KEY, voice="nobody")
    with pytest.raises(APIStatusError) as caught:
        speak(keyed, api_key="wrong")
    assert caught.value.status_code == 401


def test_after_an_interruption_the_next_reply_has_no_old_audio(piper, ears):
    """The plugin sends no cancel. It closes the old connection when it next needs one."""

    async def run():
        async with plugin(piper) as tts:
            async with tts.stream(conn_options=NO_RETRY) as stream:
                stream.push_text(BOOK[:20_000])
                await anext(stream)
            samples = samples_of(await dictate(tts, REPLY))
            await asyncio.to_thread(eventually, lambda: "outcome=abandoned" in piper.log[logged:])
            await asyncio.to_thread(eventually, lambda: piper.active() == [0])
            return samples

    logged = len(piper.log)
    assert words(ears.hear(asyncio.run(run()))) == words(REPLY)
