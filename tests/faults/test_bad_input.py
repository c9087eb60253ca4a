"""Every kind of bad input, in a loop, beside listeners. benchmarks/bad_input.py has the timing."""

import pytest

from mynah_cluster.qualify.bank import TEXTS
from tests.support.bad_load import bad_inputs
from tests.support.cluster import eventually, megabytes, serve
from tests.support.faults import checked_load


@pytest.mark.parametrize("model", ["pocket_folder", "piper_graph"])
def test_listeners_get_the_same_bytes_and_no_process_grows_or_restarts(model, request, tmp_path):
    listeners = [{"input": text, "stream": True} for text in TEXTS[:4]]
    flags = "--model", request.getfixturevalue(model), "--wyoming-port", 0, "--data-dir", tmp_path
    with serve(*flags, "--workers", 1, "--max-streams", 4, "--quiet") as cluster:
        family, readings = cluster.descendants(), []
        for _ in range(2):
            with checked_load(cluster, listeners, streams=2) as checked:
                for send in bad_inputs():
                    send(cluster)
            assert len(checked) > len(listeners)
            eventually(lambda: not any(cluster.active()))
            readings.append(megabytes(family))
        assert cluster.metric("restarts_total") == cluster.metric("failures_total") == 0
    print("\nMB of each process, after each round:", *readings, sep="\n")
    assert all(second - first < 25 for first, second in zip(*readings, strict=True))
