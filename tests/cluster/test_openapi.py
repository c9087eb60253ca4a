"""The document against what the server really does."""

import jsonschema
import pytest
from openapi_spec_validator import validate

from mynah_cluster.audio.encoding import CONTENT_TYPES
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.http import kokoro_fastapi
from mynah_cluster.synthesis import request
from tests.support import sounds
from tests.support.cluster import serve


@pytest.fixture(scope="module")
def cluster(pocket_folder, tmp_path_factory):
    flags = "--workers", 1, "--data-dir", tmp_path_factory.mktemp("data")
    with serve("--model", pocket_folder, *flags) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def document(cluster):
    return cluster.get("/openapi.json").json()


@pytest.fixture(scope="module")
def fields(document):
    return document["components"]["schemas"]["Speech"]["properties"]


def test_it_is_valid(document):
    validate(document)


def test_it_has_exactly_the_routes_that_falcon_has(document, cluster):
    described = {
        f"{method.upper()} {path}"
        for path, operations in document["paths"].items()
        for method in operations.keys() - {"parameters"}
    }
    assert described == set(cluster.get("/").json()["routes"])


def test_the_server_checks_every_field_that_it_describes(fields, cluster):
    assert len(fields) == 33
    for name in fields:
        others = {"model": "kokoro"} | ({} if name in ("input", "text") else {"input": "Hi"})
        assert cluster.post(**others | {name: [0]}).json()["error"]["param"] == name
    assert fields["input"]["maxLength"] == request.MAX_CHARACTERS
    assert fields["response_format"]["enum"] == [*CONTENT_TYPES, "srt", "vtt"]


def test_its_ranges_are_the_parsers(fields):
    for name, schema in fields.items():
        beyond = 1 if schema.get("type") == "integer" else 0.001
        for edge, outward in {"minimum": -beyond, "maximum": beyond}.items():
            if edge in schema:
                kokoro_fastapi.parse({"input": "Hi", name: schema[edge]}, stream=True)
                with pytest.raises(RequestError, match=name):
                    kokoro_fastapi.parse({"input": "Hi", name: schema[edge] + outward}, stream=True)


def test_it_describes_the_audio_and_its_headers(document, cluster):
    described = document["components"]["responses"]["Speech"]
    others = "text/event-stream", "application/json", "application/x-subrip", "text/vtt"
    assert set(described["content"]) == {*CONTENT_TYPES.values(), *others}
    sent = {name.title() for name in cluster.post(input="Hi", top_k=1, timestamps=True).headers}
    assert {name for name in sent if name.startswith("X-")} == set(described["headers"])


def test_real_replies_fit_its_schemas_with_no_field_left_out(document, cluster):
    schemas = document["components"]["schemas"]
    components = {"schemas": {k: v | {"additionalProperties": False} for k, v in schemas.items()}}
    for name, response in [
        ("Voice", cluster.upload(sounds.save(sounds.speech_like()))),
        ("Voices", cluster.get("/v1/voices")),
        ("Model", cluster.get("/v1/models/stand-in")),
        ("TimedSpeech", cluster.post(input="Hi", subtitles="srt")),
        ("Captioned", cluster.post("/dev/captioned_speech", input="Hi", stream=False)),
        ("CartesiaVoice", cluster.get("/voices/alba")),
        ("Health", cluster.get("/health")),
        ("Routes", cluster.get("/v1")),
        ("Error", cluster.post()),
    ]:
        schema = {"$ref": f"#/components/schemas/{name}", "components": components}
        jsonschema.validate(response.json(), schema)
