import asyncio
import base64
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pytest

from mynah_cluster import load
from mynah_cluster.engines.pocket.cpu_engine import PocketEngine
from mynah_cluster.errors import ConfigError, MynahError, RequestError
from mynah_cluster.synthesis.request import CREDIT_SECONDS
from tests.support import sounds
from tests.support.cluster import BOOK, serve
from tests.support.dictating import audio_of, websocket

TEXT = "No. Dr. Oak paid $3. [pause:0.2s]\n\n- Use **nginx**!\n- Café"
SHORT = "Locker seven is open for you now."  # just long enough not to join the next sentence


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "words.txt").write_text("nginx = engine ex\n")
    return folder


@pytest.fixture(scope="module")
def model(pocket_folder, home):
    return load(pocket_folder, slots=2, data_dir=home, pronunciations=home / "words.txt")


@pytest.fixture(scope="module")
def narrow(pocket_folder):
    """With one slot, a row that is not freed shows at the next text."""
    return load(pocket_folder, slots=1, threads=1)


@pytest.fixture(scope="module")
def cluster(pocket_folder, home):
    flags = "--workers", 1, "--data-dir", home, "--pronunciations", home / "words.txt"
    with serve("--model", pocket_folder, *flags) as cluster:
        yield cluster


def joined(chunks):
    return b"".join(chunk.pcm for chunk in chunks)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"voice": "Marius", "seed": 7, "temperature": 0.3, "segment_pause": 0.3},
        {"speed": 1.3, "sample_rate": 16_000, "normalize": False},
        {"max_steps": 30, "voice": 1},
    ],
    ids=str,
)
def test_whole_streamed_and_pushed_audio_equals_the_servers(model, cluster, settings):
    served = cluster.pcm(TEXT, **settings)
    assert any(served)
    assert model.synthesize(TEXT, **settings).pcm == served
    assert joined(model.stream(iter(TEXT), **settings)) == served
    assert asyncio.run(model.asynthesize(TEXT, **settings)).pcm == served
    with model.open(**settings) as speech:
        pushed = b""
        for piece in re.findall(r"(?s).{1,7}", TEXT):
            speech.push(piece)
            pushed += joined(speech.ready())
        speech.close()
        assert pushed + joined(speech) == served


def test_batched_texts_equal_the_servers(model, cluster, monkeypatch):
    texts, widths, step = [TEXT, SHORT, "Take the key.", "👍"], [], PocketEngine.step
    monkeypatch.setattr(
        PocketEngine, "step", lambda self, rows: widths.append(len(rows)) or step(self, rows)
    )
    many = model.synthesize_many(texts, voice="jean", seed=3)
    assert [audio.pcm for audio in many] == [cluster.pcm(t, voice="jean", seed=3) for t in texts]
    assert max(widths) == 2


@pytest.mark.parametrize(("speed", "rate"), [(1.3, 24_000), (1, 16_000), (0.8, 44_100)])
def test_a_flush_gives_all_its_audio_as_the_websocket_does(model, cluster, speed, rate):
    fields = {"speed": speed, "output_format": {"sample_rate": rate}}
    with websocket(cluster) as socket, model.open(speed=speed, sample_rate=rate) as speech:
        for piece in ("Locker seven", "", " is open. Take"):
            socket.send("c", piece, more=True, flush=True, **fields)
            speech.push(piece)
            speech.flush()
            assert joined(speech.ready()) == audio_of(socket.until("flush_done"))
        speech.push(" the key.")
        speech.close()
        assert joined(speech) == audio_of(socket.say([" the key."], **fields)) != b""


def test_a_notebook_gets_a_player_with_the_wav_file_in_it(model, tmp_path):
    audio = model.synthesize(SHORT, sample_rate=16_000)
    audio.save(path := tmp_path / "a.wav")
    player = re.fullmatch(
        r'<audio controls src="data:audio/wav;base64,(.+)"></audio>', audio._repr_html_()
    )
    assert base64.b64decode(player[1]) == path.read_bytes()


def test_text_with_nothing_to_say_is_the_servers_short_silence(model, cluster):
    assert model.synthesize("👍").pcm == joined(model.stream([])) == cluster.pcm("👍")


@pytest.mark.parametrize("suffix", ["wav", "mp3", "flac"])
def test_a_saved_file_is_the_servers(model, cluster, tmp_path, suffix):
    model.synthesize(SHORT).save(path := tmp_path / f"a.{suffix}")
    assert path.read_bytes() == cluster.post(input=SHORT, response_format=suffix).content


def test_a_cloned_voice_is_listed_and_learnt_again_if_need_be(model, cluster, home):
    assert cluster.upload(sounds.save(sounds.speech_like(3)), name="Mine").status_code == 201
    assert model.voices == ["alba", "jean", "marius", "Mine"]
    served = cluster.pcm(SHORT, voice="mine")
    assert model.synthesize(SHORT, voice="mine").pcm == served != model.synthesize(SHORT).pcm
    (state,) = home.rglob("*.state")
    state.unlink()
    with model.stream(BOOK) as unread, ThreadPoolExecutor(2) as pool:
        next(unread)
        again = [pool.submit(model.synthesize, SHORT, voice="mine") for _ in range(2)]
        assert [each.result(60).pcm for each in again] == [served] * 2


@pytest.mark.parametrize(
    "fields",
    [
        {"voice": "nobody"},
        {"speed": 9},
        {"seed": "1"},
        {"language": "fr"},
        {"text": " "},
        {"text": 5},
    ],
    ids=str,
)
def test_errors_are_the_servers(model, cluster, fields):
    fields = {"text": SHORT} | fields
    with pytest.raises(RequestError) as caught:
        model.stream(**fields)
    error, served = caught.value, cluster.post(**fields).json()["error"]
    assert (str(error), error.param, error.code) == (
        served["message"],
        served["param"],
        served["code"],
    )


def test_what_only_python_can_get_wrong_is_named(model, pocket_folder, tmp_path):
    with pytest.raises(TypeError, match="unknown setting 'sped'"):
        model.synthesize(SHORT, sped=2)
    with pytest.raises(RequestError, match="must be a string, not NoneType"):
        list(model.stream(["Go", None]))
    with pytest.raises(ConfigError) as caught:
        load(pocket_folder, precision="f64", threads=0, max_batch=0, pronunciations=tmp_path / "no")
    named = [each.split()[0] for each in caught.value.problems]
    assert named == ["precision", "threads", "max_batch", "cannot"]
    audio = model.synthesize(SHORT, sample_rate=9000)
    with pytest.raises(RequestError, match="for mp3, not 9000"):
        audio.save(tmp_path / "a.mp3")
    with pytest.raises(ConfigError, match=r"cannot write \.m4a"):
        audio.save(tmp_path / "a.m4a")
    assert list(tmp_path.iterdir()) == []


def test_audio_gives_its_samples_and_a_stream_its_seed(model):
    speech = model.stream(SHORT, seed=-1, max_steps=2, sample_rate=8000)
    audio = model.synthesize(SHORT, seed=speech.seed, max_steps=2, sample_rate=8000)
    assert joined(speech) == audio.pcm
    assert speech.is_capped
    assert (audio.duration, audio.samples.shape, audio.samples.dtype) == (0.16, (1280,), np.float32)


def test_a_sentence_is_spoken_before_more_text_is_drawn(model):
    tokens = iter(["Locker seven", " is open for you now. ", "Unread"])
    speech, alone, heard = model.stream(tokens), model.synthesize(SHORT).pcm, b""
    while len(heard) < len(alone):
        heard += next(speech).pcm
    assert (heard, list(tokens)) == (alone, ["Unread"])


def test_a_flush_speaks_at_once_and_a_waiting_stream_holds_no_row(narrow):
    with narrow.open() as speech:
        speech.push("Locker seven")
        assert list(speech.ready()) == []
        speech.flush()
        assert joined(speech.ready()) == narrow.synthesize("Locker seven").pcm
        speech.close()
        with pytest.raises(RequestError, match="closed"):
            speech.push("More")


def test_a_listener_waits_for_the_text_of_another_thread(model):
    with ThreadPoolExecutor(1) as pool, model.open() as speech:
        heard = pool.submit(joined, speech)
        for character in TEXT:
            speech.push(character)
        speech.close()
        assert heard.result(60) == model.synthesize(TEXT).pcm


@pytest.mark.parametrize("text", [BOOK, ""], ids=["speaking", "waiting"])
def test_a_cancel_from_another_thread_ends_the_stream(narrow, text):
    speech, started = narrow.open(), threading.Event()
    speech.push(f"{SHORT} {text}")
    with ThreadPoolExecutor(1) as pool:
        listener = pool.submit(lambda: [started.set() for _ in speech])
        assert started.wait(60)
        speech.cancel()
        listener.result(60)
    speech.push("It is dropped. ")
    assert list(speech) == []
    assert narrow.synthesize(SHORT).pcm


def test_an_unread_stream_gives_up_the_only_slot_and_goes_on_unchanged(narrow):
    text = BOOK[:400]
    expected, whole = narrow.synthesize(SHORT), narrow.synthesize(text)
    assert whole.duration > 2 * CREDIT_SECONDS
    first = next(held := narrow.stream(text))
    assert narrow.synthesize(SHORT) == expected
    assert first.pcm + joined(held) == whole.pcm


def test_a_stream_that_is_cancelled_dropped_or_failed_frees_its_row(narrow, monkeypatch):
    expected = narrow.synthesize(SHORT)
    next(held := narrow.stream(BOOK))
    held.cancel()
    assert list(held) == []
    for _ in narrow.stream(BOOK):
        break
    with monkeypatch.context() as patch:
        patch.setattr(PocketEngine, "step", lambda *_: 1 / 0)
        with pytest.raises(MynahError, match="failed: division by zero"):
            narrow.synthesize(SHORT)
    assert narrow.synthesize(SHORT) == expected


def test_streams_of_one_model_leave_each_other_alone(model):
    voices, text = ["alba", "jean"] * 2, f"{SHORT} Take the key."
    alone = [model.synthesize(text, voice=voice).pcm for voice in voices[:2]] * 2
    turns = zip_longest(*(model.stream(text, voice=voice) for voice in voices[:2]))
    assert [joined(filter(None, each)) for each in zip(*turns, strict=True)] == alone[:2]
    with ThreadPoolExecutor(len(voices)) as pool:  # more than there are slots
        assert list(pool.map(lambda each: model.synthesize(text, voice=each).pcm, voices)) == alone


def test_importing_the_package_loads_no_model_code():
    probe = "import sys, mynah_cluster; assert not {'onnxruntime', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", probe], check=True)


def test_the_examples_in_the_docs_run(piper_model, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", page)), names := {})
    assert (tmp_path / "ferry.mp3").stat().st_size > 1000
    assert names["first_sentence"] and names["the_rest"] and len(names["clips"]) == 3
