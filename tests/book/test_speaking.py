"""`mynah book` as a process, with a real voice."""

import signal
import subprocess

import numpy as np
import psutil
import pytest

from mynah_cluster.audio import meter
from mynah_cluster.qualify import bank
from tests.support import books
from tests.support.cluster import MYNAH, eventually, mynah, one_error, running, serve
from tests.support.sounds import RATE

KEY = {"MYNAH_API_KEY": "a-key-for-books"}
LAST = "Two boats came back."


@pytest.fixture(scope="module")
def cluster(piper_model, tmp_path_factory):
    """Its own defaults for text and level must not reach a book."""
    (words := tmp_path_factory.mktemp("server") / "words").write_text("boats = ships")
    own = "--volume", 0.5, "--loudness", -30, "--segment-pause", 1, "--pronunciations", words
    with serve("--model", piper_model.card.name, "--workers", 1, *own, env=KEY) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    paragraphs = "".join(f"<p>{text}</p>" for text in sorted(bank.TEXTS, key=len)[60:70])
    pages = {"a": f"<h1>Out</h1>{paragraphs}", "b": f"<h1>Back</h1><p>{LAST}</p>"}
    (path := tmp_path_factory.mktemp("book") / "book.epub").write_bytes(books.epub(pages))
    return path


@pytest.fixture(scope="module")
def whole(cluster, book):
    path = book.with_name("whole.m4b")
    result = mynah("book", book, "-o", path, "--url", cluster.url, "--subtitles", "srt", env=KEY)
    assert result.returncode == 0, result.stderr.decode()
    return path


def assert_last_cue_is_on_the_sound(audio):
    samples, (text, start, end) = (
        books.samples_of(audio),
        books.cues_of(audio.with_suffix(".srt"))[-1],
    )
    before = round((start - 0.5) * RATE)
    loud = (before + np.flatnonzero(np.abs(samples[before:]) > 0.01)) / RATE
    assert text == LAST
    assert [start, end] == pytest.approx([loud[0], loud[-1]], abs=0.15)


def test_the_level_is_an_audiobooks_and_the_subtitles_end_on_the_sound(whole):
    assert meter.loudness(books.samples_of(whole), RATE) == pytest.approx(-20, abs=1.5)
    assert_last_cue_is_on_the_sound(whole)


def test_an_mp3s_subtitles_end_on_the_sound(cluster, book, tmp_path):
    flags = "--url", cluster.url, "--chapters", 2, "--subtitles", "srt"
    assert mynah("book", book, "-o", tmp_path / "mp3s", *flags, env=KEY).returncode == 0
    assert_last_cue_is_on_the_sound(tmp_path / "mp3s/02 Back.mp3")


def test_a_name_in_ipa_is_said_by_its_phonemes(cluster, tmp_path):
    (tmp_path / "a.txt").write_text("Ask X.")
    (tmp_path / "words").write_text("X = /ˌsuːpərˌkælɪˌfrædʒɪˈlɪstɪk/", "utf-8")
    flags = "--url", cluster.url, "--subtitles", "srt", "--pronunciations", tmp_path / "words"
    result = mynah("book", tmp_path / "a.txt", "-o", tmp_path / "a.m4b", *flags, env=KEY)
    assert result.returncode == 0, result.stderr.decode()
    ((text, start, end),) = books.cues_of(tmp_path / "a.srt")
    assert text == "Ask X."
    assert 1.3 < end - start < 3.5, "neither the letter, nor the names of the symbols"


def test_a_private_cluster_gives_the_same_file_after_ctrl_c_and_a_kill(piper_model, book, whole):
    output, log = book.with_name("resumed.m4b"), book.with_name("resumed.m4b.work-wal")
    flags = ["book", book, "-o", output, "--model", piper_model.card.name, "--workers", "1"]
    for number, code in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        process = subprocess.Popen([*MYNAH, *flags, "--streams", "1"], stderr=subprocess.PIPE)
        try:
            eventually(lambda: log.exists() and log.stat().st_size > 60_000, seconds=120)
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(number)
            stderr = process.communicate(timeout=60)[1].decode()
        finally:
            process.kill()
        assert (process.returncode, "Traceback" in stderr) == (code, False), stderr
        assert ("the same command goes on" in stderr) == (number == signal.SIGINT)
        eventually(lambda: not running(children))  # noqa: B023
        assert not output.exists()
    result = mynah(*flags, "--streams", 3)
    assert b"speaking 13 of" not in result.stderr
    assert b" of 13 passages" in result.stderr
    is_the_same = output.read_bytes() == whole.read_bytes()
    assert is_the_same


@pytest.mark.parametrize(
    ("flags", "why"),
    [(["--voice", "nobody"], "unknown voice 'nobody'"), (["--language", "fr"], "Name a --model")],
)
def test_what_the_cluster_refuses_is_one_message(cluster, book, tmp_path, flags, why):
    result = mynah("book", book, "-o", tmp_path / "a.m4b", "--url", cluster.url, *flags, env=KEY)
    assert why in one_error(result, 78)


def test_a_private_cluster_that_cannot_start_is_one_message(book, tmp_path):
    result = mynah("book", book, "-o", tmp_path / "a.m4b", "--model", tmp_path)
    assert "is not a model" in one_error(result, 78)
    assert not list(tmp_path.iterdir())
