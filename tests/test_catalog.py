import pytest

from mynah_cluster.catalog import choose
from mynah_cluster.errors import RequestError
from tests.support.fake_engine import AllAtOnce, card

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


MANY = AllAtOnce.card


@pytest.mark.parametrize(
    ("asked", "voice", "language"),
    [
        ({}, "af_heart", "en-US"),
        ({"voice": "ef_dora"}, "ef_dora", "es"),
        ({"voice": "ef_dora", "language": "ES_mx"}, "ef_dora", "es-MX"),
        ({"voice": "ef_dora", "language": "en"}, "ef_dora", "en-US"),
        ({"voice": "bf_emma", "language": "en"}, "bf_emma", "en-GB"),
        ({"voice": "jf_alpha", "language": "en"}, "jf_alpha", "en-US"),
        ({"language": "en"}, "af_heart", "en-US"),
        ({"language": "en-GB"}, "bf_emma", "en-GB"),
        ({"language": "es-MX"}, "ef_dora", "es-MX"),
        ({"language": "pt"}, "pf_dora", "pt-BR"),
        ({"voice": "Alloy"}, "af_alloy", "en-US"),
        ({"voice": "fable"}, "bm_fable", "en-GB"),
        ({"voice": "shimmer"}, "af_heart", "en-US"),
        ({"voice": "shimmer", "language": "es"}, "ef_dora", "es"),
    ],
)
def test_a_voice_gives_the_language_and_a_language_the_voice(asked, voice, language):
    chosen, index = choose([*CARDS, MANY], "Kokoro", **asked)
    assert chosen.voices[index].name == voice
    assert chosen.language_for(index, asked.get("language")) == language


@pytest.mark.parametrize("asked", [{"voice": "jf_alpha"}, {"language": "ja"}])
def test_a_language_that_needs_an_extra_names_it(asked):
    with pytest.raises(RequestError, match=r"pip install 'mynah-cluster\[ja\]'") as caught:
        choose([MANY], **asked)
    assert (caught.value.param, caught.value.code) == (*asked, "language_not_served")


def test_an_engines_name_leaves_its_models_to_choose_from():
    assert choose([MANY, *CARDS], "pocket", language="fr") == (CARDS[1], 0)
    with pytest.raises(RequestError, match="unknown model 'kokoro'"):
        choose(CARDS, "kokoro")
