"""Pipecat's own Cartesia service, in a pipeline that plays in real time and keeps a history."""

import asyncio

import numpy as np
import pytest

from tests.clients.ears import words
from tests.clients.network import loopback_only
from tests.clients.pipecat_call import make_call, replying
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
    from pipecat.frames import frames
    from pipecat.services.cartesia.tts import (
        CartesiaHttpTTSService,
        CartesiaTTSService,
        GenerationConfig,
    )
    from pipecat.services.tts_service import TextAggregationMode

pytestmark = pytest.mark.usefixtures("offline")


def converse(
    cluster, script, api_key="unused", mode=None, voice="ljspeech", http=False, **settings
):
    def new_tts():
        service = CartesiaHttpTTSService if http else CartesiaTTSService
        socket = f"{cluster.url.replace('http', 'ws')}/tts/websocket"
        return service(
            **({"base_url": cluster.url} if http else {"url": socket}),
            api_key=api_key,
            settings=service.Settings(voice=voice, **settings),
            text_aggregation_mode=mode,
        )

    return make_call(new_tts, script)


@pytest.mark.parametrize("mode", list(TextAggregationMode))
def test_a_reply_is_heard_and_reaches_the_history_as_it_was_written(piper, ears, mode):
    text = "Thank you for calling. Your 2 books cost $18.50, and will arrive on Monday."
    call = converse(piper, replying(text), mode=mode)
    assert words(ears.hear(call.samples)) == words(text)
    assert call.history == [text]


def test_sentences_that_it_cuts_wrongly_are_spoken_whole(piper, ears):
    text = "The box weighs approx. 3.5 kg. Read [the note. It helps](https://example.org/a) today."
    call = converse(piper, replying(text))
    said = "The box weighs approximately 3.5 kilograms. Read the note. It helps today."
    assert len(call.samples) == pytest.approx(len(directly(piper, text)), abs=0.1 * RATE)
    assert words(ears.hear(call.samples)) == words(said)
    assert call.history[0].startswith("The box weighs approx. 3.5 kg. Read [the note. It helps]")


def test_tokens_give_the_samples_of_http(piper):
    samples, whole = converse(piper, replying(REPLY), mode="token").samples, directly(piper, REPLY)
    assert np.array_equal(samples[: len(whole)], whole)
    assert not samples[len(whole) :].any()  # the transport fills its last block


def test_its_tags_are_not_spoken_and_its_speed_is_kept(piper, ears):
    service = CartesiaTTSService
    text = f"{service.EMOTION_TAG('happy')} Good morning. {service.PAUSE_TAG(1.5)} {SENTENCE}"
    call = converse(piper, replying(text), generation_config=GenerationConfig(speed=1.25))
    plain = f"Good morning. {SENTENCE}"
    assert words(ears.hear(call.samples)) == words(plain)
    assert len(call.samples) == pytest.approx(
        (len(directly(piper, plain)) + 1.5 * RATE) / 1.25, abs=0.1 * RATE
    )


def test_a_key_and_a_voice_and_wrong_ones(keyed, ears):
    call = converse(keyed, replying(SENTENCE), KEY, voice=SECOND_VOICE)
    assert words(ears.hear(call.samples)) == words(SENTENCE)
    assert "unknown voice" in converse(keyed, replying(SENTENCE), KEY, voice="nobody").errors[0]
    assert "401" in converse(keyed, replying(SENTENCE), "wrong").errors[0]


def test_an_interruption_frees_the_row_and_the_history_ends_where_the_speech_did(piper, ears):
    before, text, heard = cancellations(piper), f"{REPLY} {BOOK[:20_000]}", []

    async def script(call):
        await call.write(text)
        await call.until(lambda: len(call.loudspeaker.played) > 2 * 2.5 * RATE)
        await call.worker.queue_frame(frames.InterruptionFrame())
        await call.until(lambda: call.history and piper.active() == [0])
        heard.extend(words(await asyncio.to_thread(ears.hear, call.samples)))
        call.loudspeaker.played = b""
        await call.write(SENTENCE)
        await call.until(lambda: len(call.history) == 2)

    call = converse(piper, script, mode="token")
    assert cancellations(piper) == before + 1
    assert text.startswith(call.history[0])
    assert len(words(call.history[0])) == pytest.approx(len(heard), abs=2)
    assert call.history[1] == SENTENCE
    assert np.array_equal(call.samples[: len(whole := directly(piper))], whole)


def test_its_http_service_is_heard_with_a_key_and_a_volume(keyed, ears):
    config = GenerationConfig(volume=0.5)
    call = converse(keyed, replying(SENTENCE), KEY, http=True, generation_config=config)
    assert np.array_equal(call.samples[: len(whole := directly(keyed, volume=0.5))], whole)
    assert words(ears.hear(call.samples)) == words(SENTENCE)
    assert "401" in converse(keyed, replying(SENTENCE), "wrong", http=True).errors[0]


def test_an_interruption_of_its_http_service_frees_the_row(piper, ears):
    """The service reads a whole reply before it plays any, so this one is still being made."""
    before = cancellations(piper)

    async def script(call):
        await call.worker.queue_frame(frames.TTSSpeakFrame(BOOK))
        await call.until(lambda: piper.active() == [1])
        await call.worker.queue_frame(frames.InterruptionFrame())
        await asyncio.to_thread(wait_until_freed, piper, before)
        await replying(SENTENCE)(call)

    assert words(ears.hear(converse(piper, script, http=True).samples)) == words(SENTENCE)


def test_estimated_times_fill_the_history_too(pocket_folder):
    text = "Hello there. It costs $2."
    with serve("--model", pocket_folder, "--workers", 1) as cluster:
        assert converse(cluster, replying(text), voice="0").history == [text]
