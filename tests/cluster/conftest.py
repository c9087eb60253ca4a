import pytest

from mynah_cluster.host import cpus
from tests.support.cluster import eventually, serve


@pytest.fixture(scope="session")
def two_cpus():
    usable = cpus.detect().usable
    if len(usable) < 2:
        pytest.skip("two workers need two CPUs")
    return usable[:2]


@pytest.fixture(scope="module")
def shared_cluster(pocket_folder):
    with serve("--model", pocket_folder, "--workers", 1) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """The module's one-worker cluster, once it is idle. Most modules define their own."""
    eventually(lambda: shared_cluster.active() == [0])
    return shared_cluster
