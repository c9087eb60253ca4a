"""Every engine on the real CUDA provider's host code, which checks shapes and manages memory."""

import gc
import random

import pytest

from mynah_cluster.runtime.cuda import device, provider
from tests.support import stand_in
from tests.support.cuda_stand_in import counted, live_bytes
from tests.support.gpu_engines import (
    SEGMENTS,
    alike_rows,
    each_in_one_launch,
    every_form,
    run_schedule,
)
from tests.support.speech import load

MIB = 1 << 20
with_and_without_replays = pytest.mark.parametrize("more", [(), ("cuda_graphs",)], ids=str)


@pytest.fixture(autouse=True)
def _published_graphs_on_the_cpu(monkeypatch):
    """Kokoro's encoder needs cuDNN, which has no stand-in."""
    real = provider.open_published
    monkeypatch.setattr(provider, "open_published", lambda graph, _: real(graph, "cpu"))


@every_form
@with_and_without_replays
def test_nothing_is_allocated_or_captured_while_serving(form, more, request):
    engine = form.load(request, "cuda", more=more)
    with counted() as counts:
        run_schedule(engine, SEGMENTS * 2, random.Random(0), most_steps=3)
    assert (counts.allocations, counts.captures) == ([], 0)
    assert counts.graph_launches if more else counts.launches


@each_in_one_launch
@with_and_without_replays
def test_a_step_is_one_upload_and_one_download(form, more, request):
    engine = form.load(request, "cuda", more=more)
    rows = alike_rows(engine, 3)
    if "pocket" in form.fixture:  # whose first step also prefills
        engine.step(rows)
    with counted() as counts:
        engine.step(rows)
    assert (len(counts.uploads), len(counts.downloads)) == (1, 1)
    assert (counts.graph_launches, bool(counts.launches)) == ((1, False) if more else (0, True))


def test_new_keys_are_written_before_any_is_read(pocket_folder):
    """A prefill's tokens are separate sequences, which see each other only if this holds."""
    engine = load(pocket_folder, slots=2, device="cuda")
    rows = alike_rows(engine, 2)
    with counted() as counts:
        engine.step(rows)
    order = [name for name in counts.kernels if name in ("ReshapeAndCache", "PagedDecodeSplitKV")]
    assert order == ["ReshapeAndCache", "PagedDecodeSplitKV"] * 2 * stand_in.SMALL.layers


def test_a_slot_of_24_layers_takes_30_mib_and_the_estimate_holds(tmp_path, monkeypatch):
    folder, reserved = stand_in.write(tmp_path / "deep", stand_in.DEEP), []
    warm_up = device.DeviceContext.warm_up

    def record(context):
        reserved.append((context.state_bytes, context.estimate()))
        warm_up(context)

    monkeypatch.setattr(device.DeviceContext, "warm_up", record)
    gc.collect()
    before = live_bytes()
    engine = load(folder, slots=1024, device="cuda")
    used, [(state_bytes, estimate)] = live_bytes() - before, reserved
    del engine
    gc.collect()
    assert state_bytes / 1024 <= 30 * MIB
    assert used == pytest.approx(estimate.fixed + 1024 * estimate.a_slot, rel=0.02)
    assert used < 34 << 30
