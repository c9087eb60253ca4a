import shutil

import pytest


@pytest.fixture
def tool():
    """The path of a program that the test cannot do without."""

    def find(name, package):
        return shutil.which(name) or pytest.skip(f"needs {name}, from Debian's package {package}")

    return find
