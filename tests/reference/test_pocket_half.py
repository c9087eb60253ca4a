"""The GPU's graphs at their true size. The f32 engine, held to the reference, is the teacher."""

import numpy as np
import pytest

from mynah_cluster.engines.seam import Segment
from tests.support import stand_in
from tests.support.devices import BOTH
from tests.support.half import half_peaks, teacher_forced
from tests.support.speech import load


@pytest.fixture(scope="module", params=[stand_in.FULL, stand_in.DEEP], ids=["6", "24"])
def folder(request, tmp_path_factory):
    return stand_in.write(tmp_path_factory.mktemp("models") / "stand-in", request.param)


@pytest.mark.parametrize("device", BOTH)
@pytest.mark.parametrize(("perf", "least_db"), [((), 50), (("int8_kv",), 35)], ids=["off", "kv"])
def test_every_frame_is_close_to_f32(folder, device, perf, least_db):
    engine = load(folder, "f16", slots=1, device=device, perf=perf)
    figures = teacher_forced(load(folder, "f32"), engine)
    print(f"\nthe worst frame, in dB: {figures}")
    assert min(figures.values()) >= least_db


def test_no_value_comes_near_overflow(folder, monkeypatch):
    peak = np.max(half_peaks(folder, Segment("The ferry was late.", 0, seed=0), monkeypatch))
    print(f"\nthe largest half-precision value: {peak}")
    assert 1 < peak < np.finfo(np.float16).max / 100
