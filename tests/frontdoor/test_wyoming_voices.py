"""The voices that Home Assistant is offered, and what a worker is asked for when it picks one."""

import asyncio
from types import SimpleNamespace

import pytest
from wyoming.event import Event

from mynah_cluster.catalog import Voice
from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.realtime import wyoming_voices
from mynah_cluster.frontdoor.realtime.wyoming import Wyoming
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.wire.messages import Catalog
from tests.support.fake_engine import AllAtOnce, card

CLONES = {"clones_from": ("clip",)}
CARDS = (
    card("pocket/english", ("en",), ("alba", "jean"), default_voice=1, **CLONES),
    card("pocket/french", ("fr",), ("alba", "me@home"), **CLONES),
    card("magpie/first", ("en", "de", "pt-BR"), ("Sofia", "Mine")),
    card("magpie/v@2", ("en", "de"), ("sofia",)),
    card("breeze/b", ("en", "zh"), ("default",), needs_transcript=True, **CLONES),
    card("piper/de_DE-x", ("de-DE",), (Voice("7"), Voice("0"))),
    AllAtOnce.card,
)
MINE = SimpleNamespace(name="mine", kind="clip", transcript="Hi.", model="pocket/french")
STORE = SimpleNamespace(voices=lambda: [MINE], find=lambda n: MINE if n.lower() == "mine" else None)


def spoken_by(**voice):
    """Return the model, voice and language of the context that a synthesize event opens."""
    opened = []

    async def open_context(name, request, speaker, *_):
        language = speaker.card.language_for(speaker.preset, request.language)
        opened.append((speaker.card.name, speaker.name, speaker.card.locale(language)))

    router = SimpleNamespace(catalog=Catalog(CARDS, has_default=True))
    connection = SimpleNamespace(
        service=SpeechService(router, None, STORE, Policy()),
        wait_for_contexts=lambda: asyncio.sleep(0),
        open=open_context,
        send=None,
    )
    asyncio.run(Wyoming(connection).handle(Event("synthesize-start", {"voice": voice})))
    return opened[0]


def offered(language, **options):
    """List names as Home Assistant does: those of one language, sorted by description."""
    voices = wyoming_voices.listed(CARDS, [MINE], **options)
    voices.sort(key=lambda voice: voice.description)
    return [voice.name for voice in voices if voice.installed and language in voice.languages]


def test_each_listed_name_alone_gives_its_model_its_voice_and_its_language():
    voices = [each for each in wyoming_voices.listed(CARDS, [MINE]) if each.installed]
    assert len({voice.name.casefold() for voice in voices}) == len(voices) == 24
    for voice in voices:
        model, name, language = spoken_by(name=voice.name)
        assert voice.description.endswith(f"{name} ({model})")
        assert [language] == voice.languages


def test_each_language_offers_its_default_first():
    assert offered("fr") == ["alba@pocket/french", "me@home", "mine"]
    assert offered("de") == ["Sofia@de", "sofia@magpie/v@2@de"]
    assert offered("zh") == ["default@zh", "mine@breeze/b@zh"]
    assert offered("en")[:3] == ["jean", "Sofia", "alba"]
    assert offered("ja") == []


def test_a_model_that_has_gone_does_not_hand_its_names_to_another_language():
    assert "alba" not in offered("en", gone={"pocket/english"})
    assert offered("fr", gone={"pocket/english"}) == offered("fr")


@pytest.mark.parametrize(
    ("voice", "expected"),
    [
        ({"name": "alba"}, ("pocket/english", "alba", "en")),
        ({"name": "Sofia", "language": "de"}, ("magpie/first", "Sofia", "de")),
        ({"name": "french", "speaker": "alba"}, ("pocket/french", "alba", "fr")),
        ({"name": "v@2", "speaker": "sofia@de"}, ("magpie/v@2", "sofia", "de")),
        ({"name": "ALBA@FR"}, ("pocket/french", "alba", "fr")),
        ({"name": "sofia@pt_br"}, ("magpie/first", "Sofia", "pt-BR")),
        ({"name": "me@home@fr"}, ("pocket/french", "me@home", "fr")),
        ({"name": "af_sky(3)+ef_dora(1)@es"}, ("kokoro/fake", "af_sky(0.75)+ef_dora(0.25)", "es")),
    ],
)
def test_names_that_are_not_listed(voice, expected):
    assert spoken_by(**voice) == expected


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("Sofia@xx", "language_not_served"),
        ("jean@fr", "voice_not_found"),
        ("alba@pocket/german", "model_not_found"),
        *((name, "voice_not_found") for name in ("@", "@de", "alba@", "@pocket/french")),
        ("Sofia@de-" + "x" * 200, "voice_not_found"),
    ],
)
def test_nothing_stands_in_for_a_part_that_is_not_served(name, code):
    with pytest.raises(RequestError) as caught:
        spoken_by(name=name)
    assert caught.value.code == code
