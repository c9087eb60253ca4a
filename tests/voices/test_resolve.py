import random

import pytest

from mynah_cluster.errors import RequestError
from mynah_cluster.voices import names, resolve, samples
from mynah_cluster.voices.samples import Sample
from mynah_cluster.voices.store import VoiceStore
from tests.support import sounds
from tests.support.fake_engine import card

PLAIN = card("piper/plain", voices=("lee",))
OPEN = card("pocket/open", clones_from=("export",), cloning_remedy="set HF_TOKEN")
ENGLISH = card("pocket/english", clones_from=("clip", "export"))
FRENCH = card("pocket/french", languages=("fr",), clones_from=("clip", "export"))
CARDS = [PLAIN, OPEN, ENGLISH, FRENCH]


@pytest.fixture
def store(tmp_path):
    store = VoiceStore(tmp_path)
    store.add("Zoë", Sample("clip", b"clip"), FRENCH, b"state", 1)
    return store


@pytest.mark.parametrize(
    ("asked", "expected"),
    [({}, FRENCH), ({"model": "tts-1"}, FRENCH), ({"language": "en"}, ENGLISH)],
)
def test_a_clone_speaks_through_its_own_model_unless_that_is_ruled_out(store, asked, expected):
    speaker = resolve.speaker_for(CARDS, store, voice=" zoë", **asked)
    assert (speaker.card, speaker.name) == (expected, "Zoë")


def test_a_clone_is_never_replaced_by_another_voice(store):
    with pytest.raises(RequestError, match="pocket/open cannot clone voices: set HF_TOKEN"):
        resolve.speaker_for([PLAIN, OPEN], store, voice="Zoë")
    with pytest.raises(RequestError, match="choose from: Zoë, lee, ann"):
        resolve.speaker_for(CARDS, store, voice="nobody")


def test_a_clone_keeps_its_name_when_a_later_model_brings_such_a_preset(store):
    later = card(voices=("zoë",), clones_from=("clip",))
    assert resolve.speaker_for([later], store, voice="zoë").stored


def test_a_later_preset_is_reached_through_a_model_that_cannot_speak_the_clone(store):
    later = card("piper/later", voices=("zoë",), languages=("de",))
    for asked in ({"model": "piper/later"}, {"language": "de"}):
        speaker = resolve.speaker_for([*CARDS, later], store, voice="Zoë", **asked)
        assert (speaker.card, speaker.stored) == (later, None)
    assert resolve.speaker_for([later, *CARDS], store, voice="Zoë").stored


def test_aliases_are_looked_up_once_in_any_case():
    aliases = resolve.Aliases({"tts-1": "french"}, {"alloy": "nova", "nova": "ann"})
    assert [aliases.voice(name) for name in (" Alloy", "lee", 1, None)] == ["nova", "lee", 1, None]
    assert [aliases.model(name) for name in ("TTS-1", None)] == ["french", None]


@pytest.mark.parametrize(
    ("requested", "name"),
    [
        ("  My\u00a0 voice ", "My voice"),
        ("Zoe\u0308", "Zoë"),
        ("O’Neil", "O'Neil"),
        ("हिंदी", "हिंदी"),
    ],
)
def test_a_name_is_tidied(requested, name):
    assert names.for_new_voice(requested, CARDS) == name


@pytest.mark.parametrize(
    ("requested", "code"),
    [
        *[
            (w, "invalid_name")
            for w in (" ", "../x", "a/b", ".x", "-x", "<b>", "a\0", "7", "x" * 65)
        ],
        *[(w, "name_taken") for w in ("ANN", "english", "alloy", "house")],
    ],
)
def test_a_name_is_refused(requested, code):
    with pytest.raises(RequestError) as caught:
        names.for_new_voice(requested, CARDS, aliases=["house"])
    assert (caught.value.code, caught.value.param) == (code, "name")


@pytest.mark.parametrize(
    ("stem", "name"),
    [("Recording (1)", "Recording 1"), ("20241225", "voice 20241225"), ("()", "voice")],
)
def test_a_recorders_file_name_gives_a_valid_name(stem, name):
    assert names.for_new_voice(names.near(stem), CARDS) == name


def test_any_name_is_refused_or_names_a_voice_that_it_finds_again(tmp_path):
    rng, store, kept = random.Random(0), VoiceStore(tmp_path / "data"), 0
    for _ in range(300):
        requested = "".join(rng.choices("aZ7ßİﬁé\u0301中 _-.'’/\\\n\0\ud800%", k=rng.randint(1, 4)))
        try:
            name = names.for_new_voice(requested, CARDS)
        except RequestError:
            assert store.find(requested) is None
            continue
        voice = store.add(name, Sample("clip", b""), ENGLISH, b"", 1)
        assert store.find(requested) == voice
        kept += store.remove(name)
    assert kept > 30
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


@pytest.mark.parametrize("kind", sounds.KINDS)
def test_no_audio_file_is_taken_for_an_export(kind):
    assert samples.kind_of(sounds.save(sounds.tone(0.1, 48_000), kind, 48_000)) == "clip"
