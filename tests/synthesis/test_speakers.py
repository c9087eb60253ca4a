"""A voice's language, a mix and a model's own speed, from a request's fields to the engine."""

import asyncio
from types import SimpleNamespace

import pytest

from mynah_cluster.config.policy import Policy
from mynah_cluster.frontdoor.http import kokoro_fastapi
from mynah_cluster.synthesis.context import Context
from mynah_cluster.synthesis.encoded_stream import EncodedStream
from mynah_cluster.synthesis.request import parse, parse_settings
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.synthesis.stream import Stream
from mynah_cluster.synthesis.voice_list import entries_of
from mynah_cluster.voices.resolve import preset_speaker
from mynah_cluster.wire.messages import Outcome
from mynah_cluster.worker.local_link import LocalLink
from tests.support.fake_engine import AllAtOnce, card

CARD = AllAtOnce.card
RATE = 8000


class Router(LocalLink):
    """Records the outcome that is sent for the metrics."""

    def __init__(self):
        self.engine, self.outcome = AllAtOnce(), None
        super().__init__(self.engine)

    def send(self, message):
        if isinstance(message, Outcome):
            self.outcome = message
        return super().send(message)


def spoken(text, **fields):
    """The router, the seconds of audio and the words."""
    router, audio, words = Router(), [], []
    wanted = parse_settings(fields | {"response_format": "pcm", "sample_rate": RATE}, stream=True)
    speaker = preset_speaker([CARD], wanted.model, wanted.voice, wanted.language)
    sink = SimpleNamespace(
        audio=lambda data: asyncio.sleep(0, audio.append(data)),
        words=lambda timed: asyncio.sleep(0, words.extend(timed)),
    )

    async def run():
        service = SpeechService(router, None, None, Policy())
        context = Context(service, wanted, speaker, sink, {"request_id": "r"}, timed=True)
        context.push(text)
        context.close()
        await router.run(context.run())

    asyncio.run(asyncio.wait_for(run(), 30))
    return router, len(b"".join(audio)) / 2 / RATE, words


@pytest.mark.parametrize(
    ("fields", "said", "language"),
    [
        ({"voice": "ef_dora"}, "doce", "es"),
        ({"voice": "ef_dora+af_sky"}, "doce", "es"),
        ({"voice": "ef_dora", "language": "en-GB"}, "twelve", "en-GB"),
        ({"voice": "af_sky", "language": "pt-BR"}, "doze", "pt-BR"),
    ],
)
def test_the_language_decides_the_words_and_reaches_the_engine(fields, said, language):
    (segment,) = spoken("12", **fields)[0].engine.segments
    assert (segment.text, segment.language) == (said, language)
    wanted = parse({"input": "12"} | fields, stream=True)
    whole = wanted.speak(CARD, segment.voice)
    assert (whole.text, whole.language) == (said, language)


def test_every_order_of_a_text_has_the_mix():
    router, _, _ = spoken("The ferry has left. " * 70, voice="af_sky(3)+af_heart")
    assert {segment.mix for segment in router.engine.segments} == {((2, 0.75), (0, 0.25))}


@pytest.mark.parametrize(("speed", "own"), [(0.25, 0.5), (0.8, 0.8), (1, 1), (2, 2), (4, 2)])
def test_speech_pauses_words_and_metrics_all_follow_the_speed(speed, own):
    text = "Hello there.[pause:1s]Goodbye."
    router, seconds, words = spoken(text, speed=speed, segment_pause=0.25)
    assert {segment.speed for segment in router.engine.segments} == {own}
    assert [seconds * speed, router.outcome.audio * speed] == pytest.approx([2.75] * 2, abs=0.01)
    assert [word.start * speed for word in words] == pytest.approx([0, 0.75, 2.25], abs=0.01)
    assert spoken(text, speed=speed, max_steps=10)[1] * speed == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("speed", [0.25, 1.6, 4])
def test_usage_is_counted_at_speed_1_and_playback_as_it_is_heard(speed):
    wanted = parse({"input": "Hello there.", "speed": speed}, stream=True)
    order = wanted.speak(CARD, 0)
    stream = Stream(order, router := Router())
    audio = EncodedStream(stream, wanted.encoder(CARD), 1000, wanted.stretch(CARD), 0, order.speed)

    async def drain():
        async for _ in audio.pieces():
            pass

    asyncio.run(router.run(drain()))
    assert [audio.seconds, audio.playback.audio * speed] == pytest.approx([1, 1], abs=0.01)


def test_kokoro_fastapis_defaults_apply_to_its_clients_alone():
    theirs = {"stream": True, "lang_code": "B", "normalization_options": {"normalize": False}}
    theirs |= {"volume_multiplier": 2.0, "return_download_link": True, "response_format": None}

    def read(**more):
        document = {"input": "Hi"} | theirs | more
        parser = kokoro_fastapi.parse if kokoro_fastapi.is_client(document) else parse
        wanted = parser(document, stream=True)
        return wanted.audio_format, wanted.language, wanted.normalize, wanted.ignored_by(CARD)

    assert read(model="kokoro") == ("mp3", "en-GB", False, ["return_download_link"])
    assert read(model="kokoro", response_format="wav", language="es")[:2] == ("wav", "es")
    assert read(model="kokoro", lang_code="p")[1] == "pt-BR"
    assert read(model="tts-1") == ("pcm", None, True, [])


def test_a_listing_has_each_voices_language_where_it_has_one():
    cards = [CARD, card(voices=["ann"]), card("other/model", ("en", "fr"), ["bob"])]
    languages = {entry["id"]: entry["language"] for entry in entries_of(cards, [])}
    assert [languages[name] for name in ("bf_emma", "ann", "bob")] == ["en-GB", "en", None]
