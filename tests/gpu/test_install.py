"""`mynah gpu install`, in a virtual environment of its own and with small made-up wheels."""

import os
import shutil
import signal
import site
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest
from filelock import FileLock

import mynah_cluster
from mynah_cluster.errors import ConfigError, MynahError
from mynah_cluster.host import gpu_runtime
from mynah_cluster.qualify.doctor import gpu_advice
from mynah_cluster.runtime.cuda import provider
from tests.support.cluster import eventually, one_error

PACKAGE = Path(mynah_cluster.__file__).parent
# Like the real one, it looks for CUDA's libraries beside its own folder.
RUNTIME = """
import pathlib
__version__ = {version!r}
def get_available_providers():
    return [{provider!r}]
def preload_dlls():
    if not (pathlib.Path(__file__).parents[1] / "nvidia/libcudart.so").exists():
        print("Failed to load libcudart.so")
"""


class Environment:
    """A virtual environment with a copy of mynah, and a folder of wheels in place of an index."""

    def __init__(self, root):
        self.root, self.index = root, root / "index"
        venv.create(root, symlinks=True)
        self.index.mkdir()
        (self.packages,) = root.glob("lib/*/site-packages")
        # pip and mynah's dependencies come from the environment that runs the tests.
        (self.packages / "outer.pth").write_text("\n".join(site.getsitepackages()))
        shutil.copytree(PACKAGE, self.packages / PACKAGE.name)
        self.env = {
            "PATH": os.defpath,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_FIND_LINKS": self.index.as_uri(),
            "PIP_NO_INDEX": "1",
            "PIP_NO_CACHE_DIR": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }
        self.publish("numpy", "0.1", {"numpy.py": ""})
        self.publish("nvidia_cuda_runtime", "13.0", {"nvidia/libcudart.so": ""})
        self.publish_runtime("1.0")
        self.require("1.0")

    def publish(self, name, version, files, *headers):
        info = f"{name}-{version}.dist-info"
        headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *headers]
        files = files | {
            f"{info}/METADATA": "\n".join(headers),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
            f"{info}/RECORD": "",
        }
        with zipfile.ZipFile(self.index / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)

    def publish_runtime(self, version, gpu_provider="CUDAExecutionProvider"):
        def files(provider):
            return {"onnxruntime/__init__.py": RUNTIME.format(version=version, provider=provider)}

        self.publish("onnxruntime", version, files("CPUExecutionProvider"))
        self.publish(
            *("onnxruntime_gpu", version, files(gpu_provider), "Provides-Extra: cuda"),
            *("Requires-Dist: numpy", "Requires-Dist: nvidia-cuda-runtime; extra == 'cuda'"),
        )

    def require(self, version):
        """Turn the copy of mynah into a release that needs this version."""
        path = self.packages / gpu_runtime.REQUIREMENT.relative_to(PACKAGE.parent)
        path.write_text(f"onnxruntime-gpu[cuda]=={version}\n")

    def start(self, *arguments):
        command, pipe = [self.root / "bin/python", *arguments], subprocess.PIPE
        return subprocess.Popen(command, stdout=pipe, stderr=pipe, env=self.env, cwd=self.root)

    def python(self, *arguments):
        process = self.start(*arguments)
        stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def output(self, *arguments):
        result = self.python(*arguments)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout.decode().strip()

    def imported(self):
        program = "import onnxruntime as o; print(o.__version__, *o.get_available_providers())"
        return self.output("-c", program).removesuffix("ExecutionProvider")

    def kept(self):
        return {path.name for path in self.packages.glob("mynah-gpu/*")} - {"lock"}


INSTALL = ("-m", "mynah_cluster", "gpu", "install")
REMOVE = ("-m", "mynah_cluster", "gpu", "remove")
PIP = ("-m", "pip")


@pytest.fixture
def environment(tmp_path, pytestconfig):
    pytest.importorskip("pip")
    if pytestconfig.getoption("fast"):
        pytest.skip("--fast: starts a process")
    return Environment(tmp_path / "it's a venv é")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    path = tmp_path / "mynah-gpu" / "current"
    monkeypatch.setattr(gpu_runtime, "folder", lambda: path)
    return path


def test_the_gpu_wheel_has_the_versions_of_the_cpu_wheel():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    as_cpu = gpu_runtime.REQUIREMENT.read_text().strip().replace("-gpu[cuda,cudnn]", "")
    assert as_cpu in project["dependencies"]


def test_pip_cannot_undo_it_and_remove_does(environment):
    assert "are now installed" in environment.output(*INSTALL)
    assert environment.imported() == "1.0 CUDA"
    assert "mynah-gpu" not in environment.output("-c", "import numpy; print(numpy.__file__)")

    environment.publish_runtime("2.0")
    environment.output(*PIP, "install", "--force-reinstall", "onnxruntime")
    assert environment.python(*PIP, "show", "nvidia-cuda-runtime").stdout.count(b"mynah-gpu") == 0
    assert environment.imported() == "1.0 CUDA"
    assert "are already installed" in environment.output(*INSTALL)

    assert "Removed" in environment.output(*REMOVE)
    assert (environment.imported(), environment.kept()) == ("2.0 CPU", set())
    assert environment.output(*REMOVE) == "Nothing to remove."


def test_a_release_that_needs_another_version_never_imports_the_old_one(environment):
    environment.output(*INSTALL)
    environment.require("2.0")
    assert not environment.imported().startswith("1.0")

    assert "nothing changed" in one_error(environment.python(*INSTALL), 1)
    environment.publish_runtime("2.0", gpu_provider="CPUExecutionProvider")
    assert "it has no CUDA provider" in one_error(environment.python(*INSTALL), 78)
    environment.require("1.0")
    assert (environment.imported(), environment.kept()) == ("1.0 CUDA", {"current"})

    environment.require("2.0")
    environment.publish_runtime("2.0")
    environment.output(*INSTALL)
    assert (environment.imported(), environment.kept()) == ("2.0 CUDA", {"current"})


def test_it_repairs_a_missing_library_on_a_host_whose_wheels_were_swapped(environment):
    environment.output(*PIP, "install", "--no-deps", "--ignore-installed", "onnxruntime-gpu")
    environment.output(*INSTALL)
    (library,) = environment.packages.glob("mynah-gpu/current/nvidia/libcudart.so")
    library.unlink()
    assert "are now installed" in environment.output(*INSTALL)
    assert library.exists()
    environment.output(*REMOVE)
    assert environment.imported() == "1.0 CUDA"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_download_leaves_nothing(environment, number):
    started = environment.root / "started"
    (environment.packages / "pip.py").write_text(
        "import os, time\nparent = os.getppid()\n"
        f"open({str(started)!a}, 'w')\nwhile os.getppid() == parent: time.sleep(0.01)"
    )
    process = environment.start(*INSTALL)
    eventually(started.exists)
    process.send_signal(number)
    process.communicate()
    eventually(lambda: not environment.kept())
    assert not (environment.packages / "mynah-gpu.pth").exists()


def test_without_pip_it_runs_uv(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_runtime, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match="needs pip or uv"):
        gpu_runtime.install()
    (tmp_path / "uv").write_text('#!/bin/sh\necho "$@" > "$0.arguments"\nexit 1\n')
    (tmp_path / "uv").chmod(0o755)
    with pytest.raises(MynahError, match="nothing changed"):
        gpu_runtime.install()
    arguments = (tmp_path / "uv.arguments").read_text()
    assert arguments.startswith(f"pip install --python {sys.executable} --target {folder.parent}")


def test_only_one_runs_at_a_time(folder):
    with FileLock(folder.with_name("lock")), pytest.raises(MynahError, match="another `mynah gpu`"):
        gpu_runtime.install()


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write to any folder")
def test_a_read_only_environment(folder, tmp_path):
    tmp_path.chmod(0o555)
    with pytest.raises(ConfigError, match="is read-only; run this as the user who installed"):
        gpu_runtime.install()


def test_the_wheel_of_another_release_is_an_error_that_names_the_command(folder, monkeypatch):
    folder.parent.with_suffix(".pth").touch()
    monkeypatch.setattr(provider, "has_provider", lambda: False)
    with pytest.raises(ConfigError, match=r"for another release.*run: mynah gpu install"):
        provider.require_provider()
    assert "run: mynah gpu install" in "".join(gpu_advice([], "", {"onnxruntime"}, False))


def test_the_wheels_that_it_hides_do_not_clash(folder, monkeypatch):
    monkeypatch.setattr(provider.onnxruntime, "__file__", str(folder / "onnxruntime/__init__.py"))
    assert provider.wheel_problem(provider.installed_wheels(), has_provider=True) is None
    assert provider.installed_wheels() == {"onnxruntime-gpu"}
