import pytest

from mynah_cluster.host import cpus


@pytest.fixture(scope="session")
def two_cpus():
    usable = cpus.detect().usable
    if len(usable) < 2:
        pytest.skip("two workers need two CPUs")
    return usable[:2]
