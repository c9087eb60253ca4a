"""Keys, origins and logs."""

import socket

import pytest
import requests

from tests.support import sounds
from tests.support.cluster import eventually, mynah, one_error, refusal, serve

SITE = "https://app.example.org"
LISTS = ["/v1/voices", "/v1/audio/voices", "/v1/models", "/v1/audio/models"]


@pytest.fixture(scope="module")
def keyed(pocket_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keyed")
    (folder / "keys").write_text("# ours\r\n first-key \r\n\r\nsecond#key  # spare\r\n", "utf-16")
    flags = "--api-key-file", folder / "keys", "--cors-origin", f"{SITE.upper()}:443/"
    flags += "--model", pocket_folder, "--workers", 1, "--data-dir", folder
    with serve(*flags, env={"MYNAH_API_KEY": "third-key"}) as cluster:
        yield cluster


def call(cluster, method="POST", path="/v1/tts", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    body = {"input": "A secret word.", "max_steps": 1} if method == "POST" else None
    return requests.request(method, cluster.url + path, json=body, headers=headers, timeout=60)


def test_each_key_opens_in_either_header(keyed):
    assert call(keyed, Authorization="Bearer first-key").ok
    assert call(keyed, Authorization="bearer  second#key").ok
    assert call(keyed, X_API_Key="third-key", Authorization="Basic for-a-proxy").ok


@pytest.mark.parametrize(
    "offered",
    ["", "Bearer", "Bearer first", "Bearer FIRST-KEY", "first-key", "Bearer é", "Bearer #"],
)
def test_anything_else_is_a_401(keyed, offered):
    response = call(keyed, Authorization=offered)
    assert refusal(response) == (401, "invalid_api_key")
    assert response.headers["WWW-Authenticate"] == "Bearer"


def test_every_route_needs_the_key_unless_the_document_says_otherwise(keyed):
    document = keyed.get("/openapi.json").json()
    for path, operations in document["paths"].items():
        for method in operations.keys() - {"parameters"}:
            response = call(keyed, method.upper(), path.replace("{name}", "index.html"))
            is_public = operations[method].get("security") == []
            assert response.status_code == (200 if is_public else 401), (method, path)


@pytest.mark.parametrize(
    "path", ["/health/../v1/voices", "//v1/voices", "/playground/../v1/models"]
)
def test_a_public_path_is_no_way_in(keyed, path):
    with socket.create_connection(("127.0.0.1", int(keyed.url.rpartition(":")[2])), 60) as client:
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        assert client.recv(12) == b"HTTP/1.1 401"


def test_health_gives_only_the_status_without_a_key(keyed):
    assert keyed.health() == {"status": "ok"}
    assert call(keyed, "GET", "/health", X_API_Key="first-key").json()["workers"]


def test_a_named_origin_passes_preflight_and_can_read_even_a_refusal(keyed):
    asked = {"Access_Control_Request_Headers": "authorization, x-stainless-lang"}
    preflight = call(keyed, "OPTIONS", Origin=SITE, **asked)
    assert preflight.ok
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization, x-stainless-lang"
    assert call(keyed, Origin=SITE).headers["Access-Control-Allow-Origin"] == SITE
    spoken = call(keyed, Origin=SITE, X_API_Key="first-key").headers
    ours = {name.lower() for name in spoken if name.lower().startswith("x-")}
    assert ours <= set(spoken["Access-Control-Expose-Headers"].lower().split(", "))
    other_site = call(keyed, "OPTIONS", Origin=f"{SITE}.example.net", **asked)
    assert "Access-Control-Allow-Origin" not in other_site.headers


def test_neither_texts_nor_keys_are_logged(keyed):
    assert call(keyed, X_API_Key="first-key").ok
    assert "$MYNAH_API_KEY" in keyed.log
    assert not [word for word in ("secret", "first-key", "third-key") if word in keyed.log]


@pytest.mark.parametrize(("mode", "custom"), [([], []), (["all"], ["mine"])])
def test_public_lists(pocket_folder, tmp_path, mode, custom):
    flags = "--model", pocket_folder, "--workers", 1, "--data-dir", tmp_path
    with serve(*flags, "--public-lists", *mode, env={"MYNAH_API_KEY": "key"}) as cluster:
        cluster.headers = {"X-API-Key": "key"}
        cluster.upload(sounds.save(sounds.speech_like()), name="mine")
        assert cluster.get("/v1/voices").json()["custom"] == ["mine"]
        cluster.headers = {}
        assert all(cluster.get(path).ok for path in LISTS)
        listed = cluster.get("/v1/audio/voices")
        assert (listed.json()["custom"], "mine" in listed.text) == (custom, bool(custom))
        for response in cluster.upload(b""), cluster.get("/v1/voices/mine"), call(cluster):
            assert response.status_code == 401


def test_without_keys_other_sites_are_kept_out_and_text_is_logged_on_request(pocket_folder):
    with serve("--model", pocket_folder, "--workers", 1, "--log-text") as cluster:
        assert call(cluster, Origin=cluster.url).ok
        assert call(cluster, Origin=SITE, Sec_Fetch_Site="same-origin").ok, "behind a proxy"
        for headers in {"Origin": SITE}, {"Origin": "null", "Sec_Fetch_Site": "cross-site"}:
            response = call(cluster, path="/v1/voices", **headers)
            assert refusal(response) == (403, "origin_not_allowed")
        assert "Access-Control-Allow-Origin" not in call(cluster, "GET", "/", Origin=SITE).headers

        request_id = cluster.post(input="One.\nmynah: \x1b[2Jtwo").headers["X-Request-Id"]
        (line,) = eventually(lambda: [x for x in cluster.log.splitlines() if request_id in x])
        assert r"text='One.\nmynah: \x1b[2Jtwo'" in line


def test_listening_beyond_loopback_takes_a_key_or_a_flag():
    # Each run stops at its model, before anything answers on the port.
    flags = "serve", "--host", "0.0.0.0", "--port", 0, "--model", "absent"
    assert "--allow-no-key" in one_error(mynah(*flags), 78)
    assert "no model" in one_error(mynah(*flags, "--allow-no-key"), 78)
    assert "no model" in one_error(mynah(*flags, env={"MYNAH_API_KEY": "key"}), 78)


def test_every_bad_setting_is_listed_and_no_key_is_shown(tmp_path):
    (tmp_path / "keys").write_text("good\nhush hush\n")
    (tmp_path / "words").write_text("no equals sign\n")
    settings = {
        "--api-key-file": tmp_path / "keys",
        "--pronunciations": tmp_path / "words",
        "--data-dir": tmp_path / "keys",
        "--cors-origin": "example.org/page",
        "--voice-alias": "alloy",
        "--clone-seconds": 31,
        "--segment-pause": "nan",
    }
    message = one_error(mynah("serve", "--port=0", *(f"{k}={v}" for k, v in settings.items())), 78)
    assert message.count("\n  - ") == len(settings)
    assert "line 2" in message
    assert "hush" not in message


def test_a_key_file_without_keys_does_not_open_the_server(tmp_path):
    (tmp_path / "keys").write_text("# none yet\n")
    result = mynah("serve", "--port=0", "--api-key-file", tmp_path / "keys")
    assert "holds no key" in one_error(result, 78)
