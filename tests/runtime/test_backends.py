"""Every operator on every back end, and on every tile that this CPU runs, against NumPy."""

from itertools import pairwise

import numpy as np
import pytest

from mynah_cluster.runtime import layers
from mynah_cluster.runtime.backend import Feed, Stream, finished
from mynah_cluster.runtime.graph import Graph, Heads


def whole(program, inputs):
    return finished(program.run([Feed(inputs)]))[0]


def feeds(graph, inputs, ends):
    stream = Stream()
    for start, end in pairwise([0, *ends]):
        is_last = end == ends[-1]
        piece = {
            name: inputs[name][x.rate * start : None if is_last or x.is_vector else x.rate * end]
            for name, x in graph.inputs.items()
        }
        yield Feed(piece, stream, is_last)


def joined(pieces):
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def streamed(program, graph, inputs, ends):
    return joined([finished(program.run([feed]))[0] for feed in feeds(graph, inputs, ends)])


def convolutions(on):
    """Of odd shapes, in every form, each with something fused before it and after it."""
    rng, outputs = on.rng, {}
    for number, kind in enumerate(
        ["plain", "long", "long", "strided", "up", "up", "one", "causal"]
    ):
        inputs, columns = (int(each) for each in rng.integers(1, 90, 2))
        if kind == "long":
            inputs, columns = inputs + 40, columns + 40
        columns = 1 if kind == "one" else columns
        x = layers.leaky_relu(layers.sequence(f"x{number}", inputs, rate=48), 0.1)
        taps = int(rng.integers(5, 14) if kind == "long" else rng.integers(1, 6))
        stride, dilation, bias = (
            int(rng.integers(2, 5)),
            int(rng.integers(1, 6)),
            on.weight(columns),
        )
        if kind == "up":
            cut = int(rng.integers(0, taps + 1))
            weight = on.weight(inputs, columns, stride + taps)
            y = layers.conv_transpose(x, weight, bias, stride=stride, padding=(cut, taps - cut))
        elif kind == "strided":
            y = layers.conv(x, on.weight(columns, inputs, taps), bias, stride=stride)
        elif kind == "causal":
            y = layers.causal_conv(x, on.weight(columns, inputs, taps), bias, dilation)
        else:
            weight, dilation = on.weight(columns, inputs, taps), 1 if kind == "one" else dilation
            y = layers.conv(x, weight, bias, dilation=dilation)
        outputs[f"{kind}{number}"] = y * on.weight(columns) + 0.5
    deep = layers.sequence("deep", int(rng.integers(129, 200)))
    outputs["deep"] = layers.conv(deep, on.weight(21, deep.channels, 3), dilation=2)
    outputs["deep up"] = layers.conv_transpose(deep, on.weight(deep.channels, 64, 4), stride=2)
    large = layers.linear(deep, on.weight(130, deep.channels))
    outputs["large"] = layers.conv(layers.elu(large), on.weight(136, 130, 2))
    halves = layers.halves(layers.sequence("grouped", 38, rate=3))
    grouped = layers.concat(layers.clip(halves[0], -1, 0.5), halves[1])
    outputs["grouped"] = layers.grouped_upsample(grouped, on.weight(38, 1, 6), on.weight(19))
    outputs["joined"] = layers.conv(layers.concat(*halves[::-1]), on.weight(5, 38, 3))
    return Graph(**outputs)


def vocoder(on):
    """A normalised layer, a gated flow and an upsampling, with branches of different lags."""
    x, speaker = layers.sequence("x", 24), layers.vector("speaker", 5)
    x += layers.linear(layers.layer_norm(x, on.weight(24), on.weight(24)), on.weight(24, 24))
    kept, changed = layers.halves(layers.flip(x))
    gates = layers.conv(kept, on.weight(24, 12, 5)) + layers.linear(speaker, on.weight(24, 5))
    value, gate = layers.halves(gates)
    x = layers.concat(kept, changed - layers.tanh(value) * layers.sigmoid(gate))
    x = layers.conv_transpose(x, on.weight(24, 40, 32), stride=16, padding=(8, 8))
    branches = [
        x + layers.conv(layers.leaky_relu(x, 0.1), on.weight(40, 40, taps), dilation=dilation)
        for taps, dilation in ((3, 1), (7, 3), (11, 5))
    ]
    x = (branches[0] + branches[1] + branches[2]) / 3
    return Graph(audio=layers.tanh(layers.conv(x, on.weight(1, 40, 7))), early=gates)


def normalised_blocks(on):
    style, x = layers.vector("style", 19), layers.sequence("x", 19, rate=5)
    # A mean far from zero would spoil a variance that came from sums of squares.
    x = layers.instance_norm(x + np.float32([300] + [0] * 18), style, 1.0)
    x = layers.conv_transpose(x, on.weight(19, 70, 6), stride=3, padding=(2, 1))
    scale = layers.linear(style, on.weight(70, 19))
    x = layers.reflect(layers.instance_norm(x, scale, 0.0))
    for taps in (3, 11):
        h = layers.snake(layers.instance_norm(x, scale, scale), np.abs(on.weight(70)) + 0.2)
        x += layers.conv(h, on.weight(70, 70, taps), dilation=3)
    return Graph(y=x)


def test_convolutions_of_odd_shapes_whole_and_streamed(on):
    graph = convolutions(on)
    program = on.program(graph)
    assert not on.has_kernels or on.forms() >= {"DirectKernel", "FourierKernel"}
    for ends in ([1], [29], [1, 2, 9, 10, 23]):
        inputs = on.inputs(graph, ends[-1])
        on.check(graph, inputs, streamed(program, graph, inputs, ends))


def test_functions_over_their_whole_range(on):
    x = layers.sequence("x", 21)
    functions = layers.exp, layers.sigmoid, layers.tanh, layers.sin, layers.cos
    functions += layers.gelu, layers.exact_gelu, layers.silu
    graph = Graph(**{function.__name__: function(x) for function in functions})
    program = on.program(graph)
    for size in (1e-6, 1e-2, 1, 8):
        inputs = {"x": on.inputs(graph, 50)["x"] * np.float32(size)}
        outputs = whole(program, inputs)
        on.check(graph, inputs, outputs, least=95)
    extremes = whole(program, {"x": np.float32([[-1e4] * 21, [1e4] * 21])})
    assert extremes["tanh"][:, 0].tolist() == [-1, 1]
    assert extremes["sigmoid"][:, 0] == pytest.approx([0, 1], abs=1e-6)


@pytest.mark.parametrize("reach", [None, (2, 3)])
def test_an_encoder_with_bidirectional_attention(on, reach):
    heads = Heads(6, 20, positions=70, max_period=50, group=3)
    x = layers.depthwise_conv(layers.sequence("x", 21), on.weight(21, 1, 3), on.weight(21))
    qkv = layers.linear(layers.rms_norm(x, on.weight(21), 0.1), 9 * on.weight(200, 21))
    y = layers.bidirectional_attention(layers.rms_norm(qkv, on.weight(200), 0.1, 20), heads, reach)
    graph = Graph(y=y)
    program = on.program(graph)
    for frames in (1, 9, 70):
        inputs = on.inputs(graph, frames)
        on.check(graph, inputs, outputs := whole(program, inputs))
        assert on.all_same(whole(on.again(threads=3), inputs), outputs)
    with pytest.raises(ValueError, match="room for 70 frames"):
        whole(program, on.inputs(graph, 71))


def test_a_stream_gives_what_its_frames_determine_and_the_rest_at_its_end(on):
    graph = vocoder(on)
    program, inputs = on.program(graph), on.inputs(graph, 60)
    ends = [1, 2, 3, 20, 21, 59, 60]
    pieces = [finished(program.run([feed]))[0] for feed in feeds(graph, inputs, ends)]
    on.check(graph, inputs, joined(pieces))
    given = np.cumsum([len(piece["audio"]) for piece in pieces]) // 16
    assert 0 < program.lag < 8
    assert given.tolist() == [*(max(0, end - program.lag) for end in ends[:-1]), 60]


def test_no_byte_depends_on_the_batch_or_the_threads(on):
    graph = vocoder(on)
    program = on.program(graph)
    rows = [(on.inputs(graph, ends[-1]), ends) for ends in ([9, 30, 70], [2, 3, 4], [40, 41, 90])]
    alone = [streamed(program, graph, *row) for row in rows]
    for threads in (1, 2, 5):
        program = on.again(threads)
        batches = zip(*(feeds(graph, *row) for row in rows), strict=True)
        results = zip(*(finished(program.run(batch)) for batch in batches), strict=True)
        assert all(map(on.all_same, map(joined, results), alone))


def test_norms_over_a_whole_segment_in_slices_that_can_be_interleaved(on, monkeypatch):
    graph = normalised_blocks(on)
    program = on.program(graph)
    short, long = on.inputs(graph, 1), on.inputs(graph, 333)
    expected = whole(program, long)
    on.check(graph, long, expected, least=min(80, on.least_snr))
    on.check(graph, short, whole(program, short), least=min(70, on.least_snr))

    for module in ("schedule", "program"):
        monkeypatch.setattr(f"mynah_cluster.runtime.kernels.{module}.SLICE_COST", 3_000_000)
    program, slices = on.again(threads=3), 0
    work = program.run([Feed(long)])
    with pytest.raises(StopIteration) as stop:
        while True:
            next(work)
            slices += 1
            whole(program, short)
    assert on.all_same(stop.value.value[0], expected)
    assert slices > 20 or not on.has_kernels


@pytest.mark.parametrize(("taps", "rate", "channels"), [(5, 1, 96), (5, 1, 160), (11, 64, 96)])
def test_no_sum_overflows_and_quiet_input_keeps_its_precision(on, taps, rate, channels):
    """A sum is largest where the input is a multiple of the weights."""
    x = layers.sequence("x", channels, rate)
    spike = np.zeros((1, channels, taps), np.float32)
    spike[0, 0] = 1
    weight = np.concatenate([np.ones((62, channels, taps), np.float32), spike, -spike])
    graph = Graph(y=layers.conv(x, weight))
    program = on.program(graph)
    for row in (np.ones(channels), np.eye(channels)[0]):
        for signs in ([1, 1], [1, -1]):
            for size in (1e-3, -1, 10) if on.is_half else (1e-9, -1, 1e9):
                inputs = {"x": np.float32(np.tile(np.outer(signs, row) * size, (96, 1)))}
                on.check(graph, inputs, whole(program, inputs), least=45)
    assert not whole(program, {"x": np.zeros((64, channels), np.float32)})["y"].any()


def test_a_feed_of_the_wrong_shape_never_reaches_a_kernel(on):
    x, style = layers.sequence("x", 4, rate=2), layers.vector("style", 4)
    program = on.program(Graph(y=layers.instance_norm(x, style, 0.0)))
    good = {"x": np.ones((6, 4), np.float32), "style": np.ones((1, 4), np.float32)}
    for name, shape in (("x", (7, 4)), ("x", (6, 5)), ("x", (0, 4)), ("style", (2, 4))):
        with pytest.raises(ValueError, match=r"must have the shape|needs a frame"):
            whole(program, good | {name: np.ones(shape, np.float32)})
    ended = Feed(good)
    finished(program.run([ended]))
    for feed in (ended, Feed(good, is_last=False)):
        with pytest.raises(ValueError, match="cannot take a further piece"):
            finished(program.run([feed]))


def test_one_channel_stands_for_all_in_a_last_vector_of_one_lane(on):
    x, gain = layers.sequence("x", 17), layers.sequence("gain", 1)
    graph = Graph(
        norm=layers.layer_norm(x * gain),
        fused=layers.linear(x * gain, on.weight(33, 17)) * gain,
        picked=(x + gain)[5:6],
    )
    inputs = on.inputs(graph, 20)
    on.check(graph, inputs, whole(on.program(graph), inputs))


def test_a_feed_or_a_batch_may_have_nothing_to_compute(on):
    graph = Graph(y=layers.tanh(layers.sequence("x", 3)))
    program, inputs = on.program(graph), on.inputs(graph, 4)
    pieces = [*feeds(graph, inputs, [2, 2, 4, 5])]
    assert pieces[-1].is_last and not len(pieces[-1].inputs["x"])
    on.check(graph, inputs, joined([finished(program.run([feed]))[0] for feed in pieces]))
    assert finished(program.run([])) == []


def test_streams_whose_ends_are_cut_or_extended(on):
    x, longer = layers.sequence("x", 3, rate=2), layers.sequence("longer", 3, rate=2, extra=2)
    cut = layers.conv_transpose(x, on.weight(3, 3, 7), stride=3, padding=(2, 8))
    graph = Graph(
        cut=layers.conv(cut, on.weight(3, 3, 3)),
        unpadded=layers.conv(x, on.weight(3, 3, 7), padding=(0, 0)),
        joined=longer + layers.conv(x, on.weight(3, 3, 3), padding=(2, 2)),
    )
    inputs = on.inputs(graph, 12)
    on.check(graph, inputs, streamed(on.program(graph), graph, inputs, [1, 2, 3, 7, 12]))


def test_a_stream_whose_run_did_not_finish_takes_no_more(on):
    graph = Graph(y=layers.conv(layers.sequence("x", 3), on.weight(3, 3, 5)))
    program = on.program(graph)
    first, second = feeds(graph, on.inputs(graph, 8), [4, 8])
    with pytest.raises(ValueError, match="must have the shape"):
        finished(program.run([first, Feed({"x": np.ones((1, 2), np.float32)})]))
    with pytest.raises(ValueError, match="cannot take a further piece"):
        finished(program.run([second]))


def test_a_nan_never_becomes_a_number_and_stays_in_its_row(on):
    x = layers.sequence("x", 64, rate=48)
    graph = Graph(
        direct=layers.linear(x, on.weight(64, 64)),
        fourier=layers.conv(x, on.weight(64, 64, 11)),
        **{each.__name__: each(x) for each in (layers.exp, layers.sigmoid, layers.tanh)},
    )
    program, good, bad = on.program(graph), on.inputs(graph, 2), on.inputs(graph, 2)
    expected = whole(program, good)
    bad["x"][40, 3] = np.nan
    spoilt, spared = finished(program.run([Feed(bad), Feed(good)]))
    assert [name for name, y in spoilt.items() if not np.isnan(y[40, 3])] == []
    assert on.all_same(spared, expected)
    assert on.all_same(whole(program, good), expected)


def test_weights_of_another_float_type_are_converted(on):
    x, weight, bias = layers.sequence("x", 3), on.weight(4, 3, 3), on.weight(4)
    graph = Graph(
        plain=layers.conv(x, weight.astype(np.float64), bias.astype(np.float16)),
        up=layers.conv_transpose(x, weight.reshape(3, 4, 3), bias.astype(np.float64), stride=3),
    )
    inputs = on.inputs(graph, 9)
    on.check(graph, inputs, whole(on.program(graph), inputs))
