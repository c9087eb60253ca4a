import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save

from mynah_cluster.engines.tensors import Tensors


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_an_upload_is_read_as_its_file_would_be(tmp_path, dtype):
    values = np.random.default_rng(0).normal(size=(3, 5)).astype(dtype)
    (path := tmp_path / "x.safetensors").write_bytes(data := save({"x": values}))
    for tensors in (Tensors.open(path), Tensors.in_memory(data, "the file")):
        assert np.array_equal(tensors["x"], values.astype(np.float32))
