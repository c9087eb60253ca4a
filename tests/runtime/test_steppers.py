"""Steppers and depth loops on every back end and tile, against NumPy."""

from dataclasses import replace

import numpy as np
import pytest

from mynah_cluster.runtime import backend, depth, layers
from mynah_cluster.runtime.backend import finished
from mynah_cluster.runtime.graph import Deferred, Graph, Heads
from mynah_cluster.runtime.sampling import Draws, Sampling
from mynah_cluster.runtime.stepper import Prefix, StepSignature
from tests.support import twin
from tests.support.speech import snr

GROUPED = Heads(6, 16, positions=90, max_period=100, group=3)


def transformer(on, x, heads, count=2):
    width = x.channels
    for layer in range(count):
        qkv = layers.linear(layers.layer_norm(x), 2 * on.weight(heads.packed_channels, width))
        attended = layers.attention(qkv, heads, layer)
        x += layers.linear(attended, on.weight(width, attended.channels))
    return x


def run_whole(stepper, graph, inputs, cuts, slot=0):
    """Run one row in pieces of these numbers of frames."""
    prefix = finished(stepper.pack(inputs["prefix"])) if "prefix" in inputs else None
    stepper.start(slot, prefix, inputs.get("memory"))
    outputs = [
        stepper.run([slot], piece(graph, inputs, end - frames, end))
        for frames, end in zip(cuts, np.cumsum(cuts), strict=True)
    ]
    return {name: np.concatenate([each[name] for each in outputs]) for name in graph.outputs}


def piece(graph, inputs, start, end):
    return {name: inputs[name][start * x.rate : end * x.rate] for name, x in graph.inputs.items()}


def normal(on, shape):
    return on.rng.standard_normal(shape, np.float32)


def least_with_halves(on):
    return 95 if on.precision == "f32" else min(55, on.least_snr)


@pytest.mark.parametrize("window", [None, 21])
def test_attention_with_grouped_heads_rotary_positions_and_a_prefix(on, window):
    graph = Graph(y=transformer(on, layers.sequence("x", 21), replace(GROUPED, window=window)))
    stepper = on.stepper(graph)
    for prefix, cuts in ((35, [7, 1, 1, 33, 4]), (0, [1, 18, 2]), (16, [1] * 20), (1, [89])):
        inputs = on.inputs(graph, sum(cuts))
        if prefix:
            inputs["prefix"] = normal(on, stepper.signature.cache.of_length(prefix))
        on.check(graph, inputs, run_whole(stepper, graph, inputs, cuts), least_with_halves(on))
        if prefix:
            assert snr(stepper.cache(0)[..., :prefix, :], inputs["prefix"]) > 70
    with pytest.raises(ValueError, match="room for 90 positions"):
        stepper.run([0], on.inputs(graph, 1))


def test_an_int8_cache_is_close_and_is_read_back_at_its_own_scales(on):
    scales = on.rng.uniform(7, 9, (2, 2, 2, 1, 16)).astype(np.float32) / 127
    graph = Graph(y=transformer(on, layers.sequence("x", 21), replace(GROUPED, scales=scales)))
    stepper, inputs = on.stepper(graph), on.inputs(graph, 30)
    inputs["prefix"] = normal(on, stepper.signature.cache.of_length(19))
    outputs = run_whole(stepper, graph, inputs, [22, *[1] * 8])
    assert 28 < snr(outputs["y"], twin.evaluate(graph, inputs)["y"]) < 50
    levels = stepper.cache(0) / scales
    assert levels.shape[3] == 49 and levels == pytest.approx(levels.round(), abs=1e-4)


def codec_with_memory(on):
    """Every kind of layer that keeps state: a ring of keys, a memory and convolutions' inputs."""
    x = layers.grouped_upsample(layers.sequence("x", 44), on.weight(44, 1, 6), on.weight(22))
    x = transformer(on, x, Heads(2, 16, positions=400, max_period=10_000, window=13), count=1)
    queries, bias = layers.linear(x, on.weight(10, 22)), layers.sequence("bias", 32, rate=3)
    first, alignment = layers.cross_attention(queries, 32, 0, bias)
    second, _ = layers.cross_attention(queries + first, 32, 1)
    x += layers.linear(second, on.weight(22, 10))
    x = layers.conv_transpose(layers.elu(x), on.weight(22, 60, 16), stride=8, padding=(0, 8))
    x += layers.causal_conv(layers.elu(x + 1), on.weight(60, 60, 11), on.weight(60), dilation=3)
    down = layers.conv(x, on.weight(7, 60, 8), stride=4, padding=(4, 0))
    return Graph(audio=layers.causal_conv(x, on.weight(1, 60, 3)), down=down, alignment=alignment)


def test_rows_that_come_and_go_give_their_own_bytes_on_any_number_of_threads(on):
    graph, runs = codec_with_memory(on), 9
    stepper, rows = on.stepper(graph, frames=2), []
    for length in (32, 1, 17, 16, 5, 9, 30):
        memory = normal(on, stepper.signature.memory.of_length(length))
        rows.append(on.inputs(graph, 2 * runs) | {"memory": memory})
    alone = [run_whole(stepper, graph, row, [2] * runs) for row in rows]
    for row, outputs in zip(rows[:3], alone, strict=False):
        on.check(graph, row, outputs, min(90, least_with_halves(on)))

    for stepper in (on.stepper_again(threads) for threads in (1, 3)):
        slots, done = on.rng.permutation(9)[: len(rows)], np.zeros(len(rows), int)
        for slot, row in zip(slots, rows, strict=True):
            stepper.start(slot, memory=row["memory"])
        while len(unfinished := np.flatnonzero(done < runs)):
            chosen = on.rng.permutation(unfinished)[: on.rng.integers(1, 8)]
            pieces = [piece(graph, rows[n], 2 * done[n], 2 * done[n] + 2) for n in chosen]
            batch = {name: np.vstack([each[name] for each in pieces]) for name in graph.inputs}
            for name, together in stepper.run(slots[chosen], batch).items():
                for n, own in zip(chosen, np.split(together, len(chosen)), strict=True):
                    assert on.same(own, np.split(alone[n][name], runs)[done[n]])
            done[chosen] += 1


@pytest.mark.parametrize("int8", [False, True])
def test_a_linear_layer_at_any_width_of_batch_and_at_its_extremes(on, int8):
    x, weight = layers.sequence("x", 1030), on.weight(139, 1030)
    weight[:3] = np.stack([np.ones(1030), -np.ones(1030), np.eye(1030)[5]]) / 30
    graph = Graph(y=layers.linear(x, weight, int8=int8))
    stepper = on.stepper(graph)
    inputs = on.inputs(graph, 72)
    # A sum is largest where the input is a multiple of the weights.
    extreme = 10 if on.is_half else 1e9
    inputs["x"][:6] = [
        weight[0] * extreme,
        weight[1],
        weight[2],
        weight[3] / extreme,
        weight[4],
        [0] * 1030,
    ]
    inputs["x"][6, 600] = np.nan
    together = stepper.run(range(9), inputs)["y"]
    expected, least = twin.evaluate(graph, inputs)["y"], 35 if int8 else on.least_snr
    assert all(snr(together[n], expected[n]) > least for n in (*range(5), 7, 71))
    assert not together[5].any() and np.isnan(together[6]).all()
    for rows in range(1, 10):
        own = stepper.run(range(rows), {"x": inputs["x"][7 : 7 + rows]})["y"]
        assert on.same(own, together[7 : 7 + rows])


def test_rms_norms_frequencies_of_ones_own_and_a_convnext_block(on):
    heads = Heads(4, 16, positions=30, group=2, frequencies=(2, 0.9, 0.5, 0.3, 0.1, 0.1, 0.01, 0))
    x, weight = layers.sequence("x", 21), on.weight(heads.packed_channels, 21)
    qkv = layers.linear(layers.rms_norm(x, on.weight(21), 0.1), Deferred(weight.shape, weight.copy))
    qkv = layers.concat(layers.rms_norm(qkv[:96], on.weight(96), 0.1, size=16), qkv[96:])
    x = layers.conv_transpose(layers.attention(qkv, heads, 0), on.weight(64, 19, 2), stride=2)
    x = layers.depthwise_conv(x + 1, on.weight(19, 1, 7), on.weight(19))
    graph = Graph(y=layers.exact_gelu(x))
    inputs = on.inputs(graph, 9)
    outputs = run_whole(on.stepper(graph), graph, inputs, [1] * 9)
    on.check(graph, inputs, outputs, least_with_halves(on))


@pytest.mark.parametrize("prompt", [1, 2])
def test_a_fused_depth_loop_samples_the_same_codes(on, tmp_path, prompt):
    codes, vocabulary, width = 3, 45, 24
    weights = on.weight(codes, vocabulary, 32) * 4
    weights[:, 7] = weights[:, 9] = weights[:, 8]  # ties, at the k-th best and at the best
    x = layers.linear(layers.sequence("embedded", width), on.weight(32, width))
    body = transformer(on, x, Heads(2, 16, prompt + codes - 1, max_period=9), count=1)

    def head(number):
        return Graph(logits=layers.linear(depth.guided(32), weights[number]))

    model = depth.DepthModel(Graph(hidden=body), head, codes, vocabulary, prompt)
    tables = depth.DepthTables(normal(on, (codes, vocabulary, width)), normal(on, (codes, width)))
    depth.compile_stepwise(on.precision, model, tmp_path / "parts")
    backend.compiler(on.precision).compile_fused_depth(model, tmp_path / "fused")
    with on.loading():
        stepwise = depth.StepwiseDepth(on.precision, tmp_path / "parts", tables, 5, 1)
        fused = backend.load_fused_depth(
            on.precision, tmp_path / "fused", tmp_path / "parts", tables, 5, 2
        )
    seen = set()
    settings = [0, 0.5, 50], [1, 2, 5, 44, 45, 99], [0, 0.3, 0.9, 1], [None, None, 0.5, 4]
    for count in on.rng.integers(1, 6, 90):
        *chosen, scales = (on.rng.choice(each, count).tolist() for each in settings)
        samplings = [Sampling(t, k, on.rng, p) for t, k, p in zip(*chosen, strict=True)]
        banned = np.where(on.rng.random((count, vocabulary)) < 0.2, -np.inf, 0).astype(np.float32)
        draws, guidance = Draws.of(samplings, banned, codes), depth.Guidance.of(scales)
        hidden = normal(on, (guidance.rows * prompt, width))
        expected = stepwise.sample(hidden, draws, guidance)
        assert fused.sample(hidden, draws, guidance).tolist() == expected.tolist()
        seen |= set(expected.ravel())
    assert len(seen) > 40
    with pytest.raises(ValueError, match="does not have 46 logits"):
        depth.compile_stepwise(on.precision, replace(model, vocabulary=46), tmp_path / "wrong")


def test_what_does_not_fit_never_reaches_a_kernel(on):
    graph = Graph(y=transformer(on, layers.sequence("x", 21), GROUPED, count=1))
    stepper = on.stepper(graph)
    for rows, shape in ((1, (1, 20)), (2, (3, 21)), (1, (0, 21))):
        with pytest.raises(ValueError, match="must have the shape"):
            stepper.run(range(rows), {"x": np.ones(shape, np.float32)})
    for shape in ((1, 2, 2, 91, 16), (1, 2, 2, 0, 16), (2, 2, 2, 5, 16)):
        with pytest.raises(ValueError, match="do not fit"):
            finished(stepper.pack(np.ones(shape, np.float32)))
    if on.precision != "f32":
        packed = finished(stepper.pack(np.ones((1, 2, 2, 5, 16), np.float32))).packed
        with pytest.raises(ValueError, match="packed for another graph"):
            stepper.start(0, Prefix(packed, positions=17))


@pytest.mark.parametrize(
    ("misfit", "why"),
    [
        (lambda x: layers.conv(x, np.ones((4, 48, 3), np.float32)), "must be causal"),
        (lambda x: layers.bidirectional_attention(x, Heads(1, 16, 9)), "must be causal"),
        (lambda x: x + layers.vector("style", 48), "no vectors"),
        (lambda x: layers.attention(x, Heads(1, 16, 9), layer=1), "numbered from 0"),
    ],
)
def test_a_graph_that_cannot_step_is_refused(misfit, why):
    with pytest.raises(ValueError, match=why):
        StepSignature.of(Graph(y=misfit(layers.sequence("x", 48))), frames=1)
