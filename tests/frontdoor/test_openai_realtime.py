"""OpenAI's Realtime protocol, with no socket and a fake engine."""

import asyncio
import json

import pytest

from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.realtime.connection import Connection
from mynah_cluster.frontdoor.realtime.openai.client_events import MAX_ITEMS, Settings
from mynah_cluster.frontdoor.realtime.openai.dialect import MAX_RESPONSES, Realtime
from mynah_cluster.frontdoor.shutdown import ShutdownEvent
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.synthesis.text_stream import MAX_CHARACTERS
from mynah_cluster.voices.resolve import Aliases
from mynah_cluster.voices.store import VoiceStore, data_folder
from mynah_cluster.wire.messages import Catalog
from mynah_cluster.worker.local_link import LocalLink
from tests.support.fake_engine import FakeEngine
from tests.support.realtime import audio_of, checked, message, response, responses

WORD_BYTES = 4800  # the fake engine's 0.1 s
ENDLESS = "word " * 5000


class Client:
    """A transport, and the client at its other end."""

    address, received_bytes = "", 0

    def __init__(self):
        self.shutdown, self.closed = ShutdownEvent(), asyncio.Future()
        self._incoming, self._outgoing = asyncio.Queue(), asyncio.Queue()

    async def receive(self):
        if (event := await self._incoming.get()) is None:
            raise ConnectionResetError
        return event

    async def send(self, event):
        self._outgoing.put_nowait(event)

    async def close(self, reason):
        self.closed.set_result(reason)

    def hang_up(self):
        self._incoming.put_nowait(None)

    def emit(self, kind, **fields):
        self._incoming.put_nowait(json.dumps({"type": kind, **fields}).encode())

    def create(self, *texts, **output):
        for text in texts:
            self.emit("response.create", response=response(text, **output))

    async def until(self, kind, count=1):
        events = []
        while count:
            events.append(checked(await self._outgoing.get()))
            count -= events[-1].type == kind
        return events

    async def transcript(self, **fields):
        self.emit("response.create", response=fields)
        events = await self.until("response.done")
        text = events[-1].response.output[0].content[0].transcript
        assert len(audio_of(events)) >= len(text.split()) * WORD_BYTES
        return text

    async def error(self):
        return (await self.until("error"))[-1].error


def converse(script):
    """Run `await script(client)`, and check that the connection leaves no stream behind."""
    link = LocalLink(FakeEngine())
    link.catalog = Catalog(link.catalog.cards, has_default=True)
    service = SpeechService(link, None, VoiceStore(data_folder()), Policy(quiet=True))

    async def run():
        client = Client()
        connection = Connection(service, client.shutdown, client, idle_seconds=60)
        dialect = Realtime(connection, {"request_id": "r"})
        await dialect.accept({"model": "gpt-realtime"})
        async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
            tasks.create_task(connection.serve(dialect.handle))
            await client.until("session.created")
            await script(client)
            client.hang_up()
        assert link.streams == {}

    asyncio.run(link.run(run()))


def test_an_update_keeps_what_it_leaves_out():
    def output(**fields):
        return Fields({"audio": {"output": fields}})

    first = Settings().updated(output(voice={"id": "bob"}, speed=1.5, seed=7))
    second = first.updated(output(format={"type": "audio/pcmu"}, speed=1, voice=None))
    request = second.request(Policy())
    assert (request.voice, request.speed, request.seed) == ("bob", 1, 7)
    assert (request.audio_format, request.sample_rate) == ("mulaw", 8000)
    assert first.request(Policy()).sample_rate == 24_000


def test_only_the_instructions_of_the_output_reach_a_model():
    prompted = Settings().updated(Fields({"instructions": "Read this aloud."}))
    assert prompted.request(Policy()).instructions is None
    styled = prompted.updated(Fields({"audio": {"output": {"instructions": "Whisper."}}}))
    assert styled.request(Policy()).instructions == "Whisper."


def test_openais_model_names_mean_any_model_unless_they_are_aliases():
    policy = Policy(aliases=Aliases(models={"gpt-realtime-2": "piper/x"}))
    names = [None, "gpt-realtime-2.1-mini", "gpt-4o-realtime-preview", "gpt-realtime-2", "kokoro"]
    models = [Settings(name).request(policy).model for name in names]
    assert models == [None, None, None, "gpt-realtime-2", "kokoro"]


@pytest.mark.parametrize("kind", ["audio/pcm", "audio/pcma"])
def test_a_format_has_one_rate(kind):
    with pytest.raises(RequestError, match=r"rate must be (24|8)000 for audio/pcma?, not 16000"):
        Settings().updated(Fields({"audio": {"output": {"format": {"type": kind, "rate": 16000}}}}))


def test_the_users_text_is_spoken_and_no_prompt():
    async def script(client):
        items = [message("Read aloud.", role="system"), message("One", "two."), message("Three.")]
        assert await client.transcript(input=items, instructions="Be calm.") == "One two.\n\nThree."

    converse(script)


def test_a_bare_response_speaks_the_conversations_new_items_once():
    async def script(client):
        for name, after in [("b", None), ("gone", None), ("c", "b"), ("a", "root"), ("d", None)]:
            item = message(f"{name}.", id=name)
            client.emit("conversation.item.create", item=item, previous_item_id=after)
        client.emit("conversation.item.delete", item_id="gone")
        client.emit("conversation.item.create", item=message("Again.", id="a"))
        assert (await client.error()).param == "id"
        assert await client.transcript(input=[message("Aside.")]) == "Aside."
        client.emit("response.create", response={"audio": {"output": {"voice": "nobody"}}})
        assert (await client.error()).code == "voice_not_found"
        assert (await client.transcript()).split() == ["a.", "b.", "c.", "d."]
        client.emit("response.create")
        assert "no text to speak" in (await client.error()).message

    converse(script)


def creating(**fields):
    return "response.create", {"response": response("Hi.") | fields}


REFUSED = [
    ("input_audio_buffer.append", {"audio": "AAAA"}, "unsupported", "type"),
    ("conversation.item.retrieve", {"item_id": "a"}, "unsupported", "type"),
    ("conversation.item.delete", {}, "invalid_value", "item_id"),
    (None, {}, "invalid_value", "type"),
    ("session.update", {"session": {"type": "transcription"}}, "unsupported", "type"),
    ("session.update", {"session": {"voice": "bob"}}, "unsupported", "voice"),
    ("session.update", {"session": {"model": "none"}}, "model_not_found", "model"),
    ("session.update", {"session": {"audio": {"output": {"speed": 9}}}}, "invalid_value", "speed"),
    ("response.cancel", {}, "response_cancel_not_active", "response_id"),
    (*creating(output_modalities=["text"]), "unsupported", "output_modalities"),
    (*creating(tool_choice="required"), "unsupported", "tool_choice"),
    (*creating(input=[], instructions="Say hello."), "invalid_value", "input"),
    (*creating(input=[message(" ")]), "invalid_value", "input"),
    (*creating(input="Hi."), "invalid_value", "input"),
    (*creating(input=[message("a")] * (MAX_ITEMS + 1)), "invalid_value", "input"),
    (*creating(input=[message("a" * MAX_CHARACTERS, "a")]), "input_too_long", "input"),
    (*creating(input=[message("Hi.", role="assistant")]), "unsupported", "role"),
    (*creating(input=[{"type": "function_call_output"}]), "unsupported", "type"),
    (*creating(input=[{"content": [{"type": "input_audio"}]}]), "unsupported", "content"),
    (*creating(input=[{"content": [{"type": "input_image"}]}]), "unsupported", "content"),
    (*creating(metadata={"a": 1}), "invalid_value", "metadata"),
    (*creating(metadata={"\ud800": "a"}), "invalid_value", "metadata"),
]


@pytest.mark.parametrize(("kind", "fields", "code", "param"), REFUSED)
def test_a_refused_event_gets_one_error_and_changes_nothing(kind, fields, code, param):
    async def script(client):
        client.emit(kind, event_id="mine", **fields)
        (event,) = await client.until("error")
        assert (event.error.code, event.error.param, event.error.event_id) == (code, param, "mine")
        client.create("Hi.")
        events = await client.until("response.done")
        assert (events[0].type, len(audio_of(events))) == ("response.created", WORD_BYTES)

    converse(script)


def test_the_conversation_is_bounded():
    async def script(client):
        for text in ["a" * MAX_CHARACTERS, "b"]:
            client.emit("conversation.item.create", item=message(text, id=text[0]))
        assert (await client.error()).code == "input_too_long"
        client.emit("conversation.item.delete", item_id="a")
        for _ in range(MAX_ITEMS + 1):
            client.emit("conversation.item.create", item=message("c"))
        kinds = [each.type for each in await client.until("error")]
        assert kinds.count("conversation.item.added") == MAX_ITEMS

    converse(script)


@pytest.mark.parametrize(
    "texts", [[ENDLESS] + ["Hi."] * (MAX_RESPONSES - 1), [ENDLESS] * 4], ids=["count", "length"]
)
def test_the_queue_is_bounded_and_a_bare_cancel_empties_it(texts):
    async def script(client):
        client.create(ENDLESS, speed=0.9)
        await client.until("response.created")
        client.create(*texts[1:], "One too many.")
        events = await client.until("error")
        assert events[-1].error.code == "too_many_responses"
        assert len(responses(events, "created")) == len(texts) - 1
        client.emit("response.cancel")
        ended = responses(await client.until("response.done", len(texts)))
        assert {each.status for each in ended} == {"cancelled"}
        assert await client.transcript(**response("Next.")) == "Next."

    converse(script)


def test_the_settings_that_queued_responses_hold_are_bounded():
    async def script(client):
        output = {"instructions": "🙂" * MAX_CHARACTERS}
        client.create(ENDLESS, speed=0.9)
        client.emit("session.update", session={"audio": {"output": output}})
        client.create(*["Hi."] * 42)
        events = await client.until("error")
        assert events[-1].error.code == "too_many_responses"
        assert len(responses(events, "created")) == 1 + 41

    converse(script)


def test_a_cancel_at_any_moment_ends_the_response_exactly_once():
    async def script(client):
        outcomes = set()
        for delay in range(70):
            client.create("One.", "word " * 20, "And three more.")
            events = await client.until("response.created", 2)
            _, victim = responses(events, "created")
            for _ in range(delay):
                await asyncio.sleep(0)
            client.emit("response.cancel", response_id=victim.id)
            client.emit("session.update", session={})
            events += await client.until("session.updated")
            events += await client.until("response.done", 3 - len(responses(events)))
            ends = {each.id: each.status for each in responses(events)}
            last = responses(events, "created")[2]
            assert (ends[last.id], len(audio_of(events, last.id))) == ("completed", 3 * WORD_BYTES)
            errors = [each.error.code for each in events if each.type == "error"]
            assert (ends[victim.id], errors) in [
                ("cancelled", []),
                ("completed", ["response_cancel_not_active"]),
            ]
            end = next(
                n for n, e in enumerate(events) if responses([e]) and e.response.id == victim.id
            )
            assert not audio_of(events[end:], victim.id)
            outcomes.add((ends[victim.id], bool(audio_of(events, victim.id))))
        assert outcomes == {("cancelled", False), ("cancelled", True), ("completed", True)}

    converse(script)


def test_a_failure_or_a_cap_ends_its_own_response_alone():
    async def script(client):
        client.create("badstep", "capped", "Fine.")
        failed, capped, fine = responses(await client.until("response.done", 3))
        assert (failed.status, failed.status_details.error.code) == ("failed", "failed")
        assert (capped.status, capped.finish_reason) == ("completed", "capped")
        assert (fine.status, fine.finish_reason) == ("completed", "done")

    converse(script)


def test_a_drain_speaks_what_was_acknowledged_and_refuses_more():
    async def script(client):
        client.create("word " * 100, "Two.", "Three.")
        events = await client.until("response.created", 3)
        assert responses(events) == []
        client.shutdown.set()
        client.create("Too late.")
        events += await client.until("response.done", 3)
        assert [each.status for each in responses(events)] == ["completed"] * 3
        assert [each.error.code for each in events if each.type == "error"] == ["busy"]
        assert await client.closed == "the server is stopping"

    converse(script)
