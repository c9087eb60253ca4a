"""The stand-in for CUDA notices what a GPU would object to, and counts what it is asked to do."""

import ctypes

import numpy as np
import onnxruntime
import psutil
import pytest
from onnx import helper, parser
from onnxruntime import OrtValue
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from mynah_cluster.host import gpus
from tests.support import cuda_stand_in
from tests.support.cuda_stand_in import counted, live_bytes

CUDA = "CUDAExecutionProvider"
RELU = "(float[n] x) => (float[n] y) { y = Relu(x) }"


def session_of(graph, captures=False):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {graph}')
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    options = onnxruntime.SessionOptions()
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    providers = [(CUDA, {"enable_cuda_graph": int(captures)})]
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers, enable_fallback=False
    )


def on_device(*shape, dtype=np.float32):
    return OrtValue.ortvalue_from_shape_and_type(shape, dtype, "cuda", 0)


def runner(session, *inputs, output, graph_id=0):
    """Bind device tensors, and return a function that runs the session on them."""
    binding, options = session.io_binding(), onnxruntime.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    for declared, value in zip(session.get_inputs(), inputs, strict=True):
        binding.bind_ortvalue_input(declared.name, value)
    binding.bind_ortvalue_output("y", output)
    return lambda: session.run_with_iobinding(binding, options)


class Cudart:
    """Calls to CUDA's runtime, for mistakes that no operator makes."""

    def __init__(self):
        self._library, self.stream = ctypes.CDLL(cuda_stand_in.RUNTIME), ctypes.c_void_p()
        self("cudaStreamCreate", ctypes.byref(self.stream))

    def __call__(self, name, *arguments):
        wide = [ctypes.c_size_t(each) if isinstance(each, int) else each for each in arguments]
        assert getattr(self._library, name)(*wide) == 0

    def allocate(self, name, size):
        self(name, ctypes.byref(pointer := ctypes.c_void_p()), size)
        return pointer

    def capture(self, name, *arguments):
        """Capture one call, and return the graph's instance."""
        graph, instance = ctypes.c_void_p(), ctypes.c_void_p()
        self("cudaStreamBeginCapture", self.stream, 0)
        self(name, *arguments)
        self("cudaStreamEndCapture", self.stream, ctypes.byref(graph))
        self("cudaGraphInstantiate", ctypes.byref(instance), graph, 0)
        return instance


def test_launches_are_named_and_copies_are_counted():
    session = session_of("(float[4,4] x) => (float[4,4] y) { s = Softmax(x) y = MatMul(s, x) }")
    with counted() as counts:
        session.run(None, {"x": np.ones((4, 4), np.float32)})
    assert counts.kernels[0] == "softmax_warp_forward"
    assert [name[:6] for name in counts.kernels[1:]] == ["cublas"]
    assert counts.uploads == counts.downloads == [64]
    assert counts.synchronisations


@pytest.mark.parametrize("size", [5, 1 << 20])
def test_copies_really_copy(size):
    tensor = on_device(size)
    for values in (np.arange(size, dtype=np.float32), np.zeros(size, np.float32)):
        tensor.update_inplace(values)
        np.testing.assert_array_equal(tensor.numpy(), values)


def test_a_node_without_a_cuda_kernel_is_placed_on_the_cpu():
    graph = "(float[4,4] x) => (float y) { r = Relu(x) y = Det(r) }"
    parts = session_of(graph).get_provider_graph_assignment_info()
    placed = {node.op_type: part.ep_name for part in parts for node in part.get_nodes()}
    assert placed == {"Relu": CUDA, "Det": "CPUExecutionProvider"}
    with pytest.raises(Fail, match="cannot use the graph capture feature"):
        session_of(graph, captures=True)


def test_a_kernel_checks_its_shapes():
    session = session_of("(float[a,b] x, float[c,d] w) => (float[a,d] y) { y = MatMul(x, w) }")
    with pytest.raises(RuntimeError, match="dimension mismatch"):
        runner(session, on_device(2, 3), on_device(4, 5), output=on_device(2, 5))()


def test_a_node_that_needs_cudnn_fails():
    try:
        ctypes.CDLL("libcudnn.so")
    except OSError:
        session = session_of("(float[4,4] x) => (float[1,1] y) { y = ReduceMin(x) }")
        with pytest.raises(RuntimeError, match="cuDNN is unavailable"):
            runner(session, on_device(4, 4), output=on_device(1, 1))()
    else:
        pytest.skip("this host has cuDNN")


def test_a_replay_is_one_graph_launch():
    run = runner(session_of(RELU, captures=True), on_device(8), output=on_device(8))
    with counted() as first:
        run()
    with counted() as second:
        run()
    assert first.captures == 1
    assert (second.captures, second.graph_launches, second.launches) == (0, 1, [])


def test_a_node_that_reads_back_cannot_be_captured(violates):
    session = session_of("(float[4] x) => (int64[1,n] y) { y = NonZero(x) }", captures=True)
    with counted() as counts:
        runner(session, on_device(4), output=on_device(1, 0, dtype=np.int64))()
    assert "a download of 4 bytes with pageable host memory during capture" in counts.violations


def test_waiting_copying_and_allocating_cannot_be_captured(violates):
    cudart = Cudart()
    memory, host = cudart.allocate("cudaMalloc", 8), ctypes.create_string_buffer(8)
    with counted() as counts:
        cudart.capture("cudaStreamSynchronize", cudart.stream)
        cudart.capture("cudaMemcpy", memory, host, 8, 1)
        cudart.capture("cudaMemcpyAsync", memory, host, 8, 1, cudart.stream)
        cudart.capture("cudaFree", memory)
        cudart.capture("cudaMalloc", ctypes.byref(memory), 8)
    assert [each.removesuffix(" during capture") for each in counts.violations] == [
        "cudaStreamSynchronize",
        "cudaMemcpy",
        "an upload of 8 bytes with pageable host memory",
        "cudaFree",
        "cudaMalloc",
    ]


def test_an_upload_is_replayed_wrongly_once_its_pinned_buffer_is_reused(violates):
    cudart = Cudart()
    memory, pinned = cudart.allocate("cudaMalloc", 8), cudart.allocate("cudaMallocHost", 8)
    with counted() as kept:
        graph = cudart.capture("cudaMemcpyAsync", memory, pinned, 8, 1, cudart.stream)
        cudart("cudaGraphLaunch", graph, cudart.stream)
    ctypes.memset(pinned, 1, 8)
    with counted() as reused:
        cudart("cudaGraphLaunch", graph, cudart.stream)
    assert (len(kept.violations), len(reused.violations)) == (0, 1)


def test_a_grid_beyond_the_limits_is_a_violation(violates):
    session = session_of("""(float[n,1,16] x, int64[n,1] at, float[4,8] c) => (float[n,1,16] y) {
        y = com.microsoft.RotaryEmbedding(x, at, c, c)
    }""")
    for rows, violations in ((65535, 0), (65536, 1)):
        x, at = on_device(rows, 1, 16), on_device(rows, 1, dtype=np.int64)
        with counted() as counts:
            runner(session, x, at, on_device(4, 8), output=on_device(rows, 1, 16))()
        assert len(counts.violations) == violations
    assert "grid 1x65536x1" in counts.violations[0]


def test_an_arena_grows_once():
    session = session_of("(float[n] x) => (float[n] y) { r = Relu(x) y = Softmax(r) }")
    run = runner(session, on_device(1 << 24), output=on_device(1 << 24))
    with counted() as first:
        run()
    with counted() as later:
        run()
    assert sum(first.allocations) >= 4 << 24
    assert not later.allocations


def test_device_memory_is_counted_and_takes_no_host_memory():
    cudart, size = Cudart(), 60 << 30
    before, resident = live_bytes(), psutil.Process().memory_info().rss
    with counted() as counts:
        memory = cudart.allocate("cudaMalloc", size)
        cudart("cudaMemset", memory, 0, size)
    assert counts.allocations == counts.fills == [size]
    assert gpus.own().free_bytes == cuda_stand_in.MEMORY_BYTES - before - size
    assert psutil.Process().memory_info().rss - resident < 1 << 30
    with pytest.raises(RuntimeError, match="Failed to allocate"):
        on_device(size // 4)
    cudart("cudaFree", memory)
    assert live_bytes() == before
