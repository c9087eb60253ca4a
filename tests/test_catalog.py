import pytest

from mynah_cluster.catalog import choose
from mynah_cluster.errors import RequestError
from tests.support.fake_engine import card

CARDS = [
    card("pocket/english", ("en",), ("alba", "estelle")),
    card("pocket/french", ("fr",), ("estelle", "alba")),
    card("piper/en_GB-many-low", ("en-GB",), ("7", "0", "Cori"), default_voice=2),
]


@pytest.mark.parametrize(
    ("asked", "model", "voice"),
    [
        ({}, 0, 0),
        ({"model": "pocket/french"}, 1, 0),
        ({"model": " EN_gb-many-low "}, 2, 2),
        ({"voice": " cori"}, 2, 2),
        ({"voice": "estelle"}, 0, 1),
        ({"voice": "alba", "language": "fr-CA"}, 1, 1),
        ({"language": "en_gb"}, 2, 2),
        ({"language": "en-US"}, 0, 0),
        ({"voice": 1}, 0, 1),
        ({"voice": "1"}, 0, 1),
        ({"voice": "0"}, 2, 1),
        ({"voice": "en_GB-many-low"}, 2, 2),
        ({"model": "tts-1", "voice": "alloy"}, 0, 0),
        ({"model": "tts-1", "voice": "cori"}, 2, 2),
    ],
)
def test_routing(asked, model, voice):
    assert choose(CARDS, **asked) == (CARDS[model], voice)


@pytest.mark.parametrize(
    ("asked", "param", "offered"),
    [
        ({"model": "pocket/dutch"}, "model", "pocket/french"),
        ({"voice": "nobody"}, "voice", "alba, estelle, 7, 0, Cori"),
        ({"voice": -1}, "voice", "alba"),
        ({"voice": 3}, "voice", "alba"),
        ({"voice": "9" * 5000}, "voice", "alba"),
        ({"model": "pocket/english", "voice": "cori"}, "voice", "alba, estelle"),
        ({"language": "de"}, "language", "en, fr, en-GB"),
        ({"model": "pocket/english", "language": "fr"}, "language", "from: en"),
    ],
)
def test_nothing_falls_back(asked, param, offered):
    with pytest.raises(RequestError, match=offered) as caught:
        choose(CARDS, **asked)
    assert caught.value.param == param
    assert len(str(caught.value)) < 300
