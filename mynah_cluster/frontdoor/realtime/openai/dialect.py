"""The dialect of OpenAI's Realtime protocol, in which each response reads a text aloud."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec

from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.frontdoor.realtime.connection import Connection
from mynah_cluster.frontdoor.realtime.openai import client_events, server_events
from mynah_cluster.frontdoor.realtime.openai.client_events import MAX_ID_LENGTH, Settings
from mynah_cluster.frontdoor.realtime.openai.conversation import Conversation
from mynah_cluster.frontdoor.realtime.openai.server_events import Event, Response
from mynah_cluster.frontdoor.realtime.text_queue import TextQueue
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.request import parse_json
from mynah_cluster.synthesis.request_log import LogFields
from mynah_cluster.synthesis.text_stream import MAX_CHARACTERS
from mynah_cluster.wire.messages import Reason, Word

PATH = "/v1/realtime"
MAX_RESPONSES = 256  # unfinished, on one connection

_MAX_SETTINGS_BYTES = 16 << 20  # of their `audio.output`s together, as JSON
_LONGEST_AUDIO_MS = 2**53


class Realtime:
    """Speak texts in order, in a subset of OpenAI's Realtime protocol."""

    def __init__(self, connection: Connection[bytes, object], log_fields: LogFields) -> None:
        self._connection = connection
        self._id = server_events.new_id("sess")
        self._settings = Settings()
        self._conversation = Conversation()
        self._queue = TextQueue(connection, log_fields)
        self._unfinished: dict[str, Response] = {}

    async def accept(self, parameters: Mapping[str, str]) -> Mapping[str, str]:
        """Take the model from the URL. It is checked later, since clients show only an event."""
        self._settings = Settings(parameters.get("model") or None)
        created = server_events.session("session.created", self._id, self._settings)
        self._connection.greeting = created
        return {}

    async def handle(self, message: bytes) -> None:
        """Act on one event. One that is refused changes nothing, and the connection stays open."""
        event_id = None
        try:
            event = Fields(parse_json(message, example='{"type": "response.create"}'))
            event_id = event.string("event_id", MAX_ID_LENGTH)
            await self._dispatch(event)
        except RequestError as error:
            self._connection.charge_request()
            await self._reply(server_events.error(error, event_id))

    async def _dispatch(self, event: Fields) -> None:
        match kind := client_events.required_id(event, "type"):
            case "session.update":
                await self._update_session(event.within("session"))
            case "response.create":
                await self._create_response(event.within("response"))
            case "response.cancel":
                await self._cancel(event.string("response_id", MAX_ID_LENGTH))
            case "conversation.item.create":
                await self._add_item(event)
            case "conversation.item.delete":
                await self._delete_item(event)
            case "conversation.item.truncate":
                await self._truncate_item(event)
            case _ if kind.startswith("input_audio_buffer."):
                raise client_events.needs_audio_input(quoted(kind), "type")
            case _:
                message = f"events of type {quoted(kind)} are not served; see response.create"
                raise RequestError(message, param="type", code="unsupported")

    async def _update_session(self, session: Fields) -> None:
        service, settings = self._connection.service, self._settings.updated(session)
        if settings.speaker_names != self._settings.speaker_names:
            await service.find_speaker(settings.request(service.policy))
            self._connection.charge_request()
        self._settings = settings
        await self._reply(server_events.session("session.updated", self._id, settings))

    async def _create_response(self, fields: Fields) -> None:
        service, settings = self._connection.service, self._settings.updated(fields)
        given, metadata = client_events.input_messages(fields), client_events.metadata(fields)
        text = client_events.spoken_text(self._conversation.messages if given is None else given)
        request = replace(settings.request(service.policy), text=text)
        settings_bytes = len(msgspec.json.encode(settings.output))
        self._check_room_for(text, settings_bytes)
        speaker = await service.find_speaker(request)
        self._connection.check_not_stopping()

        if given is None:
            self._conversation.clear()
        response = Response(text, settings, speaker.name, metadata, settings_bytes)
        self._unfinished[response.id] = response
        await self._reply(*response.created())
        sink = _Sink(response, self._unfinished, self._connection.send)
        self._queue.add(response.id, request, speaker, sink)

    def _check_room_for(self, text: str, settings_bytes: int) -> None:
        queued = self._unfinished.values()
        if (
            len(queued) >= MAX_RESPONSES
            or len(text) + sum(len(each.text) for each in queued) > MAX_CHARACTERS
            or settings_bytes + sum(each.settings_bytes for each in queued) > _MAX_SETTINGS_BYTES
        ):
            raise RequestError(
                f"a connection may have {MAX_RESPONSES} unfinished responses, with "
                f"{MAX_CHARACTERS:,} characters and {_MAX_SETTINGS_BYTES >> 20} MiB of settings "
                "in all; wait for a response.done",
                code="too_many_responses",
                status=429,
            )

    async def _cancel(self, response_id: str | None) -> None:
        """Cancel one response, or with no id all of them."""
        names = [name for name in self._unfinished if response_id in (None, name)]
        if not names:
            raise RequestError(
                "there is no such response, or it has ended",
                param="response_id",
                code="response_cancel_not_active",  # the only error that Pipecat expects
            )
        # All are stopped before any reply, so that none of them starts meanwhile.
        responses = [self._unfinished.pop(name) for name in names]
        for name in names:
            self._queue.cancel(name)
        for response in responses:
            await self._reply(*response.done(Reason.CANCELLED))

    async def _add_item(self, event: Fields) -> None:
        item, previous_id = event.within("item"), event.string("previous_item_id", MAX_ID_LENGTH)
        item_id = item.string("id", MAX_ID_LENGTH) or server_events.new_id("item")
        message = client_events.message(item)
        self._conversation.add(item_id, message, after=previous_id)
        await self._reply(*server_events.item_added(item_id, message, previous_id))

    async def _delete_item(self, event: Fields) -> None:
        item_id = client_events.required_id(event, "item_id")
        self._conversation.delete(item_id)
        await self._reply(server_events.event("conversation.item.deleted", item_id=item_id))

    async def _truncate_item(self, event: Fields) -> None:
        """Only acknowledge it: clients send this when interrupted, and no audio is kept."""
        truncated = server_events.event(
            "conversation.item.truncated",
            item_id=client_events.required_id(event, "item_id"),
            content_index=0,
            audio_end_ms=event.integer("audio_end_ms", 0, _LONGEST_AUDIO_MS) or 0,
        )
        await self._reply(truncated)

    async def _reply(self, *events: Event) -> None:
        for event in events:
            await self._connection.send_soon(event)


@dataclass
class _Sink:
    """Send one context's audio and end as a response's events."""

    response: Response
    unfinished: dict[str, Response]  # whoever takes the response from here sends its end
    send: Callable[[Event], Awaitable[None]]

    async def audio(self, data: bytes) -> None:
        for event in self.response.audio(data):
            await self.send(event)

    async def words(self, words: Sequence[Word]) -> None:
        """Do nothing: the protocol has no event for word times."""

    async def flushed(self) -> None:
        """Do nothing: the protocol has no flush."""

    async def done(self, reason: Reason) -> None:
        await self._end(reason)

    async def failed(self, error: RequestError) -> None:
        await self._end(error)

    async def _end(self, end: Reason | RequestError) -> None:
        if self.unfinished.pop(self.response.id, None):
            for event in self.response.done(end):
                await self.send(event)
