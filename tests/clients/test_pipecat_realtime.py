"""Pipecat's own OpenAI Realtime speech service, in a pipeline that plays in real time."""

import asyncio

import numpy as np
import pytest

from tests.clients.ears import words
from tests.clients.network import loopback_only
from tests.clients.pipecat_call import make_call, replying
from tests.clients.scene import KEY, REPLY, SECOND_VOICE, SENTENCE, directly
from tests.support.cluster import BOOK
from tests.support.sounds import RATE

with loopback_only():
    from pipecat.frames import frames
    from pipecat.services.openai.tts import OpenAIRealtimeTTSService

pytestmark = pytest.mark.usefixtures("offline")


def converse(cluster, script, api_key="unused", **settings):
    def new_tts():
        return OpenAIRealtimeTTSService(
            base_url=f"{cluster.url.replace('http', 'ws')}/v1/realtime",
            api_key=api_key,
            settings=OpenAIRealtimeTTSService.Settings(**settings),
        )

    return make_call(new_tts, script)


def assert_plays(samples, *clips):
    """The clips in order, with only the silence with which the transport fills a 40 ms block."""
    for clip in clips:
        start = np.flatnonzero(samples)[0] - np.flatnonzero(clip)[0]
        assert 0 <= start < 0.04 * RATE
        assert np.array_equal(samples[start : start + len(clip)], clip)
        samples = samples[start + len(clip) :]
    assert not samples.any()


def test_a_reply_is_heard_as_its_sentences_over_http_and_reaches_the_history(piper, ears):
    call = converse(piper, replying(REPLY))
    assert words(ears.hear(call.samples)) == words(REPLY)
    sentences = REPLY.replace(". ", ".\n").splitlines()
    assert_plays(call.samples, *(directly(piper, each) for each in sentences))
    assert call.history == [REPLY]


def test_any_voice_and_a_speed_are_kept_and_instructions_are_not_spoken(keyed, ears):
    settings = {"voice": SECOND_VOICE, "speed": 1.25}
    call = converse(keyed, replying(SENTENCE), KEY, instructions="Be warm.", **settings)
    assert_plays(call.samples, directly(keyed, **settings))
    assert words(ears.hear(call.samples)) == words(SENTENCE)


def test_a_wrong_voice_or_key_is_reported(keyed):
    assert "unknown voice" in converse(keyed, replying(SENTENCE), KEY, voice="nobody").errors[0]
    assert "401" in converse(keyed, replying(SENTENCE), "wrong").errors[0]


def test_an_interruption_cancels_the_queued_sentences_and_leaves_no_old_audio(piper, ears):
    text, before = BOOK[:9600], piper.health()["ended"]["done"]

    async def script(call):
        await call.write(text)
        await call.until(lambda: len(call.loudspeaker.played) > 2 * RATE)
        await call.worker.queue_frame(frames.InterruptionFrame())
        await asyncio.sleep(0.5)  # for the block that is playing
        await call.until(lambda: piper.active() == [0])
        call.loudspeaker.played = b""
        await call.write(SENTENCE)
        await call.until(lambda: SENTENCE in call.history)

    call = converse(piper, script)
    assert piper.health()["ended"]["done"] - before < text.count(".")
    assert_plays(call.samples, directly(piper))
    assert words(ears.hear(call.samples)) == words(SENTENCE)
