import hashlib
import json
import signal
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

from mynah_cluster.errors import RequestError
from mynah_cluster.voices.samples import Sample
from mynah_cluster.voices.store import VoiceStore
from tests.support import sounds
from tests.support.fake_engine import card

CLIP = Sample("clip", sounds.tone().tobytes())
CARD = card()


@pytest.fixture
def store(tmp_path):
    return VoiceStore(tmp_path, max_voices=3)


def add(store, name="Zoë", sample=CLIP):
    return store.add(name, sample, CARD, b"state", frames=13)


def files(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_a_voice_is_found_by_another_process_however_its_name_is_typed(store, tmp_path):
    voice, other = add(store), VoiceStore(tmp_path)
    assert [other.find(name) for name in ("Zoë", " ZOË", "zoe\u0308", "zoe")] == [
        *[voice] * 3,
        None,
    ]
    assert (other.sample(voice), other.state(voice, CARD)) == (CLIP, b"state")


def test_the_stored_clip_is_a_wav_that_only_its_owner_can_reach(store, tmp_path):
    add(store)
    (clip,) = tmp_path.rglob("clip.wav")
    assert np.array_equal(sounds.decode(clip.read_bytes()), sounds.tone())
    assert (tmp_path / "voices").stat().st_mode & 0o077 == 0


def test_format_1_stays_readable(tmp_path):
    """Written out in full, so that no change to the code can change it too."""
    floats = struct.pack("<3f", 0.0, 0.5, -0.5)
    header = bytes.fromhex(
        "524946463000000057415645666d74201000000003000100c05d00000077010004002000646174610c000000"
    )
    for folder, name, kind, file, content, sample in [
        ("zo-2752b88686847fa5", "Zoë", "clip", "clip.wav", header + floats, floats),
        ("myexport-0909c69016f765f7", "My export", "export", "export.safetensors", b"x", b"x"),
    ]:
        (path := tmp_path / "voices" / folder).mkdir(parents=True)
        (path / file).write_bytes(content)
        record = {"format": 1, "name": name, "kind": kind, "model": "pocket/english", "frames": 1}
        record |= {"sha256": hashlib.sha256(sample).hexdigest(), "created_at": 5, "consent": None}
        (path / "voice.json").write_text(json.dumps(record))
        store = VoiceStore(tmp_path)
        assert store.sample(store.find(name)) == Sample(kind, sample)


def test_format_2_adds_a_transcript_and_is_written_only_with_one(store, tmp_path):
    plain = add(store)
    (path,) = tmp_path.glob("voices/*/voice.json")
    record = json.loads(path.read_text())
    assert record["format"] == 1 and "transcript" not in record
    path.write_text(json.dumps(record | {"format": 2, "transcript": "你好, Zoë."}))
    found = store.find("Zoë")
    assert store.sample(found).transcript == "你好, Zoë."
    assert plain.key == plain.sha256 == found.sha256 != found.key


def test_removing_leaves_no_file_of_the_voice(store, tmp_path):
    voice = add(store)
    assert [store.remove("zoë"), store.remove("zoë")] == [True, False]
    store.keep_state(voice, CARD, b"a state that came too late")
    assert set(files(tmp_path)) <= {"voices.lock"}


def test_a_voice_that_lost_its_name_does_not_get_its_successors_state(store):
    old = add(store)
    store.remove("Zoë")
    add(store, sample=Sample("clip", b"else"))
    with pytest.raises(RequestError, match="has been deleted"):
        store.state(old, CARD)


def test_states_are_kept_by_the_weights_and_are_few(store, tmp_path):
    voice, cards = add(store), [card(state_key=f"f{n}") for n in range(6)]
    assert store.state(voice, cards[0]) is None
    for each in cards:
        store.keep_state(voice, each, each.state_key.encode())
    assert store.state(voice, cards[-1]) == b"f5"
    assert len(list(tmp_path.rglob("*.state"))) == 4


@pytest.mark.parametrize("damage", [b"", b"\0" * 4, b"stale\0\0\0\0"])
def test_a_damaged_state_counts_as_missing(store, tmp_path, damage):
    voice = add(store)
    next(tmp_path.rglob("*.state")).write_bytes(damage)
    assert store.state(voice, CARD) is None


def test_a_renamed_folder_is_not_listed_and_the_warning_has_its_name(store, tmp_path, caplog):
    add(store)
    (folder,) = (tmp_path / "voices").iterdir()
    folder.rename(folder.with_name("mine"))
    assert store.voices() == []
    assert f"must be named {folder.name}" in caplog.text


def test_racing_writers_get_one_name_once_and_keep_to_the_limit(store):
    def attempt(name):
        try:
            return add(store, name).name
        except RequestError as error:
            return error.code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(attempt, ["a"] * 8)) == ["a", *["name_taken"] * 7]
        assert list(pool.map(attempt, "bcdefg")).count("too_many_voices") == 4


@pytest.mark.parametrize(
    ("damage", "why"),
    [(b"", "damaged"), (b'{"format": 1}', "damaged"), (b'{"format": 3}', "has format 3")],
)
def test_a_bad_record_names_its_fault_spares_the_others_and_can_go(store, tmp_path, damage, why):
    add(store)
    (record,) = tmp_path.rglob("voice.json")
    record.write_bytes(damage)
    (tmp_path / "voices" / ".DS_Store").touch()
    other = add(store, "other")
    assert store.voices() == [other]
    with pytest.raises(RequestError, match=why):
        store.find("Zoë")
    assert store.remove("Zoë")


def test_a_changed_clip_is_noticed(store, tmp_path):
    voice = add(store)
    (clip,) = tmp_path.rglob("clip.wav")
    clip.write_bytes(clip.read_bytes()[:-4])
    with pytest.raises(RequestError, match="not the file that was stored"):
        store.sample(voice)


def test_a_store_that_cannot_be_written_says_so(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RequestError, match=r"cannot write .*Not a directory"):
        add(VoiceStore(tmp_path / "file"))


KILLED_WRITER = """
import os, signal, sys
from pathlib import Path
from mynah_cluster.catalog import ModelCard
from mynah_cluster.voices.samples import Sample
from mynah_cluster.voices.store import VoiceStore

folder, left = sys.argv[1], int(sys.argv[2])

def count_down(event, arguments):
    global left
    if event in ("open", "os.rename", "os.remove") and (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)

card = ModelCard(name="m", sample_rate=1, languages=(), voices=(), default_voice=0,
                 parameters=(), precision="f32", fingerprint="0", state_key="0")
store = VoiceStore(Path(folder))
sys.addaudithook(count_down)
store.add("new", Sample("clip", b"samples!"), card, b"state", 1)
store.remove("old")
"""


def test_a_kill_at_any_point_leaves_each_voice_whole_or_absent(tmp_path):
    outcomes = set()
    for point in count(1):
        store = VoiceStore(folder := tmp_path / str(point))
        add(store, "old")
        writer = subprocess.run([sys.executable, "-c", KILLED_WRITER, folder, str(point)])
        voices = store.voices()
        assert len(voices) == len(list((folder / "voices").iterdir()))
        assert all(store.sample(voice) and store.state(voice, CARD) == b"state" for voice in voices)
        outcomes.add(tuple(voice.name for voice in voices))
        add(store, "next")
        assert files(folder).count("clip.wav") == len(voices) + 1, "no leftovers"
        if writer.returncode != -signal.SIGKILL:
            break
    assert writer.returncode == 0
    assert outcomes == {("old",), ("new", "old"), ("new",)}
