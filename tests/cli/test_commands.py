import json
import select
import shlex
import subprocess
import sys

import pytest

from mynah_cluster import load
from tests.support.cluster import BOOK, MYNAH, eventually, mynah, one_error

# The link, which is never said, makes it long enough for a progress bar.
TEXT = f"Café opens\nnow.\n\nIt’s [late](https://example.org/{'a' * 200}).\n"


@pytest.fixture
def say(pocket_folder, tmp_path):
    return lambda *more, **options: mynah(
        "say", "--model", pocket_folder, *more, cwd=tmp_path, **options
    )


def test_an_argument_a_windows_file_and_standard_input_sound_the_same(say, tmp_path):
    (tmp_path / "in.txt").write_bytes(TEXT.replace("\n", "\r\n").encode("utf-16"))
    assert b"100%" in say(TEXT, "-o", "a.wav").stderr
    say("-f", "in.txt", "-o", "b.pcm")
    piped = say("-o", "-", input=TEXT.encode()).stdout
    samples = (tmp_path / "a.wav").read_bytes()[44:]
    assert any(samples)
    assert samples == (tmp_path / "b.pcm").read_bytes() == piped[44:]


def test_standard_input_is_spoken_as_it_arrives(pocket_folder):
    first, rest = "The gate is open for you now. Caf", "é opens at 6:00."
    model = load(pocket_folder)
    early = model.synthesize("The gate is open for you now.").pcm
    command = [*MYNAH, "say", "--model", pocket_folder, "-o", "-", "--format", "pcm"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        run.stdin.write(first.encode() + rest.encode()[:1])
        heard = b""
        while len(heard) < len(early) and select.select([run.stdout], [], [], 60)[0]:
            heard += run.stdout.read(len(early)) or pytest.fail("it stopped")
        assert heard == early
        heard += run.communicate(rest.encode()[1:])[0]
    assert heard == model.synthesize(first + rest).pcm


@pytest.mark.parametrize(
    ("data", "why"), [(b" \n", "text is empty"), (b"It is open.\nCaf\xe9.", "utf-8 text (line 2)")]
)
def test_bad_standard_input_keeps_the_old_file(say, tmp_path, data, why):
    (tmp_path / "old.wav").write_bytes(b"precious")
    assert why in one_error(say("-o", "old.wav", input=data), 1)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"old.wav": b"precious"}


@pytest.mark.parametrize(
    ("arguments", "code", "why"),
    [
        (["Hi", "--voice", "nobody"], 1, "choose from: alba, jean, marius"),
        (["Hi", "--temperature", 9], 78, "--temperature must be"),
        ([" "], 1, "text is empty"),
        (["-f", "absent.txt"], 1, "cannot read absent.txt"),
        (["Hi", "-o", "absent/a.wav"], 1, "cannot write absent/a.wav"),
        (["Hi", "-o", "new/"], 1, "Is a directory"),
        (["Hi", "-o", "/dev/full"], 1, "No space left"),
        (["Hi", "-o", "a.m4a"], 78, "cannot write .m4a"),
        (["Hi", "--subtitles", "a.txt"], 78, "--subtitles must end in .srt or .vtt"),
        (["Hi", "--subtitles", "absent/a.srt"], 1, "cannot write absent/a.srt"),
        (["Hi", "--flow-steps", 0], 78, "--flow-steps"),
    ],
)
def test_a_failure_names_its_cause_and_keeps_the_old_file(say, tmp_path, arguments, code, why):
    (tmp_path / "old.wav").write_bytes(b"precious")
    assert why in one_error(say("-o", "old.wav", *arguments), code)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"old.wav": b"precious"}


def test_an_interrupted_say_leaves_no_partial_file(pocket_folder, tmp_path):
    command = [*MYNAH, "say", BOOK, "--model", pocket_folder, "-o", tmp_path / "a.wav"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: any(path.stat().st_size for path in tmp_path.iterdir()))
        process.terminate()
    assert list(tmp_path.iterdir()) == []


def test_models_needs_no_network():
    listed = mynah("models", env={"HF_HUB_OFFLINE": "1"}, check=True).stdout.decode()
    assert all(name in listed for name in ("pocket/french_24l", "piper/en_US-ljspeech-medium"))


def test_bench_times_a_peer_in_the_same_rounds(pocket_folder):
    peer = "import sys\nfor n, _ in enumerate(sys.stdin): print(n, flush=True)"
    flags = "--rows", 2, "--rounds", 2, "--seconds", 0.2, "--cores", 1, "--json"
    flags += "--precision", "f32"  # the matmul limit is ONNX Runtime's
    command = shlex.join([sys.executable, "-c", peer])
    result = mynah("bench", "--model", pocket_folder, *flags, "--peer", command, check=True)
    ours, theirs = json.loads(result.stdout)["results"].values()
    assert theirs == {"rates": [1, 2], "costs": None}
    assert len(ours["rates"]) == 2
    assert 0 < max(ours["rates"]) < ours["costs"]["matmul_limit"]
    stages = ours["costs"]["ms_an_audio_second"]
    assert set(stages) == {"prefill", "backbone", "head", "codec", "outside the graphs"}
    assert min(stages.values()) > 0

    failed = mynah("bench", "--model", pocket_folder, *flags, "--peer", "false")
    assert "'peer' exited early" in one_error(failed, 1)
