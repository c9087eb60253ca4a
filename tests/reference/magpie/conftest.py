import pytest

from tests.reference.magpie import oracle
from tests.support import magpie_stand_in


@pytest.fixture(scope="session")
def small_folder(tmp_path_factory):
    return oracle.write(tmp_path_factory.mktemp("magpie") / "small", magpie_stand_in.SMALL)


@pytest.fixture(scope="session")
def full_folder(tmp_path_factory):
    return oracle.write(tmp_path_factory.mktemp("magpie") / "full", magpie_stand_in.FULL)
