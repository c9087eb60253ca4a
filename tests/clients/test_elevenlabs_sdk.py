"""ElevenLabs' own SDK against a running cluster."""

import asyncio
import base64
from contextlib import closing

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

from mynah_cluster.audio.pcm import from_pcm
from tests.clients import tls
from tests.clients.ears import longest_pause, words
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
from tests.support import sounds
from tests.support.cluster import BOOK, eventually, serve

with loopback_only():
    from elevenlabs import ElevenLabs, VoiceSettings
    from elevenlabs.core import ApiError

pytestmark = pytest.mark.usefixtures("offline")
VOICE = "JBFqnCBsd6RMkjVDRZzb"  # as in its examples
PCM = {"output_format": "pcm_24000"}


def client(cluster, api_key="unused"):
    return ElevenLabs(base_url=cluster.url, api_key=api_key)


def test_its_first_example_is_heard_and_a_stream_has_the_samples_of_http(piper, ears):
    speech = client(piper).text_to_speech
    mp3 = b"".join(speech.convert(VOICE, text=REPLY, model_id="eleven_multilingual_v2"))
    assert words(ears.hear(sounds.decode(mp3))) == words(REPLY)
    settings = VoiceSettings(stability=0.5, speed=1.1)
    pcm = b"".join(speech.stream(VOICE, text=REPLY, voice_settings=settings, seed=3, **PCM))
    assert np.array_equal(from_pcm(pcm), directly(piper, REPLY, speed=1.1, seed=3))


def test_the_times_of_characters_are_those_of_the_sound(piper):
    speech, text = client(piper).text_to_speech, 'It costs $2.\u2028<break time="1s"/> Pay **now**.'
    whole = speech.convert_with_timestamps(VOICE, text=text, **PCM)
    samples, alignment = from_pcm(base64.b64decode(whole.audio_base_64)), whole.alignment
    assert "".join(alignment.characters) == text
    _, sound_resumes = longest_pause(samples)
    start = alignment.character_start_times_seconds[text.index("Pay")]
    assert start == pytest.approx(sound_resumes / sounds.RATE, abs=0.15)

    chunks = list(speech.stream_with_timestamps(VOICE, text=text, **PCM))
    streamed = b"".join(base64.b64decode(chunk.audio_base_64) for chunk in chunks)
    assert np.array_equal(from_pcm(streamed), samples)
    assert (
        "".join(c for each in chunks if each.alignment for c in each.alignment.characters) == text
    )


def test_closing_a_stream_frees_the_row(piper):
    before = cancellations(piper)
    with closing(client(piper).text_to_speech.stream(VOICE, text=BOOK[:20_000])) as stream:
        next(stream)
    wait_until_freed(piper, before)


def test_a_key_a_voice_the_lists_and_errors(keyed):
    sdk = client(keyed, KEY)
    models = [model.model_id for model in sdk.models.list()]
    assert models == ["piper/en_US-ljspeech-medium", f"piper/{SECOND_VOICE}"]
    first, second = sdk.voices.get_all().voices
    assert sdk.voices.get(second.voice_id).category == "premade"
    page = sdk.voices.search(page_size=1)
    rest = sdk.voices.search(page_size=1, next_page_token=page.next_page_token)
    assert [each.voice_id for each in (*page.voices, *rest.voices)] == [
        first.voice_id,
        second.voice_id,
    ]
    assert (page.has_more, rest.has_more) == (True, False)
    pcm = b"".join(sdk.text_to_speech.convert(second.voice_id, text=SENTENCE, **PCM))
    assert np.array_equal(from_pcm(pcm), directly(keyed, voice=SECOND_VOICE))
    for caller, voice, code in (
        (sdk, "nobody", "voice_not_found"),
        (client(keyed), VOICE, "invalid_api_key"),
    ):
        with pytest.raises(ApiError) as caught:
            next(caller.text_to_speech.convert(voice, text=SENTENCE))
        assert caught.value.body["detail"]["status"] == code


def test_a_voice_is_cloned_used_and_deleted(pocket_folder, tmp_path):
    with serve("--model", pocket_folder, "--workers", 1, "--data-dir", tmp_path) as cluster:
        sdk, clip = client(cluster, api_key=None), sounds.save(sounds.speech_like())
        made = sdk.voices.ivc.with_raw_response.create(name="Ada Oak", files=[clip, clip])
        assert made.headers["x-ignored-parameters"] == "files"
        voice = made.data.voice_id
        assert [each.voice_id for each in sdk.voices.search(category="cloned").voices] == [voice]
        pcm = b"".join(sdk.text_to_speech.convert(voice, text=SENTENCE, **PCM))
        assert pcm == cluster.pcm(SENTENCE, voice="Ada Oak")
        assert sdk.voices.delete(voice).status == "ok"
        assert sdk.voices.search(voice_ids=[voice]).total_count == 0


@pytest.fixture
def through_tls(piper, tmp_path, monkeypatch):
    """Call `use(convert_realtime)` in a thread, with the SDK behind the proxy."""
    monkeypatch.setenv("SSL_CERT_FILE", str(pem := tls.certificate(tmp_path)))

    async def run(use):
        async with tls.proxy(piper, pem) as url:
            speech = ElevenLabs(base_url=url, api_key="unused").text_to_speech
            return await asyncio.to_thread(use, speech.convert_realtime)

    return lambda use: asyncio.run(run(use))


def test_text_as_it_is_written_is_heard_and_has_the_samples_of_http(piper, ears, through_tls):
    def speak(**options):
        pieces = (f"{word} " for word in REPLY.split())
        return through_tls(lambda convert: b"".join(convert(VOICE, text=pieces, **options)))

    assert words(ears.hear(sounds.decode(speak()))) == words(REPLY)
    assert np.array_equal(from_pcm(speak(**PCM)), directly(piper, REPLY))


def test_its_websocket_raises_errors_and_frees_the_row_when_it_is_left(piper, through_tls):
    with pytest.raises(InvalidStatus, match="400"):
        through_tls(lambda convert: next(convert("nobody", text=[REPLY])))
    too_fast = VoiceSettings(speed=9)
    with pytest.raises(ApiError, match="speed must be a number"):
        through_tls(lambda convert: next(convert(VOICE, text=[REPLY], voice_settings=too_fast)))
    logged = len(piper.log)
    assert through_tls(lambda convert: next(convert(VOICE, text=[BOOK[:20_000]])))
    eventually(lambda: "outcome=abandoned" in piper.log[logged:] and piper.active() == [0])
