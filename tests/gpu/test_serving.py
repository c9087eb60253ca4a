"""The GPU's engine in a real cluster."""

import json
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from mynah_cluster.audio.pcm import from_pcm
from mynah_cluster.host import gpus
from tests.support.cluster import BOOK, eventually, mynah, one_error, serve
from tests.support.devices import BOTH
from tests.support.speech import load, say, snr, speak

TEXT = "The next train leaves from the second platform."


@pytest.mark.parametrize("device", BOTH)
def test_streams_side_by_side_are_close_to_f32(pocket_folder, device):
    flags = "--device", device, "--precision", "f16", "--workers", 1, "--slots", 6
    exact = load(pocket_folder, "f32")
    with serve("--model", pocket_folder, *flags, "--perf-mode", "fast", "--int8-kv") as cluster:
        with ThreadPoolExecutor(8) as pool:
            heard = list(pool.map(lambda seed: cluster.pcm(TEXT, seed=seed), range(8)))
        (worker,) = cluster.health()["workers"]
        assert (worker["device"], worker["precision"]) == (device, "f16")
        assert f"fused_depth does not apply to pocket/stand-in in f16 on {device}" in cluster.log
    for seed, pcm in enumerate(heard):
        assert snr(from_pcm(pcm), from_pcm(say(exact, speak(TEXT, seed=seed)))) > 35


@pytest.mark.parametrize("device", BOTH)
def test_a_worker_serves_more_than_1024_streams_at_once(pocket_folder, device):
    slots, (_, most_files) = 1030, resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= most_files < 2 * slots:
        pytest.skip("too few files may be open")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(2 * slots, most_files), most_files))
    flags = "--device", device, "--precision", "f16", "--workers", 1, "--heartbeat-timeout", 120
    flags += "--slots", slots, "--max-batch", slots
    request = {
        "input": "Go on, if you can, to the end. " * 50,
        "stream": True,
        "response_format": "pcm",
    }
    with serve("--model", pocket_folder, *flags) as cluster, ExitStack() as stack:
        for _ in range(slots - 1):
            stack.enter_context(cluster.connect(**request))
        eventually(lambda: cluster.active() == [slots - 1])
        heard = cluster.pcm(TEXT, seed=1, max_steps=3, stream=True)
        stack.close()
        eventually(lambda: cluster.active() == [0])
        assert cluster.metric("aborts_total") == cluster.metric("failures_total") == 0
    expected = say(load(pocket_folder, "f32"), speak(TEXT, seed=1, max_steps=3))
    assert snr(from_pcm(heard), from_pcm(expected)) > 35


@pytest.mark.parametrize("device", BOTH)
@pytest.mark.parametrize("fixture", ["magpie_folder", "breeze_folder", "piper_graph"])
def test_the_other_engines_serve_the_bytes_that_they_make_alone(fixture, device, request):
    model, text = request.getfixturevalue(fixture), "Go on."
    engine = load(model, "f16", device=device)
    flags = "--device", device, "--precision", "f16", "--workers", 1, "--slots", 4
    with serve("--model", model, *flags, "--perf-mode", "fast") as cluster:
        heard = cluster.pcm(text, seed=1, max_steps=3, sample_rate=engine.card.sample_rate)
        (worker,) = cluster.health()["workers"]
    assert (worker["device"], worker["precision"]) == (device, "f16")
    assert heard == say(engine, speak(text, seed=1, max_steps=3))


@pytest.mark.gpu
def test_a_gpu_worker_beside_a_cpu_worker(pocket_folder):
    flags = "--device", "cuda", "--workers", 1, "--slots", 6, "--cpu-workers", 1, "--cpu-slots", 2
    with serve("--model", pocket_folder, *flags) as cluster:
        workers = {each["device"]: each for each in cluster.health()["workers"]}
        on_gpu = psutil.Process(workers["cuda"]["pid"])
        assert on_gpu.environ()[gpus.VISIBLE] == gpus.own().uuid
        assert on_gpu.cpu_affinity() == sorted(workers["cuda"]["cpus"])
        with cluster.connect(input=BOOK), cluster.connect(input=BOOK):
            eventually(lambda: cluster.active() == [1, 1])
        eventually(lambda: cluster.active() == [0, 0])

        for replace in (on_gpu.kill, lambda: os.kill(cluster.process.pid, signal.SIGHUP)):
            before = {each["pid"] for each in cluster.health()["workers"]}
            replace()
            eventually(
                lambda before=before: any(
                    each["device"] == "cuda" and each["pid"] not in before
                    for each in cluster.health()["workers"]
                )
            )
            assert cluster.pcm(TEXT)


@pytest.mark.gpu
def test_more_slots_than_fit_are_refused(pocket_folder):
    hold = (
        "from mynah_cluster.host import gpus; import onnxruntime as o;"
        "import ctypes as c; size = gpus.own().free_bytes - (4 << 30); o.preload_dlls(cudnn=False);"
        "print(c.CDLL('libcudart.so.13').cudaMalloc(c.byref(c.c_void_p()), c.c_size_t(size)));"
        "input()"
    )
    command = [sys.executable, "-u", "-c", hold]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        try:
            assert other.stdout.readline() == b"0\n"
            flags = "--device", "cuda", "--workers", 1, "--slots", 1024, "--port", 0
            assert "GiB free; " in one_error(mynah("serve", "--model", pocket_folder, *flags), 1)
        finally:
            other.kill()


@pytest.mark.gpu
def test_cuda_graphs_change_no_byte(pocket_folder):
    flags = "--device", "cuda", "--compare", "--cuda-graphs", "--rows", 20, "--seconds", 0.2
    result = mynah("bench", "--model", pocket_folder, *flags, "--json", check=True)
    on = json.loads(result.stdout)["results"]["on, 20 rows"]
    assert (on["identical"], on["outputs"]) == (32, 32)
    assert on["peak_gpu_mb"] > 100
