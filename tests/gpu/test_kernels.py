"""Every node of the GPU's graphs against the CUDA kernels of the release that we pin."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.errors import ConfigError
from mynah_cluster.runtime.cuda import launch, provider, resident
from tests.support import cuda_kernels
from tests.support.cuda_kernels import one_node
from tests.support.gpu_engines import every_form


def test_the_record_is_of_the_installed_release():
    assert cuda_kernels.recorded()[0].split(".")[:2] == onnxruntime.__version__.split(".")[:2]


@every_form
@pytest.mark.slow
def test_every_node_has_a_kernel(form, request, monkeypatch):
    graphs = [onnx.load_from_string(resident.padding_graph().serialize())]
    real = launch.Launch.__init__

    def collect(self, context, name, part, sizes):
        graphs.append(part.model)
        real(self, context, name, part, sizes)

    monkeypatch.setattr(launch.Launch, "__init__", collect)
    form.load(request)
    assert len(graphs) > 1
    assert {why for graph in graphs for why in cuda_kernels.objections(graph)} == set()


def test_cuda_has_every_operator_of_kokoros_encoder(kokoro_folder):
    """Its types are not checked: the published graph computes its shapes on the CPU."""
    model = registry.prepare(str(kokoro_folder), ModelOptions(device="cuda"))
    stages = [onnx.load(path) for path in Path(model.settings["encoder"]).glob("*.onnx")]
    operators = {f"{node.domain}.{node.op_type}" for stage in stages for node in stage.graph.node}
    assert ".LSTM" in operators and operators <= cuda_kernels.recorded()[1].keys()


@pytest.mark.parametrize(
    ("graph", "why"),
    [
        (one_node("Det"), "Det has no kernel"),
        (one_node("Elu", np.int32), "Elu has no kernel for {'T': {'int32'}}"),
        (one_node("Elu", beta=1.0), "Elu has no attribute beta"),
    ],
    ids=["operator", "type", "attribute"],
)
def test_the_check_notices(graph, why):
    (conflict,) = cuda_kernels.objections(onnx.load_from_string(graph))
    assert conflict.startswith(why)


@pytest.mark.gpu
@pytest.mark.parametrize("replays", [False, True])
def test_a_node_that_would_run_on_the_cpu_is_refused_by_name(replays):
    with pytest.raises(ConfigError, match="Det would run on the CPU"):
        provider.open_session(one_node("Det"), replays)
