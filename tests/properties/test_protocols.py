"""Whatever a client or a peer sends is acted on or refused, and never raises anything else."""

import asyncio
import json
from contextlib import suppress

import msgspec
from hypothesis import given
from hypothesis import strategies as st
from wyoming.event import Event

from mynah_cluster import catalog
from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.http import kokoro_fastapi
from mynah_cluster.frontdoor.realtime.cartesia import Cartesia
from mynah_cluster.frontdoor.realtime.connection import Connection
from mynah_cluster.frontdoor.realtime.openai.dialect import Realtime
from mynah_cluster.frontdoor.realtime.wyoming import Wyoming
from mynah_cluster.frontdoor.shutdown import ShutdownEvent
from mynah_cluster.synthesis import request
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.voices.resolve import preset_speaker
from mynah_cluster.voices.store import VoiceStore, data_folder
from mynah_cluster.wire import codec
from mynah_cluster.wire.messages import Catalog
from mynah_cluster.worker.local_link import LocalLink
from tests.support.fake_engine import FakeEngine, card
from tests.support.realtime import checked, response, responses
from tests.support.routing import router
from tests.support.wire_samples import SAMPLES

SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(st.characters(), max_size=12),
    st.sampled_from(["\ud800", "\0", "²", "en-\ud800", "\u0301\u0316" * 600, 10**400, "1+1"]),
)
JSON = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("id"), inner),
    max_leaves=3,
)


def documents(**valid):
    """Objects with some of these fields, each valid, and up to two of any value."""
    good = st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in valid.items()})
    bad = st.dictionaries(st.sampled_from(sorted(valid)), JSON, max_size=2)
    return st.builds(dict.__or__, good, bad)


OPTIONS = {
    "voice": [card().voices[0].name, 0, "alloy", {"id": "0"}],
    "language": ["en", "en_GB"],
    "seed": [-1, 7.0],
    "temperature": [0, 2],
    "top_k": [1],
    "max_steps": [1, 50],
    "normalize": [True, False],
    "segment_pause": [0, 0.1],
    "speed": [0.25, 4],
}
TEXTS = ["Hello there. ", "It costs $", "", " "]


@given(
    documents(
        **OPTIONS,
        text=["Hi."],
        speaker=[0],
        model=["tts-1", "kokoro"],
        response_format=["MP3", "mulaw", "opus"],
        stream=[True, False],
        stream_format=["sse"],
        sample_rate=[8000, 44_100],
        instructions=["Whisper."],
        lang_code=["b"],
        normalization_options=[{"normalize": False}],
    )
)
def test_a_request_is_refused_or_reaches_a_worker_as_it_is(fields):
    document = request.parse_json(json.dumps({"input": "Hi."} | fields).encode())
    try:
        parse = kokoro_fastapi.parse if kokoro_fastapi.is_client(document) else request.parse
        parsed = parse(document, stream=True)
        speaker = preset_speaker([card("kokoro/m")], parsed.model, parsed.voice, parsed.language)
    except RequestError as error:
        assert error.status in (400, 404) and len(str(error).encode()) < 1000
    else:
        speak = parsed.speak(speaker.card, speaker.preset)
        assert codec.decode(codec.encode(speak)) == speak


@given(st.binary(max_size=40) | JSON.map(lambda value: json.dumps(value).encode()))
def test_a_body_is_an_object_or_is_refused(body):
    with suppress(RequestError):
        assert isinstance(request.parse_json(body), dict)


@given(st.text(max_size=20), st.sampled_from([1, 600, 20_000]))
def test_a_folded_name_is_short_however_long_it_was(name, repeats):
    assert len(catalog.folded((name + "\u0301\u0316") * repeats)) < 20 * catalog.MAX_NAME_LENGTH


class Transport:
    """Delivers some messages, and hangs up once every context has ended or waits for text."""

    address, received_bytes = "", 0

    def __init__(self, messages, link):
        self.sent, self._messages, self._link = [], list(messages), link

    async def receive(self):
        for _ in range(20):
            await asyncio.sleep(0)
        if self._messages:
            return self._messages.pop(0)
        while self._link.streams:
            await asyncio.sleep(0.001)
        raise ConnectionResetError

    async def send(self, message):
        self.sent.append(message)

    async def close(self, reason):
        """Do nothing: the connection stops reading by itself."""


def converse(dialect, messages):
    """Return the replies, after checking that the connection has left nothing behind."""
    link = LocalLink(FakeEngine())
    link.catalog = Catalog(link.catalog.cards, has_default=True)
    service = SpeechService(link, None, VoiceStore(data_folder()), Policy(quiet=True))
    transport = Transport(messages, link)

    async def run():
        connection = Connection(service, ShutdownEvent(), transport, idle_seconds=60)
        try:
            await connection.serve(dialect(connection).handle)
        except RequestError as error:  # Wyoming's way of refusing
            assert error.status < 500
        assert link.streams == {}

    asyncio.run(link.run(run()))
    return transport.sent


CARTESIA = documents(
    **OPTIONS,
    **{"continue": [True, False]},
    context_id=["a", "b"],
    flush=[True],
    cancel=[False, False, True],
    add_timestamps=[True],
    max_buffer_delay_ms=[0, 100],
    model_id=["sonic-2"],
    output_format=[{"encoding": "pcm_f32le"}, {"sample_rate": 8000}],
    generation_config=[{"speed": "fast"}],
)


@given(st.lists(st.tuples(st.sampled_from(TEXTS) | JSON, CARTESIA), max_size=4))
def test_websocket_messages_get_replies_that_can_be_sent(messages):
    encoded = [json.dumps({"transcript": text} | more).encode() for text, more in messages]
    for reply in converse(lambda connection: Cartesia(connection, {"request_id": "r"}), encoded):
        assert msgspec.json.decode(msgspec.json.encode(reply))["status_code"] < 500


@st.composite
def damaged(draw, value):
    """A JSON value in which one part, at any depth, is replaced by any value."""
    if not isinstance(value, dict | list) or draw(st.integers(0, 5)) == 5:
        return draw(JSON)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed = value.copy()
    changed[key] = draw(damaged(value[key]))
    return changed


OUTPUT = {"voice": {"id": "0"}, "speed": 2, "language": "en", "format": {"type": "audio/pcma"}}
SESSION = {"model": "gpt-realtime", "output_modalities": ["audio"], "audio": {"output": OUTPUT}}
VALID_REALTIME = st.sampled_from(
    [
        {"type": "response.create", "response": response("Hi.", {"a": "b"}, **OUTPUT)},
        {"type": "response.create", "event_id": "e"},
        {"type": "response.cancel", "response_id": None},
        {"type": "session.update", "session": SESSION},
        {"type": "conversation.item.create", "item": {"id": "a", "content": [{"text": "Hi."}]}},
        {"type": "conversation.item.delete", "item_id": "a"},
        {"type": "conversation.item.truncate", "item_id": "a", "audio_end_ms": 0},
    ]
)
REALTIME = VALID_REALTIME | VALID_REALTIME.flatmap(damaged)


@given(st.lists(REALTIME, min_size=2, max_size=6))
def test_realtime_events_get_replies_of_the_sdks_types(events):
    encoded = [json.dumps(event).encode() for event in events]
    sent = converse(lambda connection: Realtime(connection, {"request_id": "r"}), encoded)
    replies = [checked(msgspec.json.decode(msgspec.json.encode(each))) for each in sent]
    assert all(each.status != "failed" for each in responses(replies))
    assert all(each.error.type != "server_error" for each in replies if each.type == "error")


WYOMING = st.builds(
    Event,
    st.sampled_from(["describe", "ping", "other", "synthesize"])
    | st.sampled_from(["synthesize-start", "synthesize-chunk", "synthesize-stop"]),
    documents(text=TEXTS, text_format=["ssml"], voice=[{"name": "alloy"}, {"language": "en"}]),
)


@given(st.lists(WYOMING, max_size=4))
def test_wyoming_events_get_replies_that_can_be_sent(events):
    for reply in converse(Wyoming, events):
        assert json.dumps(reply.event().data, ensure_ascii=False).encode()


@st.composite
def frames(draw):
    """A valid message with a few of its bytes changed."""
    frame = bytearray(codec.encode(draw(st.sampled_from(SAMPLES))))
    for _ in range(draw(st.integers(0, 2))):
        frame[draw(st.integers(0, len(frame) - 1))] = draw(st.integers(0, 255))
    return bytes(frame)


@given(st.lists(st.tuples(st.sampled_from(["door", "a", "new"]), frames()), max_size=12))
def test_the_router_survives_any_frames_and_sends_only_valid_messages(received):
    core, sends = router(), []
    for now, (peer, frame) in enumerate(received):
        with suppress(codec.WireError):
            sends += core.receive(peer, codec.decode(frame), now)
        sends += core.tick(now)
    for _, message in sends:
        assert type(codec.decode(codec.encode(message))) is type(message)
