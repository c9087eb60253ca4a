import resource
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from mynah_cluster import load
from mynah_cluster.cli import qualify
from mynah_cluster.cli.main import main
from mynah_cluster.cli.verify import show
from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.errors import MynahError
from mynah_cluster.host import machine
from mynah_cluster.profiles import files, schema
from mynah_cluster.qualify import report, soak, verify
from mynah_cluster.qualify.search import Trial, candidate_shapes, search
from mynah_cluster.qualify.tally import Tally
from mynah_cluster.qualify.timeline import response_timing
from mynah_cluster.qualify.trials import Trials, widths
from mynah_cluster.qualify.verdict import Verdict
from tests.support.cluster import mynah, one_error


def searched(holds, over_time=1.0, room=10**6, **more):
    """`holds` is the most streams that a shape carries in a screen, by its threads."""
    trials = []

    def measure(trial):
        trials.append(trial)
        if trial.streams > room:
            return None
        most = holds[trial.threads] * (over_time if trial.seconds == 1800 else 1)
        verdict = Verdict.GOOD if trial.streams <= most else Verdict.MARGINAL
        return SimpleNamespace(verdict=verdict, figures=SimpleNamespace(throughput=1.2 * most))

    return search(candidate_shapes(8), measure, 120, 1800, **more), trials


def test_the_best_shape_is_soaked_and_a_worse_one_costs_one_screen():
    best, trials = searched({1: 30, 2: 38, 4: 20})
    assert best == trials[-1] == Trial(4, 2, 38, 1800)
    assert sum(trial.threads == 4 for trial in trials) == 1
    assert len(trials) < 15


def test_a_ceiling_ends_the_search():
    _, trials = searched({1: 30, 2: 38, 4: 20}, ceiling=20)
    assert trials == [Trial(8, 1, 8, 120), Trial(8, 1, 20, 120), Trial(8, 1, 20, 1800)]


@pytest.mark.parametrize(("holds", "found"), [(100, 100), (1000, 1000), (10**5, 8 * 8192)])
def test_with_no_ceiling_only_the_most_slots_end_the_search(holds, found):
    best, _ = searched({1: holds, 2: 0, 4: 0})
    assert 0.95 * found <= best.streams <= found


@pytest.mark.parametrize("start", [27, 30, 33, 300])
def test_a_first_guess_may_be_too_low_or_too_high(start):
    best, trials = searched({1: 30, 2: 0, 4: 0}, start=start)
    screens = [trial.streams for trial in trials if (trial.threads, trial.seconds) == (1, 120)]
    assert (screens[0], best.streams) == (start, 30)
    assert len(screens) <= 5


@pytest.mark.parametrize("start", [None, 5000])
def test_the_search_stays_within_the_slots_that_fit(start):
    best, _ = searched({1: 3000, 2: 0, 4: 0}, room=300, start=start)
    assert 285 <= best.streams <= 300


def test_a_server_that_cannot_start_has_no_room_unless_it_has_the_fewest_slots(tmp_path, capsys):
    missing = schema.Model(name=str(tmp_path / "missing"), precision="int8")
    trials = Trials(machine.detect(), missing, "fingerprint", tmp_path)
    assert trials.measure(Trial(1, 1, streams=17, seconds=1)) is None
    assert "no room for 17 stream(s)" in capsys.readouterr().out
    with pytest.raises(MynahError, match="exited with 78 before it was ready"):
        trials.measure(Trial(1, 1, streams=16, seconds=1))


def test_a_gpus_model_is_verified_in_another_process(pocket_folder, capfd):
    prepared = registry.prepare(str(pocket_folder), ModelOptions())
    problems = qualify._in_a_child(partial(show, [prepared], None, listen=False))
    assert "in int8 it has no quiet pauses" in problems
    assert "sentences that stop" in capfd.readouterr().out


def test_slots_and_batches_grow_with_the_load():
    assert widths(4, workers=2) == {"slots": 16, "max_batch": 8}
    assert widths(25, workers=2) == {"slots": 16, "max_batch": 13}
    assert widths(101, workers=2) == {"slots": 51, "max_batch": 51}


def test_a_failed_soak_steps_down():
    best, trials = searched({1: 20, 2: 0, 4: 0}, over_time=0.85)
    assert [trial.streams for trial in trials if trial.seconds == 1800] == [20, 18, 17]
    assert best.streams == 17


def test_fewer_streams_than_workers_and_none_at_all():
    assert searched({1: 3, 2: 0, 4: 0})[0].streams == 3
    assert searched({1: 0, 2: 0, 4: 0})[0] is None


def test_an_interrupted_qualification_resumes_and_writes_a_valid_profile(
    pocket_folder, tmp_path, monkeypatch, caplog
):
    """The servers are real. The soaks are scripted, since a level's verdict depends on the host."""
    soaks = []

    def scripted(asked):
        soaks.append((asked.streams, asked.seconds))
        if len(soaks) == 2:
            raise KeyboardInterrupt
        gap = 0.25 if asked.streams <= 2 else 2
        timings = [
            response_timing(n, [(n + 0.1, 0.5), (n + 0.1 + gap, 1)], n + 0.1 + gap)
            for n in range(30)
        ]
        subject = report.Subject(url=asked.url, model="m", voices=("a",), weights="stand-in")
        return report.build(Tally(timings), asked.seconds, asked.streams, subject, asked.gates)

    monkeypatch.setattr(soak, "run", scripted)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("mynah_cluster.logs.configure", lambda *_: None)
    monkeypatch.setattr(verify, "whisper", lambda: None)
    monkeypatch.setattr("mynah_cluster.qualify.search.candidate_shapes", lambda _: [(1, 1)])
    output = tmp_path / "host.toml"
    command = ["qualify", "--model", str(pocket_folder), "-o", str(output)]
    assert (main(command), output.exists()) == (130, False)
    assert main(command) == 0
    assert soaks == [(1, 120), (2, 120), (2, 120), (3, 120), (2, 1800)]

    profile = files.read(output)
    assert (profile.status, profile.earned_streams) == ("screened", 2)
    assert profile.evidence.verify == "failed"
    caplog.clear()
    assert main(["profile", "validate", "--fingerprint", str(output)]) == 0
    assert "may be wrong" not in caplog.text
    output.write_text(output.read_text().replace("flow_steps = 1", "flow_steps = 2"))
    assert main(["profile", "validate", "--fingerprint", str(output)]) == 0
    assert "other weights, code or CPU instructions" in caplog.text
    assert main(command) == 78, "it must not overwrite a profile"


def test_verify_passes_real_speech(piper_graph):
    result = mynah("verify", piper_graph, "--no-listen")
    assert (result.returncode, b"8 of 8" in result.stdout) == (0, True)


def test_verify_fails_a_stand_in_in_both_precisions(pocket_folder):
    message = one_error(mynah("verify", pocket_folder, "--no-listen"), 1)
    assert all(f"in {each} it has no quiet pauses" in message for each in ("int8", "f32"))


def test_verify_transcribes_the_audio_that_a_server_would_send(pocket_folder, monkeypatch):
    text, clips = "Dr. Oak has 2. Go on then.", []
    monkeypatch.setitem(verify.SENTENCES, "en", (text,))
    monkeypatch.setattr(verify.soxr, "resample", lambda clip, *_: clip)
    model = registry.prepare(str(pocket_folder), ModelOptions())
    verify.examine(model, 0, 1, lambda clip, _: clips.append(clip) or "")
    assert np.array_equal(clips[0], load(pocket_folder).synthesize(text, seed=0, voice=0).samples)


def test_the_floor_and_the_word_error_rate():
    noise = np.random.default_rng(0).standard_normal(48_000).astype(np.float32) / 10
    noise[:12_000] /= 100
    assert verify.floor_db(noise, 24_000) == pytest.approx(-40, abs=1)
    assert verify.word_error_rate(["One two, three.", "Four"], ["one three", "for more"]) == 0.75


@pytest.mark.parametrize(
    ("reference", "transcript", "rate"),
    [
        ("早上会下雨。", "早上 下雪", 2 / 5),
        ("朝は雨です。", "朝は飴です", 1 / 5),
        ("सुबह बारिश होगी।", "सुबह बारिश होगा", 1 / 3),
        ("Don't go.", "", 1),
    ],
)
def test_what_counts_as_a_word_in_each_script(reference, transcript, rate):
    assert verify.word_error_rate([reference], [transcript]) == rate


def test_doctor_names_the_kernels_and_what_to_fix():
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))

    shown = mynah("doctor", preexec_fn=few_files, check=True).stdout.decode()
    assert all(part in shown for part in ("CPUExecutionProvider", "GMAC/s", "Only 512 files"))
