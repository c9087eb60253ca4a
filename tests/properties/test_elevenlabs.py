"""Any text is aligned in full, and any message on ElevenLabs' WebSockets gets a proper reply."""

import json
from itertools import pairwise

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from mynah_cluster.frontdoor.realtime.elevenlabs.alignment import TextAligner
from mynah_cluster.frontdoor.realtime.elevenlabs.dialects import MultiStreamInput, StreamInput
from mynah_cluster.wire.messages import Word
from tests.properties.test_protocols import JSON, TEXTS, converse, documents

WRITING = st.text("ab .$\n你ﬁfi\u0301", max_size=30)
SECONDS = st.floats(0, 100)


@given(WRITING, st.lists(st.lists(st.builds(Word, WRITING, SECONDS, SECONDS))), SECONDS)
def test_each_character_is_timed_once_and_in_order_whatever_the_words(text, batches, seconds):
    aligner = TextAligner(text := f"{text}.")
    characters = [each for words in batches for each in aligner.characters(words)]
    characters += aligner.rest(seconds)
    assert "".join(each.text for each in characters) == text
    times = [time for each in characters for time in (each.start, each.end)]
    assert all(0 <= earlier <= later for earlier, later in pairwise(times))
    assert times[-1] >= round(seconds * 1000)


MESSAGES = documents(
    context_id=["a", "b"],
    flush=[True],
    close_context=[False, True],
    close_socket=[False, False, False, True],
    voice_settings=[{"speed": 2, "stability": 0.5}],
    model_id=["eleven_v3"],
    max_steps=[1],
)


@given(
    st.sampled_from([StreamInput, MultiStreamInput]),
    st.sampled_from(["true", "false"]),
    st.lists(st.tuples(st.sampled_from(TEXTS) | JSON, MESSAGES), max_size=5),
)
def test_messages_get_replies_that_can_be_sent(dialect, auto_mode, messages):
    url = {"voice_id": "ann", "output_format": "pcm_8000", "auto_mode": auto_mode}

    class Accepted(dialect):
        async def handle(self, message):
            await (super().handle(message) if message else self.accept(url))

    encoded = [b"", *(json.dumps({"text": text} | more).encode() for text, more in messages)]
    for reply in converse(lambda connection: Accepted(connection, {"request_id": "r"}), encoded):
        assert msgspec.json.decode(msgspec.json.encode(reply)).get("status_code", 200) < 500
        assert not (reply["isFinal"] and reply["audio"])
