"""LiveKit's own OpenAI plugin against a running cluster."""

import asyncio
from contextlib import aclosing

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
from tests.support.cluster import BOOK, serve
from tests.support.sounds import RATE

with loopback_only():
    from livekit.agents import APIConnectionError, APIConnectOptions, APIStatusError
    from livekit.agents.tts import StreamAdapter
    from livekit.plugins import openai

pytestmark = pytest.mark.usefixtures("offline")
NO_RETRY = APIConnectOptions(max_retry=0)
CODEC_PADDING = 0.15 * RATE
# LiveKit opens FFmpeg with `nobuffer`, which throws away the packet that it probes.
# In mp3 and aac, that packet holds only the encoder's delay.
FIRST_PACKET = {"opus": RATE // 50, "flac": RATE // 25}


def plugin(cluster, api_key="unused", **options):
    return aclosing(openai.TTS(base_url=f"{cluster.url}/v1", api_key=api_key, **options))


async def samples_of(stream):
    frames = [event.frame async for event in stream]
    assert {(frame.sample_rate, frame.num_channels) for frame in frames} == {(RATE, 1)}
    return from_pcm(b"".join(frame.data.tobytes() for frame in frames))


def speak(cluster, text=SENTENCE, **options):
    """Without retries, which would hide a first attempt that failed."""

    async def run():
        async with (
            plugin(cluster, **options) as tts,
            tts.synthesize(text, conn_options=NO_RETRY) as stream,
        ):
            return await samples_of(stream)

    return asyncio.run(run())


def test_the_defaults_are_heard_and_their_usage_is_read(piper, ears):
    """That is mp3 inside server-sent events. Only the last event carries the usage."""
    metrics = []

    async def run():
        async with plugin(piper) as tts:
            tts.on("metrics_collected", metrics.append)
            tts.prewarm()
            async with tts.synthesize(SENTENCE) as stream:
                return await samples_of(stream)

    assert words(ears.hear(asyncio.run(run()))) == words(SENTENCE)
    assert [each.input_tokens for each in metrics] == [len(SENTENCE.split())]


@pytest.mark.parametrize("model", ["gpt-4o-mini-tts", "tts-1"])  # as events, and as a plain body
@pytest.mark.parametrize("audio_format", ["mp3", "opus", "aac", "flac", "wav", "pcm"])
def test_every_format_is_heard_whole(piper, ears, model, audio_format):
    samples = speak(piper, model=model, response_format=audio_format)
    lost = FIRST_PACKET.get(audio_format, 0)
    assert 0 <= len(samples) + lost - len(directly(piper)) <= CODEC_PADDING
    assert words(ears.hear(samples)) == words(SENTENCE)


def test_a_reply_that_arrives_word_by_word(piper, ears):
    """An agent session wraps the plugin in this adapter, which makes a request a sentence."""

    async def run():
        async with plugin(piper) as tts, StreamAdapter(tts=tts).stream() as stream:
            for word in REPLY.split():
                stream.push_text(f"{word} ")
            stream.end_input()
            return await samples_of(stream)

    assert words(ears.hear(asyncio.run(run()))) == words(REPLY)


def test_speed(piper, ears):
    samples = speak(piper, speed=1.5)
    assert len(samples) == pytest.approx(len(directly(piper)) / 1.5, abs=CODEC_PADDING)
    assert words(ears.hear(samples)) == words(SENTENCE)


def test_a_text_with_nothing_to_say_is_not_an_error(piper):
    """LiveKit raises if a text gives no audio at all."""
    assert np.abs(speak(piper, "👍")).max() < 0.001


def test_a_key_and_a_wrong_one(keyed, ears):
    assert words(ears.hear(speak(keyed, api_key=KEY))) == words(SENTENCE)
    with pytest.raises(APIStatusError, match="the API key is not valid") as caught:
        speak(keyed, api_key="wrong")
    assert (caught.value.status_code, caught.value.retryable) == (401, False)


@pytest.mark.parametrize("voice", ["nova", SECOND_VOICE])
def test_a_voice_by_its_alias_or_its_name(keyed, voice):
    samples = speak(keyed, api_key=KEY, voice=voice, response_format="pcm")
    wanted, default = directly(keyed, voice=SECOND_VOICE), directly(keyed)
    assert np.array_equal(samples[: len(wanted)], wanted)
    assert not np.array_equal(samples[: len(default)], default)


def test_an_unknown_voice_is_an_error_that_names_it(piper):
    with pytest.raises(APIStatusError, match=r"unknown voice .*nobody"):
        speak(piper, voice="nobody")


def test_an_interruption_frees_the_row(piper, ears):
    before = cancellations(piper)

    async def run():
        async with plugin(piper) as tts:
            async with tts.synthesize(BOOK) as stream:
                await anext(stream)
                assert piper.active() == [1]
            await asyncio.to_thread(wait_until_freed, piper, before)
            async with tts.synthesize(REPLY) as stream:
                return await samples_of(stream)

    assert words(ears.hear(asyncio.run(run()))) == words(REPLY)


@pytest.mark.parametrize("model", ["gpt-4o-mini-tts", "tts-1"])
def test_a_stream_that_breaks_midway_is_an_error(piper_model, model):
    """The plugin skips error events, so only a dropped connection tells it."""

    async def run(cluster):
        async with (
            plugin(cluster, model=model) as tts,
            tts.synthesize(BOOK, conn_options=NO_RETRY) as stream,
        ):
            await anext(stream)
            cluster.role("frontdoor")[-1].kill()
            with pytest.raises(APIConnectionError) as caught:
                await samples_of(stream)
        assert caught.type is APIConnectionError  # and not its subclass, a timeout

    with serve("--model", piper_model.card.name, "--workers", 1) as cluster:
        asyncio.run(run(cluster))
