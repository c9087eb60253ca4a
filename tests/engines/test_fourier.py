import numpy as np
import pytest

from mynah_cluster.runtime.onnx import fourier, sessions
from mynah_cluster.runtime.onnx.builder import Graph
from mynah_cluster.runtime.onnx.fourier import Tiling
from mynah_cluster.runtime.onnx.slots import SlottedSession
from tests.support.speech import snr

ROWS, CALLS = 3, 4


def convolved(x, weight, bias, dilation):
    """By the definition, in double precision. `x` is [rows, tokens, channels]."""
    tokens, kernel = x.shape[1], weight.shape[2]
    padded = np.pad(x.astype(np.float64), [(0, 0), ((kernel - 1) * dilation, 0), (0, 0)])
    taps = (padded[:, tap * dilation :][:, :tokens] @ weight[..., tap].T for tap in range(kernel))
    return sum(taps) + bias


def streamed(graph, x, steps, threads):
    session = SlottedSession(sessions.open_session(graph, threads), slots=len(x), output="y")
    calls = (x[:, start : start + steps] for start in range(0, x.shape[1], steps))
    feeds = ({"x": each.reshape(-1, x.shape[2])} for each in calls)
    results = [session.run(range(len(x)), steps, feed) for feed in feeds]
    return np.concatenate([each.reshape(len(x), steps, -1) for each in results], axis=1)


@pytest.mark.parametrize(
    ("tiling", "channels"),
    [
        pytest.param(Tiling(64, 11, 1, 16), 27, id="an even span"),
        pytest.param(Tiling(64, 7, 3, 11), 128, id="an odd span, at the widest batched matmul"),
        pytest.param(Tiling(32, 11, 5, 4), 216, id="more history than steps, and wide"),
        pytest.param(Tiling(16, 3, 5, 32), 5, id="tiles that mostly overhang"),
        pytest.param(Tiling(16, 7, 1, 16), 54, id="one tile"),
    ],
)
def test_tiles_convolve_exactly_and_alike_in_any_batch(tmp_path, tiling, channels):
    random = np.random.default_rng(0)
    weight = random.standard_normal((channels + 1, channels, tiling.kernel), np.float32)
    bias = random.standard_normal(channels + 1, np.float32)
    x = random.standard_normal((ROWS, CALLS * tiling.steps, channels), np.float32)
    graph = Graph(tmp_path / "conv.source")
    tokens = graph.input("x", ["tokens", channels])
    graph.output("y", fourier.tiled_conv(tokens, "history", tiling, weight, bias))
    sessions.compile_built(graph)

    together = streamed(tmp_path / "conv.onnx", x, tiling.steps, threads=2)
    assert snr(together, convolved(x, weight, bias, tiling.dilation)) > 120
    alone = streamed(tmp_path / "conv.onnx", x[-1:], tiling.steps, threads=1)
    assert np.array_equal(alone, together[-1:])
