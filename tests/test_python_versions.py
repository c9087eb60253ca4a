"""make refuses the versions of Python that pyproject.toml refuses."""

import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

# Runs `-c` as that version of Python would, and does nothing for `-m venv`.
_PRETEND = "import sys; sys.version_info = (3, {}, 0); sys.argv[1] == '-c' and exec(sys.argv[2])"


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize("minor", range(10, 17))
def test_make_agrees_with_requires_python(pytestconfig, tmp_path, minor):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    python = shlex.join([sys.executable, "-c", _PRETEND.format(minor)])
    command = ["make", f"PYTHON={python}", f"VENV={tmp_path}", f"{tmp_path}/bin/pip"]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    is_allowed = f"3.{minor}" in SpecifierSet(project["requires-python"])
    assert (result.returncode == 0) == is_allowed, result.stderr
    assert is_allowed or f"not 3.{minor}; name one" in result.stderr
