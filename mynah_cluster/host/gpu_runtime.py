"""Install ONNX Runtime's GPU wheel and CUDA's libraries in a folder that pip does not manage.

`onnxruntime` and `onnxruntime-gpu` own the same files, and our dependencies keep bringing the
first. So the second gets its own folder, which a .pth file puts first on `sys.path` in every
process of the environment. It does so only while the folder's copy of gpu-requirement.txt equals
this package's, so a release that needs another version never runs on the old one.
"""

import filecmp
import os
import shutil
import site
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from mynah_cluster.errors import ConfigError, MynahError
from mynah_cluster.host import cleanup

INSTALL = "mynah gpu install"
# Installed .pth files name this file. Moving or editing it makes every host install again.
REQUIREMENT = Path(__file__).with_name("gpu-requirement.txt")

_PACKAGES = ("onnxruntime", "nvidia")
_PTH = (
    "import filecmp, sys; filecmp.cmpfiles({package!a}, {folder!a}, [{name!a}], shallow=False)[0] "
    "and sys.path.insert(0, {folder!a})\n"
)
# preload_dlls prints the libraries that it cannot load. None of this needs a GPU or a driver.
_CHECK = """
import sys
sys.path.insert(0, sys.argv[1])
import onnxruntime
if not onnxruntime.__file__.startswith(sys.argv[1]):
    sys.exit("its files are missing")
if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
    sys.exit("it has no CUDA provider")
onnxruntime.preload_dlls()
"""


def folder() -> Path:
    """Return where the GPU wheel is, or would be, installed."""
    user = site.getusersitepackages()
    packages = user if REQUIREMENT.is_relative_to(user) else sysconfig.get_path("purelib")
    return Path(packages, "mynah-gpu", "current")


def is_installed() -> bool:
    """Return whether the GPU wheel was installed, by this release or by another."""
    return _pth().exists()


def install() -> bool:
    """Install the GPU wheel, and return False if a working copy was there already.

    The earlier state is kept until the new files are complete and have been imported.
    """
    current = folder()
    with _scratch_folder() as scratch:
        matches = filecmp.cmpfiles(REQUIREMENT.parent, current, [REQUIREMENT.name], shallow=False)
        needed = not matches[0] or bool(_import_problem(current))
        if needed:
            new = _download(scratch)
            if problem := _import_problem(new):
                raise ConfigError(f"the GPU wheel does not work, so nothing changed: {problem}")
            if current.exists():
                current.rename(scratch / "old")
            new.rename(current)
        line = _PTH.format(
            package=str(REQUIREMENT.parent), folder=str(current), name=REQUIREMENT.name
        )
        (scratch / "pth").write_text(line)
        (scratch / "pth").replace(_pth())
    return needed


def remove() -> bool:
    """Undo `install`, and return False if there was nothing to undo."""
    if not (is_installed() or folder().exists()):
        return False
    with _scratch_folder() as scratch:
        _pth().unlink(missing_ok=True)
        if folder().exists():
            folder().rename(scratch / "old")
    return True


def _pth() -> Path:
    return folder().parent.with_suffix(".pth")


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Lock the installation, and yield a temporary folder on the same file system."""
    root = folder().parent
    try:
        root.mkdir(exist_ok=True)
        with FileLock(root / "lock", timeout=0):
            for abandoned in root.glob("mynah-*"):  # by a host that lost power
                shutil.rmtree(abandoned, ignore_errors=True)
            with cleanup.temporary_folder(str(root)) as scratch:
                yield scratch
    except Timeout:
        raise MynahError("another `mynah gpu` is running in this environment") from None
    except OSError as error:
        if os.access(root if root.is_dir() else root.parent, os.W_OK):
            raise MynahError(f"cannot write to {root}: {error.strerror or error}") from None
        raise ConfigError(
            f"{root.parent} is read-only; run this as the user who installed mynah, "
            "or install mynah in a virtual environment"
        ) from None


def _download(scratch: Path) -> Path:
    """Return a new folder with the GPU wheel and CUDA's libraries."""
    wheels, new, requirement = scratch / "wheels", scratch / "new", REQUIREMENT.read_text().strip()
    command = [*_installer(), "--target", str(wheels), requirement]
    # pip unpacks gigabytes in TMPDIR, which is often in memory.
    if subprocess.run(command, env=os.environ | {"TMPDIR": str(scratch)}).returncode:
        raise MynahError(f"could not install {requirement}, so nothing changed")
    # NumPy and the like stay behind, or they would hide the environment's own.
    (new / "licences").mkdir(parents=True)
    for entry in list(wheels.iterdir()):
        if entry.name.startswith(_PACKAGES):
            # With their metadata on sys.path, pip would find these wheels and uninstall them.
            parent = new / "licences" if entry.suffix == ".dist-info" else new
            entry.rename(parent / entry.name)
    shutil.copyfile(REQUIREMENT, new / REQUIREMENT.name)
    return new


def _installer() -> list[str]:
    if find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip", "install", "--no-warn-conflicts"]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable]
    raise ConfigError(
        f"this needs pip or uv; put uv on PATH, or run: {sys.executable} -m ensurepip"
    )


def _import_problem(packages: Path) -> str:
    """Import the wheel in a new process, and return why it is unusable, or an empty string."""
    command = [sys.executable, "-P", "-c", _CHECK, str(packages)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        return result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"
    return result.stdout.strip().partition("\n")[0]
