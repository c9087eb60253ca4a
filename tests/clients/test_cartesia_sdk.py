"""Cartesia's own SDK, with only its URLs changed."""

import asyncio
import io

import av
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
from tests.support import sounds
from tests.support.cluster import BOOK, eventually, serve
from tests.support.sounds import RATE

with loopback_only():
    import cartesia

pytestmark = pytest.mark.usefixtures("offline")
RAW = {"container": "raw", "encoding": "pcm_s16le", "sample_rate": RATE}
SETTINGS = {"model_id": "sonic-3", "voice": {"mode": "id", "id": "ljspeech"}, "output_format": RAW}


def client_of(cluster, api_key="unused", kind=cartesia.Cartesia):
    """It checks every reply against the SDK's types, which by default it does not."""
    urls = {"base_url": cluster.url, "websocket_base_url": cluster.url.replace("http", "ws")}
    return kind(**urls, api_key=api_key, max_retries=0, _strict_response_validation=True)


@pytest.fixture
def client(piper):
    with client_of(piper) as client:
        yield client


def samples_of(events):
    return from_pcm(b"".join(event.audio for event in events if event.type == "chunk"))


@pytest.mark.parametrize(
    ("output", "codec"),
    [
        ({"container": "wav", "encoding": "pcm_s16le", "sample_rate": 22_050}, "pcm_s16le"),
        ({"container": "wav", "encoding": "pcm_f32le", "sample_rate": 44_100}, "pcm_f32le"),
        ({"container": "wav", "encoding": "pcm_mulaw", "sample_rate": 8_000}, "pcm_mulaw"),
        ({"container": "wav", "encoding": "pcm_alaw", "sample_rate": 16_000}, "pcm_alaw"),
        ({"container": "mp3", "bit_rate": 128_000, "sample_rate": 44_100}, "mp3float"),
    ],
)
def test_a_saved_file_is_heard(client, ears, tmp_path, output, codec):
    reply = client.tts.generate(transcript=SENTENCE, **SETTINGS | {"output_format": output})
    reply.write_to_file(tmp_path / "speech")
    data = (tmp_path / "speech").read_bytes()
    with av.open(io.BytesIO(data)) as file:
        track = file.streams[0]
        assert (track.codec_context.name, track.rate) == (codec, output["sample_rate"])
    assert words(ears.hear(sounds.decode(data))) == words(SENTENCE)


def test_its_controls_give_the_samples_of_our_own_fields(client, piper):
    text, config = "It leaves on 03/04/2025.", {"speed": 1.25, "volume": 0.5}
    reply = client.tts.generate(
        transcript=text, locale="en-GB", generation_config=config, **SETTINGS
    )
    assert np.array_equal(from_pcm(reply.read()), directly(piper, text, language="en-GB", **config))
    with pytest.deprecated_call():
        old = b"".join(client.tts.bytes(transcript=SENTENCE, **SETTINGS))
    assert np.array_equal(from_pcm(old), directly(piper))
    assert client.get_status().ok


def test_events_are_heard_and_timed(client, piper, ears):
    events = list(client.tts.generate_sse(transcript=REPLY, add_timestamps=True, **SETTINGS))
    assert np.array_equal(samples := samples_of(events), directly(piper, REPLY))
    assert words(ears.hear(samples)) == words(REPLY)
    times = [event.word_timestamps for event in events if event.type == "timestamps"]
    assert [word for each in times for word in each.words] == REPLY.split()
    assert events[-1].type == "done"


def test_leaving_the_events_frees_the_row_for_the_next_text(piper):
    async def run():
        async with client_of(piper, kind=cartesia.AsyncCartesia) as client:
            async with await client.tts.sse(transcript=BOOK, **SETTINGS) as events:
                await anext(events)
            await asyncio.to_thread(wait_until_freed, piper, before)
            return [event async for event in await client.tts.sse(transcript=SENTENCE, **SETTINGS)]

    before = cancellations(piper)
    assert np.array_equal(samples_of(asyncio.run(run())), directly(piper))


def test_a_context_is_interrupted_and_the_next_speaks_after_its_buffer_delay(client, piper, ears):
    with client.tts.websocket_connect() as connection:
        first = connection.context(timeout=60, **SETTINGS)
        first.push(BOOK[:20_000])
        next(first.receive())
        first.cancel()
        # Unless these are read, the synchronous client gives them to the next context.
        assert list(first.receive())[-1].finish_reason == "cancelled"
        second = connection.context(timeout=60, max_buffer_delay_ms=200, **SETTINGS)
        second.push(SENTENCE[:-1])
        own = second.receive()
        events = [next(own)]
        second.no_more_inputs()
        events += own
        assert events[-1].type == "done"
    assert words(ears.hear(samples_of(events))) == words(SENTENCE)
    eventually(lambda: piper.active() == [0])


def test_after_an_interruption_the_asynchronous_client_gets_no_old_audio(piper):
    async def run():
        client = client_of(piper, kind=cartesia.AsyncCartesia)
        async with client, client.tts.websocket_connect() as connection:
            first, second = (connection.context(timeout=60, **SETTINGS) for _ in range(2))
            await first.push(BOOK[:20_000])
            await anext(first.receive())
            await first.cancel()
            await second.push(SENTENCE, continue_=False)
            return [event async for event in second.receive()]

    assert np.array_equal(samples_of(asyncio.run(run())), directly(piper))
    eventually(lambda: piper.active() == [0])


def test_its_older_websocket_call(client, piper):
    connection = client.tts.websocket()
    try:
        reply = connection.send(transcript=SENTENCE, stream=False, add_timestamps=True, **SETTINGS)
    finally:
        connection.close()
    assert np.array_equal(from_pcm(reply.audio), directly(piper))


def test_errors_are_raised_as_its_own(keyed):
    with client_of(keyed, "wrong") as client, pytest.raises(cartesia.AuthenticationError):
        client.voices.list()
    with client_of(keyed, KEY) as client:
        assert [voice.description for voice in client.voices.list(q="john")] == [
            f"piper/{SECOND_VOICE}"
        ]
        for call in (client.tts.generate, client.tts.generate_sse):
            with pytest.raises(cartesia.BadRequestError, match="unknown voice"):
                call(transcript=SENTENCE, **SETTINGS | {"voice": "nobody"})
        with pytest.raises(cartesia.NotFoundError):
            client.voices.get("nobody")


def test_voices_are_cloned_paged_spoken_and_deleted_during_the_paging(pocket_folder, tmp_path):
    clip = sounds.save(sounds.speech_like(2))
    flags = "--model", pocket_folder, "--workers", 1, "--data-dir", tmp_path
    with serve(*flags) as cluster, client_of(cluster) as client:
        for name in ("Zoë B", "Ada"):
            assert client.voices.clone(clip=clip, name=name, language="en").id == name
        names = ["Ada", "alba", "jean", "marius", "Zoë B"]
        assert [voice.id for voice in client.voices.list(limit=2)] == names
        backwards = client.voices.list(limit=1, ending_before="marius")
        assert [voice.id for voice in backwards] == ["jean", "alba", "Ada"]
        voice = client.voices.get("Zoë B")
        assert (voice.is_owner, voice.language, voice.created_at.year > 2000) == (True, "en", True)
        reply = client.tts.generate(transcript=SENTENCE, **SETTINGS | {"voice": voice.id})
        assert reply.read() == cluster.pcm(SENTENCE, voice=voice.id)
        for voice in client.voices.list(limit=1, is_owner=True):
            client.voices.delete(voice.id)
        assert cluster.get("/v1/voices").json()["custom"] == []
