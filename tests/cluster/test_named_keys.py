"""Named keys and --allowed-hosts, through two front doors of one router."""

import copy
import json
import tempfile
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest
import requests
from websockets.exceptions import InvalidStatus

from tests.support import sounds
from tests.support.cluster import BOOK, eventually, mynah, refusal, start
from tests.support.dictating import audio_of, websocket

SENTENCE = "The next train leaves from the second platform. "
OPTIONS = {
    "one": "streams=1",
    "serial": "streams=1",
    "leaver": "streams=1",
    "talker": "streams=1",
    "http": "characters_per_minute=100",
    "pieces": "characters_per_minute=100",
    "mistaken": "characters_per_minute=100",
    "resumed": f"streams=1 characters_per_minute={4 * len(SENTENCE)}",
    "restarted": "streams=1 characters_per_minute=1000",
    "guest": "clone=no",
    "free": "",
}
ROUTES = ("/v1/tts", "input"), ("/v1/audio/speech", "input"), ("/tts/bytes", "transcript")
TIMED_ROUTES = ("/tts/sse", "transcript"), ("/dev/captioned_speech", "input")


@pytest.fixture(scope="module")
def cell(pocket_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    lines = [f"hush-{name} name={name} {options}\n" for name, options in OPTIONS.items()]
    (folder / "keys").write_text(
        "".join(["hush-plain\n", "hush-spare name=one streams=1\n", *lines])
    )
    with ExitStack() as stack:
        ipc = f"ipc://{stack.enter_context(tempfile.TemporaryDirectory(dir='/tmp'))}/router"
        door = "frontdoor", "--router", ipc, "--port", 0, "--data-dir", folder
        door += "--api-key-file", folder / "keys", "--log-format", "json"
        worker = "workers", "--router", ipc, "--model", pocket_folder, "--workers", 1
        commands = ("router", "--bind", ipc), (*worker, "--park-after", 600), door
        roles = [stack.enter_context(start(*each, wait=False)) for each in commands]
        roles.append(stack.enter_context(start(*door, "--allowed-hosts", "tts.lan", wait=False)))
        for each in roles:
            each.wait_until_ready()
        router, _, *doors = roles
        for each in doors:
            each.headers = {"X-API-Key": "hush-plain"}
            eventually(lambda door=each: door.get("/health").ok)
        yield SimpleNamespace(router=router, doors=doors, keys=folder / "keys")
        assert not [each.log for each in roles if "hush" in each.log]


def callers(cell, name):
    """Return a client of each front door, with this name's key."""
    found = [copy.copy(door) for door in cell.doors]
    for each in found:
        each.headers = {"Authorization": f"Bearer hush-{name}"}
    return found


def use(cell, name, metric, **labels):
    return cell.doors[0].metric(f"key_{metric}", key_name=name, **labels)


def logged(door, name):
    lines = (json.loads(line) for line in door.log.splitlines() if line.endswith("}"))
    return [line for line in lines if line.get("key_name") == name]


def test_one_stream_blocks_every_route_of_every_front_door_for_its_name_alone(cell):
    (near, far), (spare, _) = callers(cell, "one"), callers(cell, "spare")
    with near.post("/v1/audio/speech", input=BOOK, lazily=True) as held:
        assert held.ok
        refused = [far.post(path, **{field: "Hi."}) for path, field in ROUTES + TIMED_ROUTES]
        refused += [spare.post(input="Hi."), far.upload(sounds.save(sounds.speech_like()))]
        for response in refused:
            assert refusal(response) == (429, "too_many_streams")
            assert response.headers["Retry-After"] == "1"
        with websocket(far) as ws:
            ws.send("c", "Hi.")
            reply = ws.receive()
        assert (reply["status_code"], reply["error_code"]) == (429, "too_many_streams")
        assert far.get("/v1/voices").ok
        assert callers(cell, "free")[1].post(input="Hi.", max_steps=1).ok
        assert use(cell, "one", "streams") == 1
        eventually(lambda: use(cell, "one", "refusals_total", limit="streams") == 8)
    eventually(lambda: use(cell, "one", "streams") == 0)
    assert far.post(input="Hi.", max_steps=1).ok
    assert [each["outcome"] for each in logged(far, "one") if "context_id" in each] == ["refused"]


def test_a_client_that_asks_for_one_stream_after_another_is_never_refused(cell):
    doors = callers(cell, "serial")
    with websocket(doors[0]) as ws:
        for turn in range(12):
            path, field = ROUTES[turn % 3]
            assert doors[turn % 2].post(path, **{field: "Hi."}, max_steps=1).ok
            ws.send("c", "Hi.", max_steps=1)
            ws.until("done")
    eventually(lambda: use(cell, "serial", "responses_total") == 24)
    assert use(cell, "serial", "characters_total") == 24 * len("Hi.")


def test_a_context_holds_its_stream_while_it_waits_for_text_and_frees_it_however_it_ends(cell):
    near, far = callers(cell, "talker")
    with websocket(near, "/tts/websocket?api_key=hush-talker", headers={}) as ws:
        ws.send("first", SENTENCE, more=True, flush=True)
        ws.until("flush_done")
        assert refusal(far.post(input="Hi.")) == (429, "too_many_streams")
        ws.cancel("first")
        ws.until("done")
        ws.send(None, "a " * 60_000)
        assert ws.receive()["error_code"] == "input_too_long"
        ws.send("second", SENTENCE, more=True, flush=True)
        ws.until("flush_done")
    eventually(lambda: use(cell, "talker", "streams") == 0)


def test_characters_are_shared_by_the_routes_and_the_front_doors(cell):
    doors = callers(cell, "http")
    assert refusal(doors[0].post(input="a" * 101)) == (400, "input_too_long")
    for turn, (path, field) in enumerate(ROUTES):
        assert doors[turn % 2].post(path, **{field: SENTENCE[:30]}, max_steps=1).ok
    response = doors[1].post(input=SENTENCE[:11])
    assert refusal(response) == (429, "rate_limit_exceeded")
    assert 1 <= int(response.headers["Retry-After"]) <= 60
    assert doors[0].post(input=SENTENCE[:10], max_steps=1).ok
    eventually(lambda: use(cell, "http", "characters_total") == 100)
    eventually(lambda: sum(x.get("characters", 0) for d in doors for x in logged(d, "http")) == 100)


def test_a_request_that_gets_no_audio_costs_nothing(cell):
    door, _ = callers(cell, "mistaken")
    for _ in range(3):
        assert refusal(door.post(input="a" * 100, voice="nobody")) == (400, "voice_not_found")
    assert door.post(input="a" * 100, max_steps=1).ok


def test_text_in_pieces_is_spoken_as_far_as_it_was_paid_for_and_then_refused(cell):
    door, _ = callers(cell, "pieces")
    with websocket(door) as ws:
        for piece in (SENTENCE, SENTENCE, SENTENCE, "Hi"):  # the last would fit, but out of order
            ws.send("c", piece, more=True)
        *chunks, error = ws.until("error")
        assert audio_of(chunks) == cell.doors[0].pcm(SENTENCE * 2)
        assert (error["status_code"], error["error_code"]) == (429, "rate_limit_exceeded")
        assert 1 <= error["retry_after"] <= 60
        ws.send("c", "More.")
        assert ws.receive()["error_code"] == "closed"
    eventually(lambda: use(cell, "pieces", "characters_total") == 2 * len(SENTENCE))
    assert use(cell, "pieces", "refusals_total", limit="characters_per_minute") == 1


def test_a_key_without_the_right_to_clone_may_only_use_cloned_voices(cell):
    (guest, _), (free, _) = callers(cell, "guest"), callers(cell, "free")
    assert free.upload(sounds.save(sounds.speech_like()), name="mine").status_code == 201
    for path in ("/v1/voices", "/v1/audio/voices/", "/v1/%76oices"):
        response = requests.post(guest.url + path, b"", headers=guest.headers, timeout=60)
        assert refusal(response) == (403, "cloning_not_allowed")
    for path in ("/v1/voices/mine", "/v1/audio/voices/mine"):
        assert refusal(guest.delete(path)) == (403, "cloning_not_allowed")
    assert guest.post(input="Hi.", voice="mine", max_steps=1).ok
    assert free.delete("/v1/voices/mine").ok


def test_other_host_names_are_refused_only_where_the_flag_is_given(cell):
    def get(door, host):
        return requests.get(f"{door.url}/health", headers={"Host": host}, timeout=60)

    plain, strict = cell.doors
    assert get(plain, "other.test").ok and get(strict, "tts.lan:8080").ok
    assert refusal(get(strict, "other.test")) == (403, "host_not_allowed")
    path, headers = "/tts/websocket?api_key=hush-free", {"X-Forwarded-Host": "other.test"}
    with pytest.raises(InvalidStatus, match="403"), websocket(strict, path, headers):
        pass


def test_no_key_is_shown(cell):
    door = cell.doors[0]
    shown = [door.get(path).text for path in ("/metrics", "/health")]
    shown.append(callers(cell, "wrong")[0].post(input="Hi.").text)
    result = mynah("config", "show", "--api-key-file", cell.keys, env={"MYNAH_API_KEY": "hush-x"})
    assert result.returncode == 0
    assert "hush" not in "".join([*shown, result.stdout.decode(), result.stderr.decode()])


def test_a_stream_at_both_its_limits_outlives_its_worker_and_is_charged_once(cell):
    door, _ = callers(cell, "resumed")
    eventually(lambda: door.active() == [0])
    expected, resumes = cell.doors[0].pcm(SENTENCE * 4), door.metric("resumes_total")
    worker = psutil.Process(door.health()["workers"][0]["pid"])
    with websocket(door) as ws:
        ws.send("c", SENTENCE + SENTENCE[:4], more=True, add_timestamps=True)
        replies = ws.until("timestamps")
        worker.suspend()  # so that it dies with one of our requests, however fast it is
        ws.send("c", SENTENCE[4:] + SENTENCE * 2)
        eventually(lambda: door.active() == [1])
        worker.kill()
        replies += ws.until("done")
    assert audio_of(replies) == expected
    assert door.metric("resumes_total") == resumes + 1
    assert use(cell, "resumed", "characters_total") == 4 * len(SENTENCE)


def test_a_stream_outlives_the_router_and_still_counts(cell):
    near, far = callers(cell, "restarted")
    with websocket(near) as ws:
        ws.send("c", SENTENCE, more=True, flush=True)
        ws.until("flush_done")
        (router,) = cell.router.role("router")
        router.kill()
        eventually(lambda: not psutil.pid_exists(router.pid))
        eventually(lambda: 'key_name="restarted"' in far.get("/metrics").text)
        assert refusal(far.post(input="Hi.")) == (429, "too_many_streams")
        ws.send("c", SENTENCE)
        assert audio_of(ws.until("done"))
    eventually(lambda: use(cell, "restarted", "streams") == 0)


def test_a_front_door_that_dies_frees_its_streams(cell):
    near, far = callers(cell, "leaver")
    with far.post("/v1/audio/speech", input=BOOK, lazily=True) as held:
        assert held.ok
        (child,) = [each for each in far.role("frontdoor") if not each.children()]
        child.kill()
        eventually(lambda: near.post(input="Hi.", max_steps=1).ok)
