import numpy as np
import pytest

from mynah_cluster.runtime.onnx import layers, sessions
from mynah_cluster.runtime.onnx.builder import Graph
from tests.support.speech import snr

RNG = np.random.default_rng(0)


def compiled(tmp_path, layer, weight):
    graph = Graph(tmp_path / "layer.source")
    graph.output("y", layer(graph.input("x", ["tokens", weight.shape[1]]), weight))
    graph.path.write_bytes(graph.serialize())
    sessions.compile_graph(graph.path, tmp_path / "layer.onnx")
    session = sessions.open_session(tmp_path / "layer.onnx", threads=1)
    return lambda x: session.run(None, {"x": x})[0]


@pytest.mark.parametrize("layer", [layers.linear, layers.int8_linear])
@pytest.mark.parametrize("shape", [(1024, 4096), (1536, 512), (32, 512), (1, 1024)])
def test_a_tokens_result_is_the_same_in_any_batch_at_full_width(tmp_path, layer, shape):
    run = compiled(tmp_path, layer, RNG.standard_normal(shape, np.float32))
    x = RNG.standard_normal((33, shape[1]), np.float32) * RNG.uniform(0.01, 100, (33, 1)).astype(
        "f"
    )
    whole = run(x)
    for tokens in (1, 2, 3, 4, 7, 16):
        assert np.array_equal(run(x[-tokens:]), whole[-tokens:])


def test_int8_is_close_does_not_saturate_and_survives_zeros(tmp_path):
    weight = RNG.standard_normal((256, 1024), np.float32)
    weight[0], weight[1] = 1, 0
    x = RNG.standard_normal((8, 1024), np.float32)
    x[0], x[1] = 1, 0
    y = compiled(tmp_path, layers.int8_linear, weight)(x)
    assert snr(y[2:], x[2:] @ weight.T) > 37
    assert y[0, 0] == pytest.approx(1024)
    assert not y[1].any()


@pytest.mark.parametrize("tokens", [1, 2, 7, 32])
def test_int8_does_not_saturate_on_the_largest_activations(tmp_path, tokens):
    weight = RNG.standard_normal((64, 512), np.float32)
    weight[:, 1::2] = weight[:, ::2]  # every pair of neighbours pulls the same way
    x = np.sign(weight[:tokens])
    y = compiled(tmp_path, layers.int8_linear, weight)(x)
    assert np.diag(y) == pytest.approx(np.abs(weight[:tokens]).sum(axis=1), rel=0.005)
