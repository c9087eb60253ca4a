"""The importer on small graphs: the patterns of Piper's exports, and what it must refuse."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

from mynah_cluster.runtime import layers
from mynah_cluster.runtime.graph import Graph
from mynah_cluster.runtime.onnx.importer import NotCoveredError, imported
from tests.support import twin
from tests.support.speech import snr

CHANNELS, FRAMES = 6, 6  # equal, so that taking one axis for the other breaks no shape
WEIGHTS = {
    "w1": (6, 6, 1),
    "w3": (6, 6, 3),
    "w4": (6, 6, 4),
    "to_mono": (1, 6, 3),
    "grouped": (6, 3, 1),
    "planar": (6, 6, 1, 1),
    "flat": (6,),
    "column": (6, 1),
    "gains": (6, 1, 1),
    "scalar": (),
    "four_axes": (1, 1, 1, 1),
}
INTEGERS = {
    "i0": [0],
    "i1": [1],
    "i2": [2],
    "i3": [3],
    "m1": [-1],
    "m2": [-2],
    "end": [2**63 - 1],
    "beginning": [1 - 2**63],
    "sizes": [2, 4],
    "too_few": [2, 2],
    "starts": [0, 2],
    "ends": [2**63 - 1, 5],
}

COVERED = {
    "dilated": "y = Conv<dilations=[2], pads=[2, 2], group=1, kernel_shape=[3]>(x, w3, flat)",
    "unpadded, with no bias": "y = Conv(x, w3)",
    "padded on one side": "y = Conv<pads=[2, 0]>(x, w3)",
    "upsampling": "y = ConvTranspose<strides=[2], pads=[1, 1]>(x, w4, flat)",
    "output padding": "y = ConvTranspose<strides=[2], pads=[1, 1], output_padding=[1]>(x, w3)",
    "shared weights": "b = Identity(flat) y = Conv(x, w1, b)",
    "weight norm": "n = ReduceL2<axes=[1, 2]>(w3) v = Div(w3, n) w = Mul(v, gains) y = Conv(x, w)",
    "gate": """a = Slice(x, i0, i3, i1, i1) b = Slice(x, i3, end, i1, i1)
        t = Tanh(a) s = Sigmoid(b) y = Mul(t, s)""",
    "computed bounds": """c = Constant<value=int64 {3}>() e = Unsqueeze(c, i0)
        y = Slice(x, i0, e, i1)""",
    "speaker": """c = Conv(g, w1, flat) s = Slice(c, i3, end, i1) h = Slice(x, i0, i3, i1)
        y = Add(h, s)""",
    "zeros like": "s = Shape(x) z = ConstantOfShape<value=float[1] {0}>(s) y = Add(z, x)",
    "twos like": "s = Shape(x) z = ConstantOfShape<value=float[1] {2}>(s) y = Sub(z, x)",
    "coupling": """a, b = Split<axis=1>(x) s = Shape(a) z = ConstantOfShape(s) n = Neg(z) e = Exp(n)
        d = Sub(b, a) p = Mul(d, e) m = Mul(p, mask) y = Concat<axis=1>(a, m)""",
    "flip": "y = Slice(x, m1, beginning, i1, m1)",
    "all positions": "y = Slice(x, i0, end, i2, i1)",
    "slice with no axes": "y = Slice(x, starts, ends)",
    "axis from the end": """a, b = Split<axis=-2>(x, sizes) c = Concat<axis=-2>(b, a)
        y = Slice(c, i1, m1, m2)""",
    "prior": "e = Exp(x) n = Neg(x) p = Mul(e, scalar) q = Div(n, column) y = Add(p, q)",
    "one over": "e = Exp(x) y = Div(mask, e)",
    "slopes": """a = LeakyRelu<alpha=0.1>(x) b = LeakyRelu(x) c = Relu(x) d = Mul(a, b)
        y = Sub(d, c)""",
    "cast": "y = Cast<to=1>(x)",
    "audio": "a = Conv<pads=[1, 1]>(x, to_mono) y = Unsqueeze(a, i1)",
    "squeezed audio": "a = Conv<pads=[1, 1]>(x, to_mono) y = Squeeze(a, i1)",
}
OTHER_OPSETS = [
    (9, "y = Slice<starts=[1], ends=[4], axes=[1]>(x)"),
    (11, "a, y = Split<axis=1, split=[2, 4]>(x)"),
    (11, "a = Conv(x, to_mono) y = Unsqueeze<axes=[1]>(a)"),
    (18, "a = Slice(x, i1, end, i1) b, y = Split<axis=1, num_outputs=2>(a)"),
]
REFUSED = [
    ("y = Softsign(x)", "Softsign node '': it has no kernel"),
    ("y = other.Tanh(x)", "it is from other"),
    ("y = Conv(x, w1, lost)", "nothing makes 'lost'"),
    ("y = Conv<group=2>(x, grouped)", "groups"),
    ('y = Conv<auto_pad="SAME_UPPER">(x, w3)', "automatic padding"),
    ("y = Conv(x, planar)", "weights of the shape"),
    ("y = Conv(x, g)", "not constant"),
    ("y = Conv<strides=[0]>(x, w1)", "Conv node"),
    ("y = ConvTranspose<dilations=[2]>(x, w3)", "a dilation"),
    ("y = ConvTranspose<strides=[2], output_shape=[12]>(x, w4)", "a fixed length"),
    ("y = Add(x, flat)", "a constant of the shape"),
    ("y = Add(x, gains)", "a constant of the shape"),
    ("y = Add(x, four_axes)", "a constant of the shape"),
    ("y = Add<broadcast=1, axis=0>(x, column)", "no kernel"),
    ("a = Conv(x, w3) y = Add(a, x)", "different lengths"),
    ("y = LeakyRelu<alpha=2.0>(x)", "slope"),
    ("y = Cast<to=7>(x)", "no kernel"),
    ("y = Slice(x, i1, end, i2)", "another axis"),
    ("y = Slice(x, m1, beginning, m1, m1)", "another axis"),
    ("y = Slice(x, i0, end, i1, i2)", "not a run"),
    ("y = Concat<axis=2>(x, x)", "no kernel"),
    ("y = Concat(x, x)", "Concat node"),
    ("y = Concat<axis=1>(x, column)", "joins a constant"),
    ("a, y = Split<axis=2>(x)", "no kernel"),
    ("a, y = Split<axis=1>(x, too_few)", "4 channels in all"),
    ("a = Conv(x, to_mono) b = Unsqueeze(a, i1) y = Concat<axis=-2>(b, b)", "Unsqueeze node"),
    ("s = Shape(x) n = Gather(s, i2) f = Cast<to=1>(n) y = Div(x, f)", "number of positions"),
    ("s = Shape<start=2>(x) z = ConstantOfShape(s) y = Add(x, z)", "Shape node"),
    ("m = Neg(mask) n = ReduceSum(m) y = Div(x, n)", "number of positions"),
    ("n = RandomUniform<shape=[1]>() y = Add(x, n)", "noise"),
    ("c = Gather(i1, i3) y = Slice(x, i0, c, i1)", "Gather node"),
    ("y = Neg(column)", "does not depend on its input"),
    ("z = Neg(x)", "does not depend on its input"),
]


def model_of(nodes, opset=15):
    """A graph from a sequence `x`, a speaker's vector `g` and a `mask` of ones, to `y`."""
    model = parser.parse_model(
        f'<ir_version: 8, opset_import: ["": {opset}]>'
        f"small (float[1, 6, T] x, float[1, 6, 1] g, float[1, 1, T] mask) => () {{ {nodes} }}"
    )
    rng = np.random.default_rng(0)
    known = {name: np.float32(rng.normal(size=shape)) for name, shape in WEIGHTS.items()} | INTEGERS
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.array(known[name]), name) for name in used & known.keys()
    )
    model.graph.output.append(helper.make_tensor_value_info("y", TensorProto.FLOAT, None))
    return model


def in_layers(model):
    x, g = layers.sequence("x", CHANNELS), layers.vector("g", CHANNELS)
    return Graph(y=imported(model, {"x": x, "g": g, "mask": np.ones((1, 1, 1), np.float32)}))


def check(model):
    rng = np.random.default_rng(1)
    x, g = (rng.standard_normal((1, CHANNELS, length), np.float32) for length in (FRAMES, 1))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    (expected,) = session.run(None, {"x": x, "g": g, "mask": np.ones((1, 1, FRAMES), np.float32)})
    actual = twin.evaluate(in_layers(model), {"x": x[0].T, "g": g[0].T})["y"]
    assert snr(actual.T, expected.reshape(-1, expected.shape[-1])) > 110


@pytest.mark.parametrize("pattern", COVERED)
def test_a_pattern_gives_what_onnx_runtime_gives(pattern):
    check(model_of(COVERED[pattern]))


@pytest.mark.parametrize(("opset", "nodes"), OTHER_OPSETS)
def test_the_forms_of_other_opsets(opset, nodes):
    check(model_of(nodes, opset))


def test_an_operand_that_is_left_out_takes_its_default():
    model = model_of("y = Slice(x, starts, ends)")
    model.graph.node[0].input.extend(["", ""])
    check(model)


def test_the_mask_and_the_flows_unit_scale_cost_nothing():
    functions = [
        getattr(x.op, "function", None) for x in in_layers(model_of(COVERED["coupling"])).tensors
    ]
    assert list(filter(None, functions)) == ["sub"]


@pytest.mark.parametrize(("nodes", "why"), REFUSED)
def test_what_the_layers_lack_is_refused(nodes, why):
    with pytest.raises(NotCoveredError, match=why):
        in_layers(model_of(nodes))


@pytest.mark.parametrize("count", [0, 2])
def test_a_graph_needs_one_output(count):
    model = model_of("y = Neg(x)")
    model.graph.output.extend([model.graph.output.pop()] * count)
    with pytest.raises(NotCoveredError, match=f"{count} outputs"):
        in_layers(model)
