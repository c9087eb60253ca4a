"""Checkpoints as torch itself writes them."""

import io

import numpy as np
import pytest
import torch

from mynah_cluster.engines.magpie.checkpoint import read_checkpoint
from mynah_cluster.errors import ModelError

TYPES = "float64 float32 float16 bfloat16 int64 int32 int16 int8 uint8 bool"


def through_a_file(state, **options):
    torch.save(state, file := io.BytesIO(), **options)
    return read_checkpoint(file.getbuffer(), "it")


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("dtype", TYPES.split())
def test_every_view_of_every_type(dtype, protocol):
    torch.manual_seed(0)
    whole = (torch.rand(4, 5, 6) * 100 * (torch.rand(4, 5, 6) > 0.3)).to(getattr(torch, dtype))
    state = torch.nn.Linear(2, 3).state_dict()  # which carries `_metadata`
    state |= {
        "whole": whole,
        "again": whole,
        "turned": whole.permute(2, 0, 1),
        "sliced": whole[1:, ::2, 3:],
        "scalar": whole[3, 4, 5],
        "repeated": whole[2, :, :1].expand(5, 7),
        "empty": whole[4:],
        "nothing": torch.zeros(0, 3),
        "parameter": torch.nn.Parameter(whole, requires_grad=False),
    }
    ours = through_a_file(state | {"notes": [1.5, None, ("a", 2**40)]}, pickle_protocol=protocol)
    assert list(ours) == list(state)
    for name, tensor in state.items():
        found = np.asarray(ours[name])
        assert f"torch.{found.dtype}" == str(tensor.dtype)
        np.testing.assert_array_equal(found.astype(float), tensor.double().numpy(), strict=True)


@pytest.mark.parametrize(
    ("state", "options", "why"),
    [
        (torch.nn.Linear(1, 1), {}, "names 'torch.nn.modules.linear.Linear'"),
        ({"a": torch.ones(1, dtype=torch.complex64)}, {}, "names 'torch.ComplexFloatStorage'"),
        ({"a": torch.ones(1)}, {"_use_new_zipfile_serialization": False}, "not a zip"),
        ([torch.ones(1)], {}, "not a state dict"),
    ],
)
def test_what_else_torch_can_save_is_refused(state, options, why):
    with pytest.raises(ModelError, match=why):
        through_a_file(state, **options)
