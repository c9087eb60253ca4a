"""Count the multiply-adds that graphs ran, and measure this core's peak rate."""

import json
import math
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from mynah_cluster.runtime.onnx import layers, sessions
from mynah_cluster.runtime.onnx.builder import Graph

_MATMULS = {"MatMul": "f32", "Gemm": "f32", "FusedGemm": "f32", "MatMulIntegerToFloat": "int8"}


def counted_macs(profile: Path) -> Counter[str]:
    """Count multiply-adds by number type in an ONNX Runtime profile, excluding attention."""
    macs: Counter[str] = Counter()
    for event in json.loads(profile.read_bytes()):
        about = event.get("args", {})
        if not (kind := about.get("op_name")) or "output_type_shape" not in about:
            continue
        inputs, outputs = (
            [next(iter(each.values())) for each in about[f"{side}_type_shape"]]
            for side in ("input", "output")
        )
        if kind in _MATMULS:
            macs[_MATMULS[kind]] += math.prod(outputs[0]) * inputs[0][-1]
        elif kind in ("Conv", "FusedConv", "ConvTranspose"):
            positions = inputs[0] if kind == "ConvTranspose" else outputs[0]
            macs["f32"] += math.prod(positions[2:]) * math.prod(inputs[1])
    return macs


def matmul_limits() -> dict[str, float]:
    """Measure the peak multiply-adds per second, on a matrix that stays in the CPU's cache."""
    tokens, size = 192, 1024
    weight, x = np.ones((size, size), np.float32), np.ones((tokens, size), np.float32)
    limits = {}
    with tempfile.TemporaryDirectory() as scratch:
        for precision, layer in {"f32": layers.linear, "int8": layers.int8_linear}.items():
            graph = Graph(Path(scratch, precision))
            graph.output("y", layer(graph.input("x", x.shape), weight))
            graph.path.write_bytes(graph.serialize())
            session, times = sessions.open_session(graph.path, threads=1), []
            for _ in range(60):
                start = time.perf_counter()
                session.run(None, {"x": x})
                times.append(time.perf_counter() - start)
            limits[precision] = tokens * size * size / min(times)
    return limits
