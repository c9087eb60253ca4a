"""OpenAI's Realtime protocol through its SDK, with real processes and the small stand-in."""

import re
import signal
from itertools import groupby

import psutil
import pytest
from websockets.exceptions import InvalidStatus

from tests.support.cluster import BOOK, eventually, refusal, serve
from tests.support.dictating import websocket
from tests.support.realtime import audio_of, message, response, responses, session

KEY, NARROW_KEY = "hush-any", "hush-narrow"
SENTENCE = "The ferry has left the old harbour."
TEXT = "## Fares\n\nDr. Oak paid $18.05. No. See [the list](https://example.org/a).[pause:0.3s] Go!"


@pytest.fixture(scope="module")
def shared_cluster(pocket_folder, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "keys"
    keys.write_text(f"{KEY}\n{NARROW_KEY} name=narrow streams=1 characters_per_minute=80\n")
    with serve("--model", pocket_folder, "--workers", 1, "--api-key-file", keys) as cluster:
        cluster.headers = {"X-API-Key": KEY}
        yield cluster


@pytest.fixture
def client(cluster):
    with session(cluster, KEY) as opened:
        yield opened


def test_a_scripts_item_is_spoken_with_every_event_in_order(cluster, client):
    assert (client.created.type, client.created.session.model) == (
        "session.created",
        "gpt-realtime",
    )
    client.sdk.session.update(session={"type": "realtime", "instructions": "Never say this."})
    client.sdk.conversation.item.create(item=message(TEXT))
    client.sdk.response.create()
    events = client.until("response.done")
    assert [kind for kind, _ in groupby(each.type for each in events)] == [
        *("session.updated", "conversation.item.added", "conversation.item.done"),
        *("response.created", "response.output_item.added", "response.content_part.added"),
        *("response.output_audio.delta", "response.output_audio_transcript.delta"),
        *("response.output_audio.delta", "response.output_audio.done"),
        *("response.output_audio_transcript.done", "response.content_part.done"),
        *("response.output_item.done", "response.done"),
    ]
    assert len({each.event_id for each in events}) == len(events)
    assert events[-1].response.output[0].content[0].transcript == TEXT
    assert audio_of(events) == cluster.pcm(TEXT)


@pytest.mark.parametrize(("kind", "name"), [("pcm", "pcm"), ("pcmu", "mulaw"), ("pcma", "alaw")])
def test_the_sessions_settings_and_a_responses_own_give_the_audio_of_http(
    cluster, client, kind, name
):
    output = {"voice": {"id": "1"}, "speed": 1.25, "seed": 7}
    client.sdk.session.update(session={"type": "realtime", "audio": {"output": output}})
    assert client.receive().session.audio.output.speed == 1.25
    expected = cluster.post(input=SENTENCE, response_format=name, **output | {"voice": "marin"})
    assert client.say(SENTENCE, voice="marin", format={"type": f"audio/{kind}"}) == expected.content
    assert client.say(SENTENCE) == cluster.pcm(SENTENCE, **output)


def test_ssml_gives_the_audio_of_http(cluster, client):
    text = '<think>Ask.</think>Are you there? <voice name="1">Yes, <spell>OK</spell>.</voice>'
    assert client.say(text) == cluster.pcm(text)


def test_the_model_in_the_url_is_checked(cluster):
    with session(cluster, KEY, model=cluster.health()["models"][0]) as client:
        assert client.say("Hello.")
    with session(cluster, KEY, model="kokoro") as client:
        client.create("Hello.")
        assert client.receive().error.code == "model_not_found"


def test_responses_are_acknowledged_at_once_take_one_slot_and_can_be_cancelled(cluster, client):
    texts, before = [BOOK, "Dropped.", SENTENCE, "Goodbye."], cluster.health()["ended"]["cancelled"]
    for number, text in enumerate(texts):
        client.sdk.response.create(response=response(text, {"number": str(number)}))
    created = responses(client.until("response.created", 4), "created")
    assert [each.metadata["number"] for each in created] == ["0", "1", "2", "3"]
    book, dropped, *rest = (each.id for each in created)
    events = client.until("response.output_audio.delta")
    assert (cluster.active(), cluster.health()["queued"]) == ([1], 0)

    for victim in (dropped, book):
        client.sdk.response.cancel(response_id=victim)
    events += client.until("response.done", 4)
    ends = [(each.id, each.status) for each in responses(events)]
    assert ends == [(dropped, "cancelled"), (book, "cancelled"), *((n, "completed") for n in rest)]
    speakers = (each.response_id for each in events if each.type == "response.output_audio.delta")
    assert [name for name, _ in groupby(speakers)] == [book, *rest]
    assert [audio_of(events, name) for name in rest] == list(map(cluster.pcm, texts[2:]))
    assert cluster.health()["ended"]["cancelled"] == before + 1
    assert re.search(f"path=/v1/realtime context_id={book} .*outcome=cancelled", cluster.log)

    item_id = responses(events)[1].output[0].id
    client.sdk.conversation.item.truncate(item_id=item_id, content_index=0, audio_end_ms=80)
    assert client.receive().audio_end_ms == 80


def test_hanging_up_cancels_the_queue(cluster):
    ended = cluster.health()["ended"]
    with session(cluster, KEY) as client:
        client.create(BOOK)
        client.create(SENTENCE)
        client.until("response.output_audio.delta")
    eventually(lambda: cluster.active() == [0])
    assert cluster.health()["ended"] == ended | {"cancelled": ended["cancelled"] + 1}


def test_a_queue_is_one_stream_of_its_key_and_each_text_is_charged_in_its_turn(cluster):
    with session(cluster, NARROW_KEY) as client:
        for text in [SENTENCE, SENTENCE, SENTENCE, "Hi."]:
            client.create(text)
        ends = responses(client.until("response.done", 4))
    assert [each.status for each in ends] == ["completed", "completed", "failed", "completed"]
    error = ends[2].status_details.error
    assert error.code == "rate_limit_exceeded" and 0 < error.retry_after <= 60
    spent = 2 * len(SENTENCE) + 3
    eventually(lambda: cluster.metric("key_characters_total", key_name="narrow") == spent)


def test_a_browsers_key_comes_in_a_subprotocol_and_is_never_repeated(cluster):
    def as_browser(key):
        offered = [f"openai-insecure-api-key.{key}", "realtime"]
        return websocket(cluster, "/v1/realtime", headers={}, subprotocols=offered)

    with as_browser(KEY) as ws:
        assert ws.connection.subprotocol == "realtime"
        assert ws.receive()["type"] == "session.created"
    for refused in (as_browser("hush-wrong"), session(cluster, "hush-wrong")):
        with pytest.raises(InvalidStatus, match="401"), refused:
            pass
    assert refusal(cluster.get("/v1/realtime")) == (426, "upgrade_required")
    assert "hush" not in cluster.log


def test_a_response_and_its_queue_outlive_their_worker(cluster):
    texts = [BOOK[:600], SENTENCE]  # the first is longer than its credit and the sockets' buffers
    with session(cluster, KEY, max_queue=1) as client:
        for text in texts:
            client.create(text)
        events = client.until("response.output_audio.delta")
        psutil.Process(cluster.health()["workers"][0]["pid"]).send_signal(signal.SIGKILL)
        events += client.until("response.done", 2)
    is_the_same = audio_of(events) == b"".join(map(cluster.pcm, texts))
    assert is_the_same
    assert re.search(f"context_id={responses(events)[0].id} .*resumes=1", cluster.log)
