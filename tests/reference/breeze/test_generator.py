"""Our Breeze against mlx-audio and qwen-tts, live. With -s, each stage's SNR is printed."""

import numpy as np
import pytest

from tests.support import breeze_parity as parity
from tests.support import breeze_stand_in
from tests.support.speech import load, snr


def test_the_recording_is_what_the_oracle_gives(breeze_folder):
    live, recorded = parity.live(breeze_folder), parity.recorded()
    assert live.keys() == recorded.keys()
    for name, trace in recorded.items():
        for stage, array in trace.items():
            pair = (np.nan_to_num(each, neginf=0) * 1.0 for each in (live[name][stage], array))
            assert snr(*pair) > 100, (name, stage)


@pytest.mark.parametrize("bug", parity.GRAPH_BUGS)
def test_a_planted_bug_is_caught(breeze_folder, bug, monkeypatch, tmp_path):
    stages, plant = parity.GRAPH_BUGS[bug]
    monkeypatch.setenv("MYNAH_CACHE", str(tmp_path))
    plant(monkeypatch)
    assert parity.stages_that_fail(load(breeze_folder, "f32"), parity.recorded()) >= set(stages)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    folder = breeze_stand_in.write(tmp_path_factory.mktemp("wide"), breeze_stand_in.WIDE)
    return folder, parity.live(folder)


@pytest.mark.parametrize(("precision", "least"), [("f32", 90), ("mixed", 50), ("int8", 28)])
def test_at_the_released_widths(wide, precision, least):
    folder, traces = wide
    engine = load(folder, precision, threads=2)
    for name, case in parity.CASES.items():
        results, agreeing = parity.teacher_forced(engine, case, traces, name)
        print(precision, name, {stage: round(db) for stage, db in results.items()}, agreeing)
        assert min(results.values()) > least
        assert agreeing == 1 or precision != "f32"
