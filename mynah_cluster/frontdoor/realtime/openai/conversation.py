"""The messages that a Realtime client has added, and that no response has spoken yet."""

from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.frontdoor.realtime.openai.client_events import MAX_ITEMS, Message
from mynah_cluster.synthesis.text_stream import MAX_CHARACTERS


class Conversation:
    """Messages in their order, by id. There is no history: a response takes them all."""

    def __init__(self) -> None:
        self._messages: dict[str, Message] = {}

    @property
    def messages(self) -> list[Message]:
        return list(self._messages.values())

    def add(self, item_id: str, message: Message, after: str | None) -> None:
        """Add a message at the end, or after another. One that is not here counts as earlier."""
        if item_id in self._messages:
            raise RequestError(f"there is already an item {quoted(item_id)}", param="id")
        length = message.length + sum(each.length for each in self.messages)
        if len(self._messages) >= MAX_ITEMS or length > MAX_CHARACTERS:
            raise RequestError(
                f"the conversation may hold {MAX_ITEMS} items and {MAX_CHARACTERS:,} characters "
                "that no response has spoken",
                param="item",
                code="input_too_long",
            )
        items = list(self._messages.items())
        places = {None: len(items)} | {each: at + 1 for at, each in enumerate(self._messages)}
        items.insert(places.get(after, 0), (item_id, message))
        self._messages = dict(items)

    def delete(self, item_id: str) -> None:
        self._messages.pop(item_id, None)

    def clear(self) -> None:
        self._messages.clear()
