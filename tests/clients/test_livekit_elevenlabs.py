"""LiveKit's own ElevenLabs plugin against a running cluster."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import aiohttp
import numpy as np
import pytest

from tests.clients.ears import words
from tests.clients.network import loopback_only
from tests.clients.scene import KEY, REPLY, SECOND_VOICE, SENTENCE, directly
from tests.clients.test_livekit_cartesia import NO_RETRY, dictate, samples_of
from tests.support import sounds
from tests.support.cluster import BOOK, eventually
from tests.support.dictating import websocket, words_of

with loopback_only():
    from livekit.agents import APIStatusError
    from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT
    from livekit.plugins import elevenlabs

pytestmark = pytest.mark.usefixtures("offline")
TEXT = "Thank you for calling. Your 2 books cost $18.50, and will arrive on Monday. Is that all?"


@asynccontextmanager
async def plugin(cluster, api_key="unused", **options):
    """An agent's job would supply the session."""
    async with aiohttp.ClientSession() as session:
        options |= {"api_key": api_key, "http_session": session}
        async with aclosing(elevenlabs.TTS(base_url=f"{cluster.url}/v1", **options)) as tts:
            yield tts


def speak(cluster, text=SENTENCE, **options):
    async def run():
        async with plugin(cluster, **options) as tts:
            return await dictate(tts, text)

    return asyncio.run(run())


def at_24_khz(frames):
    return sounds.decode(sounds.save(samples_of(frames), rate=frames[0].sample_rate))


def test_with_its_defaults_a_reply_is_heard_and_its_transcript_is_timed(piper, ears):
    frames = speak(piper, TEXT)
    assert words(ears.hear(samples := at_24_khz(frames))) == words(TEXT)
    assert len(samples) == pytest.approx(len(directly(piper, TEXT)), abs=0.1 * sounds.RATE)
    timed = [word for frame in frames for word in frame.userdata.get(USERDATA_TIMED_TRANSCRIPT, [])]
    assert "".join(timed) == f"{TEXT} "
    with websocket(piper) as socket:
        starts = [start for _, start, _ in words_of(socket.say([TEXT], add_timestamps=True))]
    assert [word.start_time for word in timed] == pytest.approx(starts, abs=0.002)


def test_word_by_word_and_at_a_speed_it_gets_the_samples_of_http(piper):
    settings = elevenlabs.VoiceSettings(stability=0.5, similarity_boost=0.5, speed=1.2)
    frames = speak(piper, REPLY, encoding="pcm_24000", auto_mode=False, voice_settings=settings)
    whole = directly(piper, REPLY, speed=1.2)
    assert np.array_equal(samples_of(frames)[: len(whole)], whole)


def test_opus_goes_on_after_each_sentences_flush(piper, ears):
    assert words(ears.hear(at_24_khz(speak(piper, TEXT, encoding="opus_48000_64")))) == words(TEXT)


def test_a_text_with_nothing_to_say_is_not_an_error(piper):
    assert not samples_of(speak(piper, "👍")).any()


def test_a_listed_voice_speaks_a_whole_text_over_http(keyed):
    async def run():
        async with plugin(keyed, KEY, encoding="pcm_24000") as tts:
            tts.update_options(voice_id=(await tts.list_voices())[1].id)
            async with tts.synthesize(REPLY, conn_options=NO_RETRY) as stream:
                return samples_of([event.frame async for event in stream])

    whole = directly(keyed, REPLY, voice=SECOND_VOICE)
    assert np.array_equal(asyncio.run(run())[: len(whole)], whole)


def test_a_wrong_key_or_voice_is_raised(keyed):
    for options, status in ({"api_key": "wrong"}, 401), ({"api_key": KEY, "voice_id": "x"}, 400):
        with pytest.raises(APIStatusError) as caught:
            speak(keyed, **options)
        assert caught.value.status_code == status


@pytest.mark.parametrize(("auto_mode", "outcome"), [(True, "complete"), (False, "cancelled")])
def test_after_an_interruption_the_next_reply_has_no_old_audio(piper, ears, auto_mode, outcome):
    """In auto_mode it has flushed each sentence, so they are all still made, and it drops them."""

    async def run():
        async with plugin(piper, auto_mode=auto_mode) as tts:
            async with tts.stream(conn_options=NO_RETRY) as stream:
                stream.push_text(BOOK[: 500 if auto_mode else 20_000])
                await anext(stream)
            frames = await dictate(tts, REPLY)
            await asyncio.to_thread(eventually, lambda: len(outcomes()) == 2)
            return frames

    def outcomes():
        return sorted(part.split()[0] for part in piper.log[logged:].split("outcome=")[1:])

    logged = len(piper.log)
    assert words(ears.hear(at_24_khz(asyncio.run(run())))) == words(REPLY)
    assert outcomes() == [outcome, "complete"]
    eventually(lambda: piper.active() == [0])
