"""ElevenLabs' routes and WebSockets, with real processes and the small stand-in."""

import base64
import copy
import json
import random

import jsonschema
import psutil
import pytest
import requests
from websockets.exceptions import ConnectionClosed, InvalidStatus

from mynah_cluster.audio.pcm import duration
from mynah_cluster.catalog import ELEVENLABS_VOICES
from tests.support import dictating, sounds
from tests.support.cluster import BOOK, eventually, refusal, serve
from tests.support.elevenlabs import audio_of, connect, post, starts_of, text_of

FIRST, SECOND = "The ferry has left the old harbour.", "It will be back at ten past nine."
TEXT = "## Fares\n\nDr. Oak paid $18.05. See [the list](https://example.org/a).[pause:0.3s] Go!"
WAV = sounds.save(sounds.speech_like())
KEYS = {"all": "", "guest": "clone=no", "one": "streams=1", "brief": "characters_per_minute=50"}


@pytest.fixture(scope="module")
def shared_cluster(pocket_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elevenlabs")
    (folder / "keys").write_text("".join(f"key-{k} name={k} {v}\n" for k, v in KEYS.items()))
    flags = "--workers", 1, "--data-dir", folder, "--api-key-file", folder / "keys"
    with serve("--model", pocket_folder, *flags) as cluster:
        cluster.headers = {"xi-api-key": "key-all"}
        yield cluster


@pytest.fixture
def ws(cluster):
    with connect(cluster) as socket:
        yield socket


def calling(cluster, headers):
    caller = copy.copy(cluster)
    caller.headers = headers
    return caller


def fits(cluster, name, document):
    """Check a reply against its schema in OpenAPI, with no field left out."""
    schemas = cluster.get("/openapi.json").json()["components"]["schemas"]
    components = {"schemas": {k: v | {"additionalProperties": False} for k, v in schemas.items()}}
    jsonschema.validate(
        document, {"$ref": f"#/components/schemas/{name}", "components": components}
    )


def timed_words(cluster, text):
    with dictating.websocket(cluster) as socket:
        return dictating.words_of(socket.say([text], voice="0", add_timestamps=True))


def test_every_route_gives_the_audio_of_ours(cluster):
    fields = {"text": TEXT, "model_id": "eleven_flash_v2_5", "seed": 7, "previous_text": FIRST}
    fields["voice_settings"] = {"speed": 1.2, "stability": 0.5}
    expected = cluster.pcm(TEXT, voice="0", seed=7, speed=1.2)
    routes = "", "/stream", "/with-timestamps", "/stream/with-timestamps"
    whole, stream, timed, timed_stream = replies = [post(cluster, r, **fields) for r in routes]
    lines = [json.loads(line)["audio_base64"] for line in timed_stream.text.splitlines()]
    assert whole.content == stream.content == expected
    assert base64.b64decode(timed.json()["audio_base64"]) == expected
    assert b"".join(map(base64.b64decode, lines)) == expected
    assert ["Content-Length" in each.headers for each in replies] == [True, False, True, False]
    ignored = {each.headers["X-Ignored-Parameters"] for each in replies}
    assert ignored == {"voice_settings.stability, previous_text"}


def test_the_characters_are_the_texts_own_and_last_as_long_as_the_audio(cluster):
    whole = post(cluster, "/with-timestamps", text=TEXT).json()
    lines = post(cluster, "/stream/with-timestamps", text=TEXT).text.splitlines()
    parts = [each for line in lines if (each := json.loads(line)["alignment"])]
    assert {key: [x for part in parts for x in part[key]] for key in parts[0]} == whole["alignment"]
    characters, starts, ends = whole["alignment"].values()
    assert "".join(characters) == TEXT
    seconds = duration(base64.b64decode(whole["audio_base64"]), sounds.RATE)
    assert ends[-1] == pytest.approx(seconds, abs=0.001)
    words = {word: start for word, start, _ in timed_words(cluster, TEXT)}
    for word in ("Fares", "$18.05.", "list", "Go!"):
        assert starts[TEXT.index(word)] == words.get(word, words["list."])
    fits(cluster, "AlignedAudio", whole)


def test_ssml_gives_the_same_audio_and_times_on_every_route(cluster, ws):
    text = (
        '<think>Code, then thanks.</think><speak>Code <say-as interpret-as="digits">2093</say-as>, '
        'then <break time="1s"/> wait. <voice name="1"><prosody rate="80%" pitch="low">Thanks '
        "again.</prosody></voice> Go!</speak>"
    )
    words, expected = timed_words(cluster, text), cluster.pcm(text, voice="0")
    assert " ".join(word for word, _, _ in words) == "Code 2093, then wait. Thanks again. Go!"
    whole = post(cluster, "/with-timestamps", text=text)
    assert base64.b64decode(whole.json()["audio_base64"]) == expected
    assert whole.headers["X-Ignored-Parameters"] == "prosody.pitch"
    starts = whole.json()["alignment"]["character_start_times_seconds"]
    for word, start, _ in words:
        assert starts[text.rindex(word.strip(",."))] == pytest.approx(start, abs=0.001), word
    replies = ws.say(dictating.pieces(text, random.Random(0)))
    assert audio_of(replies) == expected
    assert replies[-1]["ignoredParameters"] == ["prosody.pitch"]
    assert starts_of(replies, True) == [round(start * 1000) for _, start, _ in words]


def test_a_default_voice_id_is_the_default_voice_and_the_reply_says_so(cluster):
    default = cluster.get("/v1/voices").json()["default"]
    response = post(cluster, voice=ELEVENLABS_VOICES[0], query={}, text=FIRST)
    assert (response.headers["X-Voice"], response.headers["Content-Type"]) == (
        default,
        "audio/mpeg",
    )
    with connect(cluster, voice=ELEVENLABS_VOICES[0], inactivity_timeout=180) as socket:
        headers = socket.connection.response.headers
    assert (headers["X-Voice"], headers["X-Ignored-Parameters"]) == (default, "inactivity_timeout")


def test_errors_have_the_vendors_shape_beside_ours_and_only_for_its_clients(cluster):
    stranger = calling(cluster, {"xi-api-key": "wrong"})
    for response, expected in [
        (post(cluster, voice="nobody", text=FIRST), (400, "voice_not_found")),
        (post(cluster, "/stream", text=" "), (400, "invalid_value")),
        (post(cluster, text=FIRST, model_id="sonic"), (404, "model_not_found")),
        (post(calling(cluster, {}), text=FIRST), (401, "invalid_api_key")),
        (stranger.get("/v1/voices"), (401, "invalid_api_key")),
        (cluster.get("/v1/text-to-speech/0/stream-input"), (426, "upgrade_required")),
    ]:
        assert refusal(response) == expected
        body = response.json()
        assert body["detail"] == {"status": expected[1], "message": body["error"]["message"]}
    fits(cluster, "Error", body)
    assert set(calling(cluster, {"X-API-Key": "key-all"}).post().json()) == {"error"}


def test_a_hang_up_cancels_a_stream(cluster):
    before = cluster.health()["ended"]["cancelled"]
    post(cluster, "/stream/with-timestamps", lazily=True, text=BOOK[:20_000]).close()
    eventually(lambda: cluster.health()["ended"]["cancelled"] == before + 1)


def test_the_lists_take_the_vendors_shapes_only_for_its_clients(cluster):
    ours = calling(cluster, {"X-API-Key": "key-all"})
    sdk = calling(cluster, ours.headers | {"User-Agent": "elevenlabs/2.85.0"})
    (model,) = cluster.get("/v1/models").json()
    assert model["model_id"] == ours.get("/v1/models").json()["data"][0]["id"]
    assert sdk.get("/v1/models").json() == [model]
    plain, listed = (each.get("/v1/voices").json()["voices"] for each in (ours, cluster))
    assert [(v["voice_id"], v["category"]) for v in listed] == [(v["id"], "premade") for v in plain]
    assert "voice_id" not in plain[0]
    searched = cluster.get("/v2/voices?sort=name")
    assert searched.json()["voices"] == listed
    assert searched.headers["X-Ignored-Parameters"] == "sort"
    fits(cluster, "VoicePage", searched.json())
    fits(cluster, "ElevenLabsModel", model)


def add_voice(cluster, name, *files, **form):
    parts = [("files", ("clip.wav", file)) for file in files]
    options = {"files": parts, "headers": cluster.headers, "timeout": 120}
    return requests.post(f"{cluster.url}/v1/voices/add", {"name": name, **form}, **options)


def test_a_voice_is_cloned_and_one_named_add_stays_reachable(cluster):
    beyond_a_json_body = bytes(2 << 20)
    response = add_voice(cluster, "add", WAV, beyond_a_json_body, labels="null", description="Me")
    made = response.json()
    assert (response.status_code, made["voice_id"], made["category"]) == (200, "add", "cloned")
    assert response.headers["X-Ignored-Parameters"] == "description, files"
    assert "Only the first of the files was used." in made["warnings"]
    fits(cluster, "Voice", made)
    ours = calling(cluster, {"X-API-Key": "key-all"})
    assert ours.get("/v1/voices/add").json().items() <= made.items()
    assert post(cluster, voice="add", text=FIRST).content == cluster.pcm(FIRST, voice="add")
    guest = calling(cluster, {"xi-api-key": "key-guest"})
    for refused in add_voice(guest, "other", WAV), guest.delete("/v1/voices/add"):
        assert refusal(refused) == (403, "cloning_not_allowed")
    assert refusal(add_voice(cluster, "other", b"not a recording")) == (400, "not_audio")
    assert cluster.delete("/v1/voices/add").json()["status"] == "ok"
    assert refusal(ours.get("/v1/voices/add")) == (404, "voice_not_found")


def test_both_websockets_give_the_audio_of_http_however_the_text_is_cut(cluster, ws):
    expected, pieces = cluster.pcm(TEXT, voice="0"), dictating.pieces(TEXT, random.Random(0))
    assert audio_of(ws.say(pieces)) == expected
    with connect(cluster, "stream-input") as single:
        for text in (" ", *pieces):
            single.send(text, try_trigger_generation=True)
        single.send("")
        assert audio_of(single.until_final()) == expected
        with pytest.raises(ConnectionClosed) as closed:
            single.receive()
    assert closed.value.rcvd.code == 1000


def test_sentences_in_auto_mode_are_spoken_at_once_and_give_the_audio_of_http(cluster):
    with connect(cluster, auto_mode=True, output_format="pcm_16000") as socket:
        socket.send(FIRST, "c")
        replies = [socket.receive()]
        socket.send(SECOND, "c", close_context=True)
        replies += socket.until_final("c")
    assert audio_of(replies) == cluster.pcm(f"{FIRST} {SECOND}", voice="0", sample_rate=16_000)


@pytest.mark.parametrize("name", ["mp3_22050_32", "opus_48000_32"])
def test_a_compressed_context_is_one_file_across_flushes(cluster, name):
    with connect(cluster, output_format=name) as socket:
        socket.send(f"{FIRST} ", "c", flush=True)
        replies = socket.say([SECOND])
    whole = post(cluster, "/stream", query={"output_format": name}, text=f"{FIRST} {SECOND}")
    assert audio_of(replies) == whole.content


@pytest.mark.parametrize("sync_alignment", [False, True])
def test_either_way_of_counting_gives_the_times_of_the_words(cluster, sync_alignment):
    with connect(cluster, sync_alignment=sync_alignment) as socket:
        replies = socket.say([TEXT])
    words = timed_words(cluster, TEXT)
    assert sum(bool(reply["alignment"]) for reply in replies) > 1
    assert text_of(replies) == "".join(f"{word} " for word, _, _ in words)
    assert starts_of(replies, not sync_alignment) == [round(at * 1000) for _, at, _ in words]


def test_closing_a_context_speaks_what_was_flushed_and_drops_the_rest(cluster, ws):
    worker = psutil.Process(cluster.health()["workers"][0]["pid"])
    worker.suspend()  # so that the close comes before any speech
    ws.send(FIRST, "c", flush=True)
    ws.send(BOOK[:500], "c")
    ws.send(None, "c", close_context=True)
    ws.send(SECOND, "c")
    too_late = ws.receive()
    worker.resume()
    assert (too_late["error_code"], too_late["isFinal"]) == ("closed", None)
    assert audio_of(ws.until_final("c")) == cluster.pcm(FIRST, voice="0")
    assert audio_of(ws.say([SECOND])) == cluster.pcm(SECOND, voice="0")


@pytest.mark.parametrize("has_ended", [False, True])
def test_an_interruption_frees_the_row_before_or_after_the_end_of_the_text(cluster, ws, has_ended):
    ws.send(BOOK[:20_000], "c", flush=has_ended, close_context=has_ended)
    assert ws.receive()["audio"]
    ws.send(None, "c", close_context=True)
    assert ws.until_final("c")[-1]["finishReason"] == "cancelled"
    eventually(lambda: cluster.active() == [0])


def test_keep_alives_and_stray_closes_get_no_reply_and_settings_hold_for_a_context(cluster, ws):
    for context in None, "gone":
        ws.send("", context)
        ws.send(None, context, flush=True, close_context=True)
    ws.send(" ", "c", voice_settings={"speed": 2, "style": 1})
    ws.send("", "c")
    ws.send(FIRST, "c", flush=True)
    ws.send(None, close_socket=True)
    replies = [json.loads(message) for message in ws.connection]
    assert {reply["contextId"] for reply in replies} == {"c"}
    assert audio_of(replies) == cluster.pcm(FIRST, voice="0", speed=2)
    assert replies[-1]["ignoredParameters"] == ["voice_settings.style"]
    assert ws.connection.close_code == 1000


def test_an_error_ends_only_its_own_context_until_that_is_opened_again(cluster, ws):
    ws.send(FIRST[:9], "good")
    ws.send(" ", "bad", voice_settings={"speed": 9})
    (failure,) = ws.until_final("bad")
    assert (failure["param"], failure["status_code"]) == ("speed", 400)
    ws.send("the rest of a sentence", "bad")
    assert ws.receive()["error_code"] == "closed"
    ws.connection.send("{")
    assert ws.receive()["error_code"] == "invalid_json"
    ws.send(FIRST[9:], "good", close_context=True)
    expected = cluster.pcm(FIRST, voice="0")
    assert audio_of(ws.until_final("good")) == audio_of(ws.say([FIRST], "bad")) == expected


def test_an_error_closes_the_websocket_of_a_single_text(cluster):
    with connect(cluster, "stream-input") as socket:
        socket.send(" ", voice_settings={"speed": "é" * 200})
        message = socket.receive()["message"]
        with pytest.raises(ConnectionClosed) as closed:
            socket.receive()
    assert closed.value.rcvd.code == 1008
    assert message.startswith(closed.value.rcvd.reason)
    assert closed.value.rcvd.reason.startswith("speed must be a number")


def test_a_single_text_that_is_capped_still_closes_at_its_end(cluster):
    with connect(cluster, "stream-input") as socket:
        socket.send(f"{FIRST} {SECOND}", max_steps=2)
        assert socket.until_final()[-1]["finishReason"] == "capped"
        socket.send(FIRST)
        socket.send("")
        assert list(socket.connection) == []


def test_a_bad_url_or_key_refuses_the_handshake(cluster):
    for caller, options, expected in [
        (cluster, {"voice": "nobody"}, (400, "voice_not_found")),
        (cluster, {"output_format": "mp3"}, (400, "invalid_value")),
        (cluster, {"auto_mode": "maybe"}, (400, "invalid_value")),
        (cluster, {"route": "stream-output"}, (404, "not_found")),
        (calling(cluster, {}), {}, (401, "invalid_api_key")),
    ]:
        with pytest.raises(InvalidStatus) as refused, connect(caller, **options):
            pass
        response = refused.value.response
        assert (response.status_code, json.loads(response.body)["detail"]["status"]) == expected


def test_a_websocket_with_no_key_is_told_of_the_query_which_works(cluster):
    keyless = calling(cluster, {})
    with pytest.raises(InvalidStatus) as refused, connect(keyless):
        pass
    assert b"?api_key=KEY" in refused.value.response.body
    with connect(keyless, api_key="key-all") as socket:
        assert audio_of(socket.say([FIRST]))


def test_a_keys_streams_are_shared_by_contexts_and_requests(cluster):
    one = calling(cluster, {"xi-api-key": "key-one"})
    with connect(one) as socket:
        socket.send(" ", "a")
        socket.send(" ", "b")
        assert socket.until_final("b")[0]["error_code"] == "too_many_streams"
        assert refusal(post(one, text=FIRST)) == (429, "too_many_streams")
        socket.say([FIRST], "a")
        assert post(one, text=FIRST).ok
    eventually(lambda: cluster.metric("key_characters_total", key_name="one") == 2 * len(FIRST) + 2)


def test_text_that_a_key_has_paid_for_is_spoken_before_its_refusal(cluster):
    with connect(calling(cluster, {"xi-api-key": "key-brief"})) as socket:
        replies = socket.say([FIRST, f" {SECOND}"])
    assert audio_of(replies) == cluster.pcm(FIRST, voice="0")
    assert (replies[-1]["status_code"], replies[-1]["retry_after"] > 0) == (429, True)


def test_a_context_outlives_its_worker(cluster, ws):
    expected, resumes = ws.say([FIRST, f" {SECOND}"]), cluster.metric("resumes_total")
    worker = psutil.Process(cluster.health()["workers"][0]["pid"])
    ws.send(f"{FIRST} ", "c")
    replies = [ws.receive()]
    worker.suspend()  # so that it dies with one of our requests, however fast it is
    ws.send(SECOND, "c", close_context=True)
    eventually(lambda: cluster.active() == [1])
    worker.kill()
    replies += ws.until_final("c")
    assert audio_of(replies) == audio_of(expected)
    assert starts_of(replies, True) == starts_of(expected, True)
    assert cluster.metric("resumes_total") == resumes + 1
