import pytest

from mynah_cluster.synthesis.request import parse
from mynah_cluster.worker import plan
from tests.support.fake_engine import AllAtOnce, FakeEngine
from tests.support.speech import speak


@pytest.mark.parametrize(
    ("text", "fields", "expected"),
    [
        ("a. b.", {}, ["a", "b"]),
        ("a. b. c.", {"segment_pause": 0.5}, ["a", 0.5, "b", 0.5, "c"]),
        ("a b", {"pauses": ((0, 1.0), (1, 2.0), (3, 3.0))}, [1.0, "a", 2.0, "b", 3.0]),
        ("a. b.", {"pauses": ((2, 1.0),), "segment_pause": 0.5}, ["a", 1.0, "b"]),
        ("a. b.", {"pauses": ((2, 0.25),), "segment_pause": 1.0}, ["a", 0.25, 0.75, "b"]),
        (".", {"segment_pause": 1.0}, [0.2]),
        ("", {"pauses": ((0, 1.0),)}, [1.0]),
    ],
)
def test_segments_and_silences(text, fields, expected):
    assert list(plan.segments_and_pauses(speak(text, **fields), FakeEngine().split)) == expected


@pytest.mark.parametrize(
    ("segment", "expected"),
    [("Go.", True), ('He said "go!")', True), ("好。", True), ("Go,", False), ("3.5 km", False)],
)
def test_only_a_sentences_end_gets_the_models_pause(segment, expected):
    assert plan.ends_sentence(segment) is expected


@pytest.mark.parametrize(
    ("fields", "expected"), [({}, ["a", "b c", "d"]), ({"quick_start": False}, ["a b c d"])]
)
def test_a_request_may_keep_its_first_sentence_whole(fields, expected):
    engine = AllAtOnce()
    request = parse({"input": "a b c d.", **fields}, stream=True).speak(engine.card, 0)
    assert list(plan.splitter(engine, request)(request.text, None)) == expected
