"""Pipecat's two ElevenLabs services, in a pipeline that plays in real time and keeps a history."""

import aiohttp
import numpy as np
import pytest

from tests.clients.ears import words
from tests.clients.network import loopback_only
from tests.clients.pipecat_call import make_call, replying
from tests.clients.scene import KEY, REPLY, SECOND_VOICE, SENTENCE, directly
from tests.support.cluster import BOOK, serve
from tests.support.dictating import websocket, words_of
from tests.support.sounds import RATE

with loopback_only():
    from pipecat.frames import frames
    from pipecat.services.elevenlabs.tts import ElevenLabsHttpTTSService, ElevenLabsTTSService

pytestmark = pytest.mark.usefixtures("offline")
TEXT = "Thank you for calling. Your 2 books cost $18.50, and will arrive on Monday. Is that all?"


def converse(cluster, script, mode="sentence", api_key="unused", voice="ljspeech"):
    """`mode` is the WebSocket's, or "http". The call's `starts` are Pipecat's word times."""
    sessions, starts = [], []
    service = ElevenLabsHttpTTSService if mode == "http" else ElevenLabsTTSService

    class Watched(service):
        async def add_word_timestamps(self, word_times, *others, **options):
            starts.extend((word, start) for word, start, *_ in word_times)
            await super().add_word_timestamps(word_times, *others, **options)

    def new_tts():
        options = {"api_key": api_key, "settings": service.Settings(voice=voice)}
        if mode == "http":
            sessions.append(aiohttp.ClientSession())
            return Watched(base_url=cluster.url, aiohttp_session=sessions[0], **options)
        return Watched(url=cluster.url.replace("http", "ws"), text_aggregation_mode=mode, **options)

    async def with_cleanup(call):
        try:
            await script(call)
        finally:
            for session in sessions:
                await session.close()

    call = make_call(new_tts, with_cleanup)
    call.starts = starts
    return call


def true_starts(cluster, text):
    with websocket(cluster) as socket:
        return [start for _, start, _ in words_of(socket.say([text], add_timestamps=True))]


@pytest.mark.parametrize("mode", ["sentence", "token"])
def test_the_websocket_gives_the_samples_of_http_and_the_times_of_the_words(piper, ears, mode):
    call, whole = converse(piper, replying(TEXT), mode), directly(piper, TEXT)
    assert words(ears.hear(call.samples)) == words(TEXT)
    assert np.array_equal(call.samples[: len(whole)], whole)
    assert call.history == [TEXT]
    assert [word for word, _ in call.starts] == TEXT.split()
    assert [at for _, at in call.starts] == pytest.approx(true_starts(piper, TEXT), abs=0.002)


def test_over_http_the_times_do_not_drift_from_sentence_to_sentence(piper, ears):
    call, expected, elapsed = converse(piper, replying(TEXT), "http"), [], 0
    assert words(ears.hear(call.samples)) == words(TEXT)
    assert call.history == [TEXT]
    for sentence in TEXT.replace(". ", ".\n").splitlines():
        expected += [elapsed + start for start in true_starts(piper, sentence)]
        elapsed += len(directly(piper, sentence)) / RATE
    assert [at for _, at in call.starts] == pytest.approx(expected, abs=0.003)


def test_sentences_that_it_cuts_wrongly_are_spoken_whole(piper):
    text = "The box weighs approx. 3.5 kg. Take it today."
    whole = directly(piper, text)
    assert np.array_equal(converse(piper, replying(text)).samples[: len(whole)], whole)


@pytest.mark.parametrize("mode", ["sentence", "http"])
def test_a_key_and_a_voice_and_wrong_ones(keyed, mode):
    script, whole = replying(SENTENCE), directly(keyed, voice=SECOND_VOICE)
    samples = converse(keyed, script, mode, KEY, SECOND_VOICE).samples
    assert np.array_equal(samples[: len(whole)], whole)
    no_voice, no_key = ("unknown voice", "invalid_api_key") if mode == "http" else ("400", "401")
    assert no_voice in converse(keyed, script, mode, KEY, "nobody").errors[0]
    assert no_key in converse(keyed, script, mode, "wrong").errors[0]


def interrupted(cluster, text, mode):
    """Interrupt after 2.5 s, and check the next reply. Return the first's history and samples."""
    before = []

    async def script(call):
        await call.write(text)
        await call.until(lambda: len(call.loudspeaker.played) > 2 * 2.5 * RATE)
        await call.worker.queue_frame(frames.InterruptionFrame())
        await call.until(lambda: call.history and cluster.active() == [0])
        before.append(call.samples)
        call.loudspeaker.played = b""
        await call.write(SENTENCE)
        await call.until(lambda: len(call.history) == 2)

    call = converse(cluster, script, mode)
    assert call.history[1] == SENTENCE
    assert np.array_equal(call.samples[: len(whole := directly(cluster))], whole)
    return call.history[0], before[0]


@pytest.mark.parametrize("mode", ["sentence", "http"])
def test_after_an_interruption_the_history_ends_where_the_speech_did(piper, ears, mode):
    """The text is short, as a long one that comes all at once puts Pipecat's word clock ahead."""
    history, samples = interrupted(piper, text := f"{REPLY} {SENTENCE}", mode)
    assert text.startswith(history)
    assert len(words(history)) == pytest.approx(len(words(ears.hear(samples))), abs=2)


def test_an_interruption_cancels_the_context(piper):
    logged = len(piper.log)
    interrupted(piper, BOOK[:20_000], "sentence")
    assert "outcome=cancelled" in piper.log[logged:]


def test_estimated_times_fill_the_history_too(pocket_folder):
    text = "Hello there. It costs $2."
    with serve("--model", pocket_folder, "--workers", 1) as cluster:
        for mode in ("sentence", "http"):
            assert converse(cluster, replying(text), mode, voice="0").history == [text]
