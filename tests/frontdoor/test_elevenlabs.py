"""ElevenLabs' fields, alignments and lists, with no server."""

import asyncio
import io
import json
from types import SimpleNamespace

import av
import pytest
from msgspec.structs import replace

from mynah_cluster import catalog
from mynah_cluster.audio.pcm import to_pcm
from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.http.elevenlabs import lists as elevenlabs_lists
from mynah_cluster.frontdoor.realtime.connection import Connection
from mynah_cluster.frontdoor.realtime.elevenlabs import messages
from mynah_cluster.frontdoor.realtime.elevenlabs.alignment import TextAligner, WordAligner
from mynah_cluster.frontdoor.realtime.elevenlabs.dialects import MultiStreamInput, StreamInput
from mynah_cluster.frontdoor.shutdown import ShutdownEvent
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.synthesis.voice_list import entries_of
from mynah_cluster.voices.resolve import Aliases
from mynah_cluster.voices.store import VoiceStore
from mynah_cluster.wire.messages import Catalog, Word
from mynah_cluster.worker.local_link import LocalLink
from tests.support import sounds
from tests.support.fake_engine import AllAtOnce, FakeEngine, card


def parsed(document=None, policy=None, **query):
    url = messages.url_fields({"voice_id": "ann"} | query)
    return messages.settings(url, document or {}, policy or Policy())


@pytest.mark.parametrize("name", messages.OUTPUT_FORMATS)
def test_each_format_has_the_codec_and_the_rates_in_its_name(name):
    kind, rate, *kilobits = name.split("_")
    model = replace(card(), sample_rate=sounds.RATE)
    encoder = parsed(output_format=name).encoder(model)
    body = encoder.encode(to_pcm(sounds.speech_like(2)), last=True)
    if kilobits:
        with av.open(io.BytesIO(encoder.header() + body)) as file:
            assert (file.streams[0].codec.canonical_name, file.streams[0].rate) == (kind, int(rate))
            size = sum(packet.size for packet in file.demux())  # without Ogg's pages
        assert size * 8 / 2000 == pytest.approx(int(kilobits[0]), rel=0.1)
    else:
        assert len(body) == 2 * int(rate) * (1 if kind.endswith("law") else 2)
        assert encoder.header().startswith(b"RIFF") == (kind == "wav")


def test_the_defaults_are_the_vendors_format_and_our_seed():
    request = parsed()
    assert (request.audio_format, request.sample_rate, request.bit_rate) == ("mp3", 44_100, 128_000)
    assert (request.voice, request.seed, request.unsupported) == ("ann", 42, ())


def test_fields_come_from_the_query_unless_the_document_has_them():
    query = {"seed": "7", "language_code": "fr", "apply_text_normalization": "off"}
    request = parsed({"voice_settings": {"speed": 1.2}, "voice": "bob", "seed": None}, **query)
    assert (request.seed, request.language, request.normalize) == (7, "fr", False)
    assert (request.voice, request.speed) == ("ann", 1.2)
    request = parsed({"seed": 8, "apply_text_normalization": "on", "temperature": 0}, **query)
    assert (request.seed, request.normalize, request.temperature) == (8, True, 0)


def test_the_vendors_models_mean_any_unless_they_are_aliases():
    assert parsed({"model_id": "eleven_flash_v2_5"}).model is None
    assert parsed({"model_id": "elevenses"}).model == "elevenses"
    policy = Policy(aliases=Aliases(models={"eleven_v3": "kokoro"}))
    assert parsed(policy=policy, model_id="eleven_v3").model == "eleven_v3"


def test_only_the_voice_ids_that_clients_send_by_default_mean_the_default_voice():
    cards = [card(default_voice=1)]
    assert {catalog.choose(cards, voice=each)[1] for each in catalog.ELEVENLABS_VOICES} == {1}
    with pytest.raises(RequestError, match="unknown voice"):
        catalog.choose(cards, voice="aB3dE5gH7jK9mN1pQ3sT")


def test_fields_with_no_effect_are_named():
    document = {"voice_settings": {"stability": 0, "style": None}, "previous_text": "Hi."}
    request = parsed(document | {"next_text": None}, optimize_streaming_latency="3")
    names = "voice_settings.stability", "previous_text", "optimize_streaming_latency"
    assert request.unsupported == names


def test_a_format_or_a_voice_that_only_the_body_has_is_named():
    document = {"output_format": "pcm_8000", "voice_id": "ann", "voice": "bob"}
    assert parsed(document).unsupported == ("output_format", "voice")
    assert parsed(document, output_format="pcm_8000").unsupported == ("voice",)


@pytest.mark.parametrize(
    ("document", "query", "named"),
    [
        ({}, {"output_format": "mp3_44100_7"}, "output_format must be one of mp3_22050_32"),
        ({}, {"seed": "9" * 5000}, "seed must be a whole number"),
        ({"voice_settings": {"speed": 9}}, {}, "speed must be a number from"),
        ({"voice_settings": []}, {}, "voice_settings must be an object"),
        ({"apply_text_normalization": "yes"}, {}, "must be one of auto, on, off"),
        ({}, {"voice_id": "a" * 1001}, "the limit is 1,000"),
    ],
    ids=range(6),
)
def test_a_bad_field_is_named(document, query, named):
    with pytest.raises(RequestError, match=named):
        parsed(document, **query)


@pytest.mark.parametrize(("is_relative", "zero"), [(True, 500), (False, 0)])
def test_words_are_shared_among_their_characters_and_end_with_a_space(is_relative, zero):
    aligner = WordAligner(is_relative)
    assert aligner.alignment([Word("Hi", 0.1, 0.3), Word("A.", 0.4, 0.5)]) == {
        "chars": list("Hi A. "),
        "charStartTimesMs": [100, 200, 300, 400, 450, 500],
        "charDurationsMs": [100, 100, 0, 50, 50, 0],
    }
    after_a_pause = aligner.alignment([Word("B", 2, 2.25)])
    assert after_a_pause["charStartTimesMs"] == [2000 - zero, 2250 - zero]


def aligned(text, said, batch):
    """Say each word for half of a second of its own, and return the characters."""
    words = [Word(word, n, n + 0.5) for n, word in enumerate(said.split())]
    aligner = TextAligner(text)
    batches = (words[at : at + batch] for at in range(0, len(words), batch))
    characters = [each for some in batches for each in aligner.characters(some)]
    characters += aligner.rest(len(words))
    assert "".join(each.text for each in characters) == text
    assert characters[-1].end == 1000 * len(words)
    return characters


@pytest.mark.parametrize("batch", [1, 100])
@pytest.mark.parametrize(
    ("text", "said", "starts"),
    [
        ("It costs  $18.05,\nsir", "It costs $18.05, sir", {"co": 1, "$": 2, "sir": 3}),
        (
            "<speak>One <break/> Two <break/> Six</speak>",
            "One Two Six",
            {"On": 0, "Tw": 1, "Si": 2},
        ),
        ("<think>It is late?</think>It is late.", "It is late.", {"It is late.": 0, "late.": 2}),
        ("Hi <voice name='Ann'>Ann here</voice>", "Hi Ann here", {"Ann here": 1, "here": 2}),
        ("# It’s **so** good.", "It's so good.", {"It": 0, "**so": 1, "good": 2}),
        ("See [this](http://x.org/y) now", "See this now", {"[this": 1, "now": 2}),
        ('One <break time="1s"/> 👍 two', "One 👍 two", {"two": 2}),
        ("A ﬁne day out", "A fine day out", {"ﬁ": 1, "day": 2, "out": 3}),
        ("Un e\u0301te\u0301 tre\u0300s long", "Un été très long", {"e": 1, "tr": 2, "l": 3}),
        ("你好。再见。", "你好。 再见。", {"再": 1}),
    ],
)
def test_a_whole_texts_characters_are_its_own_and_start_with_their_words(text, said, starts, batch):
    characters = aligned(text, said, batch)
    assert {part: characters[text.index(part)].start / 1000 for part in starts} == starts


def test_a_word_that_is_not_in_the_text_is_not_matched_far_ahead():
    text = "A cat sat. The dog ran."
    characters = aligned(text, "The cat sat. The dog ran.", batch=100)
    assert [characters[text.index(word)].start for word in ("cat", "The", "dog")] == [
        1000,
        3000,
        4000,
    ]


def converse(kind, script, folder, **policy):
    """Run `await script(client)` against a dialect. The reason for a close comes as a reply."""
    link, incoming, outgoing = LocalLink(FakeEngine()), asyncio.Queue(), asyncio.Queue()
    link.catalog = Catalog(link.catalog.cards, has_default=True)
    service = SpeechService(link, None, VoiceStore(folder), Policy(quiet=True, **policy))
    socket = SimpleNamespace(address="", received_bytes=0, receive=incoming.get)
    socket.send = socket.close = outgoing.put

    def send(**message):
        incoming.put_nowait(json.dumps(message).encode())

    async def run():
        client = SimpleNamespace(send=send, receive=outgoing.get, shutdown=ShutdownEvent())
        connection = Connection(service, client.shutdown, socket, idle_seconds=60)
        dialect = kind(connection, {"request_id": "r"})
        await dialect.accept({"voice_id": "ann", "output_format": "pcm_8000"})
        serving = asyncio.create_task(connection.serve(dialect.handle))
        await asyncio.wait_for(script(client), 60)
        serving.cancel()

    asyncio.run(link.run(run()))


async def final_reply(client):
    while not (reply := await client.receive())["isFinal"]:
        pass
    return reply


def test_the_id_of_a_context_that_timed_out_takes_the_next_text(tmp_path):
    async def script(client):
        for _ in range(2):
            client.send(text="Hello")
            assert (await final_reply(client))["error_code"] == "request_timeout"

    converse(MultiStreamInput, script, tmp_path, client_timeout=0.01)


@pytest.mark.parametrize(
    ("kind", "end", "reason"),
    [
        (StreamInput, {"text": ""}, "done"),
        (MultiStreamInput, {"close_socket": True}, "done"),
        (MultiStreamInput, {"close_context": True}, "the server is stopping"),
    ],
)
def test_a_text_that_ends_during_a_drain_closes_as_its_client_asked(tmp_path, kind, end, reason):
    async def script(client):
        client.send(text="One two.", flush=True)
        await client.receive()
        client.shutdown.set()
        client.send(text="Three four.", flush=True)
        await client.receive()
        client.send(**end)
        assert (await final_reply(client))["finishReason"] == "done"
        assert await client.receive() == reason

    converse(kind, script, tmp_path)


def found(ids=(), **query):
    entries = entries_of([AllAtOnce.card, card()], [])
    page = elevenlabs_lists.page(entries, query, ids)
    return [each["voice_id"] for each in page["voices"]], page


def test_voices_are_searched():
    assert found(search="F_A")[0] == ["af_alloy", "jf_alpha"]
    assert found(search="fake/model")[0] == ["ann", "bob"]
    assert found(language="en-gb")[0] == ["bf_emma", "bm_fable"]
    assert found(language="pt", voice_type="default")[0] == ["pf_dora"]
    assert found(ids=["BOB", "nobody"])[0] == ["bob"]
    assert found(ids=[""]) == found()
    assert found(category="cloned")[0] == found(voice_type="personal")[0] == []
    with pytest.raises(RequestError, match="page_size must be a whole number from 1 to 100"):
        found(page_size="many")


def test_pages_hold_each_voice_once():
    everyone, whole = found()
    assert (len(everyone), whole["has_more"], whole["next_page_token"]) == (10, False, None)
    first, page = found(page_size="5")
    assert (page["has_more"], page["total_count"]) == (True, 10)
    second, page = found(page_size="5", next_page_token=page["next_page_token"])
    assert (first + second, page["has_more"]) == (everyone, False)
