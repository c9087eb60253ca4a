import json
import wave
from pathlib import Path

import pytest
from msgspec.structs import replace

from mynah_cluster import load
from mynah_cluster.catalog import Voice
from mynah_cluster.cli.voice_samples import Take, choose, file_names
from mynah_cluster.errors import RequestError
from mynah_cluster.voices import sample_texts
from mynah_cluster.voices.samples import Sample
from mynah_cluster.voices.store import VoiceStore
from tests.support.cluster import mynah, one_error
from tests.support.fake_engine import card

_VOICES = {"amy": "en-US", "bea": "en-GB", "dora": "es", "kumo": "ja"}
CARDS = {
    "many": replace(
        card("kokoro/many", languages=("en-US", "en-GB", "es"), missing_extras=("ja",)),
        voices=tuple(Voice(name, language=tag) for name, tag in _VOICES.items()),
        mixes_voices=True,
    ),
    "cloner": card("pocket/cloner", voices=("lee",), languages=("es",), clones_from=("clip",)),
}


@pytest.fixture
def store(tmp_path):
    store = VoiceStore(tmp_path)
    store.add("Zoë", Sample("clip", b"clip"), CARDS["cloner"], b"state", 1)
    return store


def samples_of(path):
    with wave.open(str(path)) as file:
        return file.readframes(file.getnframes())


@pytest.mark.parametrize(
    ("voices", "language", "limit", "expected"),
    [
        ([], None, 9, "amy en-US, bea en-GB, dora es, Zoë es, lee es"),
        ([], "en-GB", 9, "bea en-GB"),
        ([], "es", 1, "dora es, Zoë es"),
        (["LEE", "amy+bea", "lee"], None, 1, "amy(0.5)+bea(0.5) en-US, lee es"),
    ],
)
def test_which_voices_are_heard(store, voices, language, limit, expected):
    takes = choose(CARDS, store, voices, language, None, limit)
    assert ", ".join(f"{take.voice} {take.language}" for take in takes) == expected
    assert all(take.text.startswith("¡Hola") == (take.language == "es") for take in takes)


def test_a_language_that_no_voice_speaks(store):
    with pytest.raises(RequestError, match="no voice speaks de; choose from: en-US, en-GB, es"):
        choose(CARDS, store, [], "de", None, 9)


def test_any_voice_gets_a_file_of_its_own_within_the_folder():
    voices = "../../x", "x", "X", "<b>", "", "\U00020000" * 200, "\udcff"
    names = file_names([Take("/a/..", voice, "en", None, "") for voice in voices])
    assert len({name.lower() for name in names}) == len(voices)
    assert all(Path(n).name == n and n[0] not in ".-" and len(n.encode()) < 256 for n in names)


def test_a_folder_has_what_each_voice_would_say_and_a_page(pocket_folder, tmp_path):
    result = mynah("voices", "sample", "--model", pocket_folder, "--json", cwd=tmp_path, check=True)
    samples, model = json.loads(result.stdout)["samples"], load(pocket_folder)
    page = (tmp_path / "voice-samples/mynah-voices.html").read_text()
    assert {"alba", "jean", "marius"} <= {sample["voice"] for sample in samples}
    assert "non-commercial" in page
    for sample in samples:
        expected = model.synthesize(sample_texts.for_language("en"), voice=sample["voice"])
        assert samples_of(sample["file"]) == expected.pcm
        assert f'src="{Path(sample["file"]).name}"' in page


def test_in_one_file_each_voice_says_its_name_at_the_time_that_is_listed(pocket_folder, tmp_path):
    words = "voices", "sample", "jean", "alba", "--model", pocket_folder, "--text", "Hi."
    result = mynah(*words, "-o", tmp_path / "all.wav", "--json", check=True)
    start = json.loads(result.stdout)["samples"][1]["start"]
    second = load(pocket_folder).synthesize("alba.\n\nHi.", voice="alba").pcm
    heard = samples_of(tmp_path / "all.wav")
    assert heard.rindex(second) / 48_000 == pytest.approx(start, abs=0.01)
    assert mynah(*words, "-o", "-").stdout[44:] == heard


@pytest.mark.parametrize(
    ("arguments", "code", "why"),
    [
        (["nobody"], 1, "unknown voice 'nobody'"),
        (["-o", "all.m4a"], 78, "cannot write .m4a"),
        (["-o", "-", "--json"], 78, "standard output"),
        (["--text", " "], 1, "empty"),
    ],
)
def test_a_failure_writes_nothing(pocket_folder, tmp_path, arguments, code, why):
    result = mynah("voices", "sample", "--model", pocket_folder, *arguments, cwd=tmp_path)
    assert why in one_error(result, code)
    assert list(tmp_path.iterdir()) == []
