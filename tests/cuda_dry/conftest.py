"""Fixtures for the real CUDA provider on `cuda_stand_in`, which `make test-cuda-dry` sets up."""

import dataclasses

import pytest

from mynah_cluster.host import gpus
from tests.support import cuda_stand_in, devices


@pytest.fixture(scope="session", autouse=True)
def made_up_gpu():
    """Describe the stand-in's GPU, which the driver's management library does not know."""
    if not cuda_stand_in.is_active():
        pytest.fail("the stand-ins for CUDA are not loaded; run make test-cuda-dry", pytrace=False)
    h100 = devices.gpu(name="Stand-in H100", capability=(9, 0))
    total = cuda_stand_in.MEMORY_BYTES

    def own():
        free = total - cuda_stand_in.live_bytes()
        return dataclasses.replace(h100, total_bytes=total, free_bytes=free)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpus, "own", own)
        yield


@pytest.fixture(autouse=True)
def _no_violations(request):
    """Fail a test that did what CUDA refuses, unless it takes the `violates` fixture."""
    with cuda_stand_in.counted() as counts:
        yield
    assert bool(counts.violations) == ("violates" in request.fixturenames), counts.violations


@pytest.fixture
def violates():
    """Declare that the test breaks one of CUDA's rules on purpose."""
