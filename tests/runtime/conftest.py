"""A fixture for every back end, and for every tile that this CPU runs."""

import json
import math
import os
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from mynah_cluster.runtime import backend
from mynah_cluster.runtime.kernels import selection, tiles
from mynah_cluster.runtime.kernels.code import INT, SHORT, vector_of
from mynah_cluster.runtime.kernels.matmul import Matmul
from tests.support import twin
from tests.support.speech import snr

# "half" is the GPU's back end on the CPU provider.
BACKENDS = ["onnx", *(tile.name for tile in tiles.TILES), "half", "cuda"]
_PRECISIONS = {"onnx": "f32", "half": "f16", "cuda": "f16"}


class Builder:
    """Compiles graphs for one back end, with seeded weights and inputs."""

    def __init__(self, name, folder):
        self.precision = _PRECISIONS.get(name, "mixed")
        self.has_kernels, self.is_half = self.precision == "mixed", self.precision == "f16"
        self._card = Mock(precision=self.precision, perf_options=(), device="cpu")
        if name == "cuda":
            self._card.device = "cuda"
        is_integer = any(tile.name == name and tile.is_integer for tile in tiles.TILES)
        self.least_snr = 50 if self.is_half else 55 if is_integer else 95
        self.rng = np.random.default_rng(BACKENDS.index(name))
        self._stem = folder / "program"

    def weight(self, *shape):
        return self.rng.normal(0, math.prod(shape[1:]) ** -0.5, shape).astype(np.float32)

    def program(self, graph):
        backend.compiler(self.precision).compile_graph(graph, self._stem)
        return self.again(threads=1)

    def stepper(self, graph, frames=1):
        backend.compiler(self.precision).compile_stepper(graph, self._stem, frames)
        return self.stepper_again(threads=1)

    def stepper_again(self, threads):
        with self.loading():
            return backend.load_stepper(self.precision, self._stem, slots=9, threads=threads)

    def loading(self):
        return backend.loading(self._card, slots=4)

    def same(self, actual, expected):
        """Compare results that must not depend on the batch. A GPU may round them differently."""
        if self.is_half and len(expected):
            return snr(actual, expected) > self.least_snr
        return actual.tobytes() == expected.tobytes()

    def all_same(self, actual, expected):
        return all(self.same(actual[name], expected[name]) for name in expected)

    def forms(self):
        layout = json.loads(self._stem.with_suffix(".layout").read_bytes())
        return {label.partition(".")[0] for label, *_ in layout["calls"]}

    def again(self, threads):
        with self.loading():
            return backend.load(self.precision, self._stem, threads)

    def inputs(self, graph, frames):
        return {
            name: self.rng.standard_normal((x.rate * frames + x.extra, x.channels), np.float32)
            for name, x in graph.inputs.items()
        }

    def check(self, graph, inputs, outputs, least=None):
        for name, expected in twin.evaluate(graph, inputs).items():
            assert snr(outputs[name], expected) > (least or self.least_snr), name


def emulate(name, monkeypatch):
    """Give a tile's shape and number formats to this CPU, with its product in plain arithmetic."""

    def pair_product(self, a, b, *total):
        count = 2 * self.tile.lanes
        a, b = (x.cast("bitcast", vector_of(SHORT, count)) for x in (a, b))
        products = a.cast("sext", vector_of(INT, count)) * b.cast("sext", vector_of(INT, count))
        return sum((*total, *(products.shuffled(range(n, count, 2)) for n in range(2))))

    features = tiles.runnable()[0].features
    known = [replace(x, features=features) if x.name == name else x for x in tiles.TILES]
    monkeypatch.setattr(tiles, "TILES", known)
    monkeypatch.setattr(Matmul, "_pair_product", pair_product)


@pytest.fixture(params=[*BACKENDS[:-1], pytest.param("cuda", marks=pytest.mark.gpu)])
def on(request, tmp_path, monkeypatch):
    if request.param not in _PRECISIONS:
        if request.param not in {tile.name for tile in tiles.runnable()}:
            if not os.environ.get("EMULATE_TILES"):
                pytest.skip(f"this CPU cannot run the {request.param} tile")
            emulate(request.param, monkeypatch)
        monkeypatch.setenv("MYNAH_TILE", request.param)
        monkeypatch.setattr(selection, "LEAST_INTEGER_MACS", 0)
    return Builder(request.param, tmp_path)
