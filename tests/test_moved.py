import subprocess
import sys

import pytest

RELEASED = (
    *("attention", "builder", "cuda", "fourier", "layers", "meter", "resident"),
    *("resident_layers", "room", "sampling", "sessions", "slots"),
)


def python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_an_old_import_gives_the_same_module_and_a_warning():
    program = "".join(
        f"import mynah_cluster.engines.graphs.{name} as old\n"
        f"from mynah_cluster.engines.graphs import {name} as also_old\n"
        f"import mynah_cluster.runtime.onnx.{name} as new\n"
        "assert old is also_old is new and new.__spec__.name == new.__name__\n"
        for name in RELEASED
    )
    result = python(program)
    assert result.returncode == 0, result.stderr
    assert "mynah_cluster.engines.graphs has moved to mynah_cluster.runtime.onnx" in result.stderr


def test_a_module_that_never_existed_is_not_found():
    with pytest.warns(DeprecationWarning), pytest.raises(ModuleNotFoundError, match="nope"):
        import mynah_cluster.engines.graphs.nope  # noqa: F401
