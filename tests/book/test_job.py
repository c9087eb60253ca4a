"""`mynah book` with its real store and writers, against a fake cluster."""

import resource
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import av
import pytest

from mynah_cluster.book import store
from mynah_cluster.book.speaking import client
from mynah_cluster.cli.main import build_parser
from mynah_cluster.errors import ConfigError, MynahError
from tests.support import books
from tests.support.cluster import mynah, one_error
from tests.support.fake_cluster import fake_cluster

BOOK = """---
title: The Ferry
author: The Pilot
cover: cover.png
---
# Out: at <sea>/dawn?

The fare for Pike was $5.

Sign the <form> here.

# Back

It rained all day.
"""


@pytest.fixture
def server():
    with fake_cluster() as server:
        yield server


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    """Run the command in this process, and return the texts that it asked for."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(client, "_RETRY_SECONDS", (0.001, 0.001))
    Path("book.md").write_text(BOOK)
    Path("cover.png").write_bytes(books.picture())

    def run(*flags):
        server.spoken.clear()
        words = ["book", "book.md", "--url", server.url, "-o", "out.m4b", *flags]
        arguments = build_parser(["book"]).parse_args(words)
        arguments.run(arguments)
        return sorted(body["input"] for body in server.spoken)

    return run


def edit(old, new):
    Path("book.md").write_text(BOOK.replace(old, new))


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def test_an_m4b_has_chapters_tags_a_cover_and_subtitles_as_written(run):
    run("--subtitles", "vtt")
    with av.open("out.m4b") as file:
        tags = [file.metadata[name] for name in ("title", "artist", "major_brand", "media_type")]
        assert tags == ["The Ferry", "The Pilot", "M4B ", "2"]
        assert bytes(next(file.demux(video=0))) == books.picture()
    (first, start, middle), (second, same, end) = books.chapters_of("out.m4b")
    assert (first, second, start, same) == ("Out: at <sea>/dawn?", "Back", 0, middle)
    assert len(books.samples_of("out.m4b")) / 24_000 == pytest.approx(end, abs=0.002)
    cues = books.cues_of(Path("out.vtt"))
    assert [text for text, *_ in cues[1:4]] == [
        *("The fare for Pike was $5.", "Sign the &lt;form&gt; here.", "Back")
    ]
    assert cues[3][1] == pytest.approx(middle + 0.55, abs=0.01)
    assert names() == ["book.md", "cover.png", "out.m4b", "out.m4b.work", "out.vtt"]


def test_every_frame_of_a_long_m4b_is_indexed(run, server):
    edit("It rained all day.", "\n\n".join(f"Day {n} was wet. " * 9 for n in range(40)))
    run()
    with av.open("out.m4b") as file:
        packets = [(packet.pts, bytes(packet)) for packet in file.demux(audio=0) if packet.size]
    assert sum(len(data) for _, data in packets) > 3 << 20, "several of the muxer's chunks"
    assert [start for start, _ in packets] == list(range(0, len(packets) * 1024, 1024))
    assert len(packets) * 1024 / 24_000 == pytest.approx(
        books.chapters_of("out.m4b")[-1][2], abs=0.002
    )
    assert len({data for _, data in packets}) < 12, "only the frames of a beep, and silence"


def test_a_folder_has_a_tagged_mp3_for_each_chapter_and_no_stale_ones(run):
    run("-o", "mp3s", "--subtitles", "srt", "--author", "The Mate")
    assert names("mp3s") == [
        *("01 Out at sea dawn.mp3", "01 Out at sea dawn.srt", "02 Back.mp3", "02 Back.srt")
    ]
    with av.open("mp3s/02 Back.mp3") as file:
        tags = [file.metadata[name] for name in ("title", "album", "artist", "track")]
        assert (tags, len(file.streams.video)) == (["Back", "The Ferry", "The Mate", "2/2"], 1)
    assert books.cues_of(Path("mp3s/02 Back.srt"))[0][1] == pytest.approx(0.55, abs=0.01)
    Path("mp3s/02 Mine.mp3").write_bytes(Path("mp3s/02 Back.mp3").read_bytes())
    edit("# Back", "# Home")
    assert run("-o", "mp3s") == ["Home"]
    assert names("mp3s")[2:] == ["02 Home.mp3", "02 Mine.mp3"]


def test_only_what_an_edit_or_a_setting_changes_is_spoken_again(run, server):
    assert run("--chapters", "2") == ["Back", "It rained all day."]
    assert len(run()) == 3
    seeds = {body["input"]: body["seed"] for body in server.spoken}
    assert run("--title", "Another", "--subtitles", "out.srt") == []
    edit("The fare", "A new start.\n\nThe fare")
    assert run() == ["A new start."]
    Path("words").write_text("Pike = Pyke")
    assert run("--pronunciations", "words") == ["The fare for Pyke was five dollars."]
    assert len(run("--speed", "1.5")) == 6
    assert seeds.items() <= {body["input"]: body["seed"] for body in server.spoken}.items()
    server.fingerprint = "two"
    assert len(run("--speed", "1.5", "--prune")) == 6
    with store.opened(Path("out.m4b.work")) as work:
        assert len(work.summaries()) == 6, "--prune drops what the book no longer uses"


def test_a_name_in_ipa_changes_only_its_passage_and_is_written_in_subtitles(run, server):
    run()
    Path("words").write_text("Pike = /paɪk/", "utf-8")
    flags = "--pronunciations", "words", "--subtitles", "srt"
    assert run(*flags) == ["The fare for ⦃pˈaɪk⦄ was five dollars."]
    assert server.spoken[0]["inline_ipa"]
    assert books.cues_of(Path("out.srt"))[1][0] == "The fare for Pike was $5."
    Path("words").write_text("Pike = /piːk/\nBack = Home", "utf-8")
    with pytest.raises(MynahError, match="fake/beep lacks the phonemes 'i'"):
        run(*flags)
    assert not server.spoken


def test_a_trial_of_one_chapter_drops_no_work_and_replaces_the_book_only_by_force(run):
    run()
    with pytest.raises(ConfigError, match="has 2 chapters, and --chapters would leave 1"):
        run("--chapters", "2")
    assert len(books.chapters_of("out.m4b")) == 2
    run("--chapters", "2", "--seed", "7", "--force")
    run("--chapters", "1")
    assert run() == []


def test_a_wrong_flag_or_book_is_warned_of_and_can_be_undone(run, caplog):
    run()
    first = Path("out.m4b").read_bytes()
    assert "spoken anew" not in caplog.text
    run("--speed", "2")
    Path("book.md").write_text("A shopping list.")
    run()
    assert caplog.text.count("spoken anew") == 2
    Path("book.md").write_text(BOOK)
    assert run() == []
    assert Path("out.m4b").read_bytes() == first


def test_a_capped_passage_is_spoken_by_sentences_and_only_the_capped_one_is_listed(
    run, server, caplog
):
    sentences = [
        "We left the harbour before the sun was up.",
        "It rained all day, and the deck was never dry.",
        "The wind fell at dusk, and we had to row. We ate.",
    ]
    edit("It rained all day.", " ".join(sentences))
    server.fault = lambda body: "capped" if "rained" in body["input"] else None
    assert set(sentences) < set(run("--subtitles", "srt", "--prune"))
    cues = books.cues_of(Path("out.srt"))
    assert " ".join(text for text, *_ in cues[4:]) == " ".join(sentences)
    (warning,) = (line for line in caplog.messages if "was hit" in line)
    assert f"at 0:00:{int(cues[5][1]):02} to 0:00:{int(cues[5][2]):02}," in warning
    assert "in chapter 2: 'It rained" in warning
    assert run() == []


def test_capped_passages_are_listed_with_their_times_at_every_run(run, server, caplog):
    server.fault = lambda body: "capped" if "rained" in body["input"] else None
    run()
    run("--subtitles", "srt")
    _, start, _ = books.cues_of(Path("out.srt"))[-1]
    assert caplog.text.count("length cap") == 2
    assert f"at 0:00:{int(start):02} to" in caplog.text
    assert "in chapter 2: 'It rained all day.'" in caplog.text


def test_a_busy_or_broken_server_is_tried_again_after_the_time_that_it_names(run, server):
    run("-o", "clean.m4b")
    faults = [(429, {"Retry-After": "1"}), (503, {}), "broken", (502, {})]
    times = []

    def fault(body):
        if body["input"] == "Back":
            times.append(time.monotonic())
            return faults.pop(0) if faults else None
        return None

    server.fault = fault
    assert run().count("Back") == 5
    assert times[1] - times[0] >= 1
    assert Path("out.m4b").read_bytes() == Path("clean.m4b").read_bytes()


@pytest.mark.parametrize(
    ("fault", "why"),
    [((500, {}), "answers 500: not now"), ("broken", "ended early"), ("untimed", "this release")],
)
def test_a_lasting_failure_names_its_passage_and_keeps_the_work(run, server, fault, why):
    server.fault = lambda body: fault if "rained" in body["input"] else None
    with pytest.raises(MynahError, match=f"cannot speak 'It rained all day.'.*{why}"):
        run("--streams", "1")
    assert not Path("out.m4b").exists()
    server.fault = lambda body: None
    assert run() == ["It rained all day."]


def test_the_key_comes_from_the_environment(run, server, monkeypatch):
    server.key = "secret"
    with pytest.raises(ConfigError, match="needs an API key; put it in MYNAH_API_KEY"):
        run()
    assert names() == ["book.md", "cover.png"]
    monkeypatch.setenv("MYNAH_API_KEY", "secret")
    assert run()


@pytest.mark.parametrize("name", ["out.m4b", "out.srt"])
def test_a_file_that_the_user_made_or_changed_needs_force(run, server, name):
    for _ in ("made", "changed"):
        Path(name).write_text("mine")
        with pytest.raises(ConfigError, match=f"{name} exists"):
            run("--subtitles", "srt")
        assert (Path(name).read_text(), server.spoken) == ("mine", [])
        run("--subtitles", "srt", "--force")


def test_a_file_that_appears_during_the_run_is_kept(run, server):
    server.fault = lambda body: Path("out.m4b").write_text("mine") and None
    with pytest.raises(ConfigError, match="exists"):
        run()
    assert Path("out.m4b").read_text() == "mine"


@pytest.mark.parametrize(
    ("statement", "why"),
    [
        ("CREATE TABLE mine (x)", "is not a work file"),
        (
            f"CREATE TABLE x (x); PRAGMA application_id = {0x6D796E62}; PRAGMA user_version = 2",
            "format 2",
        ),
    ],
)
def test_another_database_is_left_as_it_is(run, statement, why):
    with closing(sqlite3.connect("out.m4b.work")) as database:
        database.executescript(statement)
    before = Path("out.m4b.work").read_bytes()
    with pytest.raises(MynahError, match=why):
        run()
    assert Path("out.m4b.work").read_bytes() == before


def test_two_runs_cannot_share_a_store(run):
    with store.opened(Path("out.m4b.work")), pytest.raises(MynahError, match="another process"):
        run()


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["-o", "out.mp3"], "name an .m4b file, or a folder"),
        (["-o", "absent/out.m4b"], "missing or read-only"),
        (["--subtitles", "out.txt"], "must end in .srt or .vtt"),
        (["--work", "book.md"], "is not a work file"),
        (["--work", "out.m4b"], "--work and an output"),
        (["--chapters", "2-3"], "the book has 1 to 2"),
        (["--chapters", "1", "--prune"], "leave out --chapters"),
        (["--chapters", "one"], "must look like"),
        (["--cover", "book.md"], "not a JPEG or PNG"),
        (["--seed", "-1"], "--seed must be at least 0"),
        (["--speed", "9"], "--speed must be a number"),
        (["--workers", "2"], "leave out --workers"),
    ],
)
def test_a_bad_flag_is_refused_before_any_work(run, server, flags, why):
    with pytest.raises(MynahError, match=why):
        run(*flags)
    assert (names(), server.spoken) == (["book.md", "cover.png"], [])
    assert Path("book.md").read_text() == BOOK


def test_list_and_dry_run_speak_and_write_nothing(run, capsys):
    assert run("--list", "--chapters", "2-") == run("--dry-run", "--chapters", "1") == []
    listed, _, words = capsys.readouterr().out.partition("# 1")
    assert "title: The Ferry" in listed
    assert "2        0:00:05  Back" in listed
    assert "\nThe fare for Pike was five dollars.\n" in words
    assert names() == ["book.md", "cover.png"]


@pytest.mark.parametrize(("limit", "file"), [(150_000, "out.m4b.work"), (600_000, "out.m4b:")])
def test_a_write_that_fails_leaves_no_output_and_the_next_run_goes_on(run, server, limit, file):
    """A limit on the size of files stands in for a full disk. A repeated text is stored once."""
    edit("It rained all day.", "It rained all day.\n\n" * 80 + "It cleared. " * 30)
    everything = run("-o", "clean.m4b")
    result = mynah(
        *("book", "book.md", "--url", server.url, "-o", "out.m4b", "--streams", 1),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert f"cannot write {Path.cwd() / file}" in one_error(result, 1)
    assert not any(name == "out.m4b" or "partial" in name for name in names())
    assert len(run()) < len(everything)
    assert Path("out.m4b").read_bytes() == Path("clean.m4b").read_bytes()
