"""Stand-ins for CUDA's libraries, under which the real CUDA provider runs with no GPU.

    make test-cuda-dry    # installs the wheels into build/cuda-dry, and builds the stand-ins there
    PYTHONPATH=build/cuda-dry LD_LIBRARY_PATH=build/cuda-dry/stand-ins python script.py

The provider's host code all runs: it places nodes, checks inputs, chooses kernels, grows its arena
and captures graphs. Copies really copy, but kernels do nothing, so results mean nothing. There is
no cuDNN, and the XQA attention kernels are never chosen, since the provider reads their needs from
the GPU's code. Building needs Linux, g++ and nm.
"""

import contextlib
import ctypes
import functools
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

MEMORY_BYTES = 80 << 30
RUNTIME = "libcudart.so.13"
DRIVER = "libcuda.so.1"
LIBRARIES = [RUNTIME, DRIVER, "libcublas.so.13", "libcublasLt.so.13", "libcurand.so.10"]

# What a generated function does before it returns 0. The first pattern that matches applies.
_BODIES = {
    r"cublas(Lt)?Create(_v2)?": "stand_in_new_handle(first);",
    r"cublasGetMathMode": "*(int*)second = 0;",
    r"cublasLtMatmul|cublasLtMatrixTransform|cublas(Gemm|[SDH][a-z]{4}).*": (
        "stand_in_library_launch(__func__);"
    ),
    r".*": "",
}
_DECLARATIONS = "void stand_in_new_handle(void*); void stand_in_library_launch(const char*);"


@dataclass(frozen=True)
class Launch:
    """A launch of a kernel, or a call of cuBLAS, which has no shape."""

    signature: str
    shape: str

    @property
    def name(self):
        """The function's name, without namespaces, template arguments or parameters."""
        return re.search(r"(\w+)(?:[<(]|$)", self.signature)[1]


@dataclass
class Counts:
    """What CUDA was asked to do. Copies, fills and allocations are lists of sizes in bytes.

    Work is counted when it is issued, even into a capture. A replay is only a graph launch. An
    upload from a pinned buffer is a violation at the first replay that finds other bytes there.
    """

    launches: list[Launch] = field(default_factory=list)
    uploads: list[int] = field(default_factory=list)
    downloads: list[int] = field(default_factory=list)
    device_copies: list[int] = field(default_factory=list)
    fills: list[int] = field(default_factory=list)
    allocations: list[int] = field(default_factory=list)
    synchronisations: int = 0
    captures: int = 0
    graph_launches: int = 0
    violations: list[str] = field(default_factory=list)  # what CUDA refuses, or replays wrongly

    @property
    def kernels(self):
        return [launch.name for launch in self.launches]


@contextlib.contextmanager
def counted():
    """Yield a Counts, which is filled in when the block ends. Blocks may be nested."""
    counts, start = Counts(), _runtime().stand_in_begin()
    try:
        yield counts
    finally:
        for line in _runtime().stand_in_end(start).decode().splitlines():
            match line.split("\t"):
                case ["launches", signature, shape]:
                    counts.launches.append(Launch(signature, shape))
                case ["violations", what]:
                    counts.violations.append(what)
                case [kind, ""]:
                    setattr(counts, kind, getattr(counts, kind) + 1)
                case [kind, size]:
                    getattr(counts, kind).append(int(size))


def live_bytes():
    """Return the device memory that is allocated now."""
    return _runtime().stand_in_live_bytes()


def is_active():
    """Tell whether this process finds the stand-ins in place of CUDA's libraries."""
    try:
        _runtime()
    except (OSError, AttributeError):
        return False
    return True


@functools.cache
def _runtime():
    library = ctypes.CDLL(RUNTIME)
    library.stand_in_begin.restype = library.stand_in_live_bytes.restype = ctypes.c_size_t
    library.stand_in_end.restype = ctypes.c_char_p
    library.stand_in_end.argtypes = [ctypes.c_size_t]
    return library


def build(wheels):
    """Build the stand-ins in a folder of `wheels`, and return that folder.

    `wheels` is where pip put onnxruntime-gpu, and CUDA's headers: nvidia-cuda-runtime and
    nvidia-cuda-crt.
    """
    wheels = Path(wheels).resolve()
    (folder := wheels / "stand-ins").mkdir(exist_ok=True)
    imported = _imports(wheels / "onnxruntime/capi/libonnxruntime_providers_cuda.so")
    runtime = [Path(__file__).with_suffix(".cpp"), "-isystem", wheels / "nvidia/cu13/include"]
    for library in LIBRARIES:
        (versions := folder / "versions").write_text(f"{library} {{ global: *; }};")
        functions = "\n".join(map(_function, imported[library]))
        compile_library(
            f'extern "C" {{ {_DECLARATIONS}\n{functions} }}',
            folder / library,
            f"-Wl,-soname,{library},--version-script,{versions},-rpath,$ORIGIN",
            *(runtime if library == RUNTIME else [folder / RUNTIME]),
        )
    return folder


def compile_library(source, library, *arguments):
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-xc++", "-", "-xnone", "-o", library]
    subprocess.run([*command, *arguments], input=source, text=True, check=True)


def _imports(provider):
    """Return the names of the functions that the provider takes from each library."""
    names = defaultdict(list)
    for symbol in subprocess.check_output(["nm", "-Duj", provider], text=True).split():
        name, _, library = symbol.partition("@")
        if library or name.startswith("cu"):  # the driver's symbols have no version
            names[library or DRIVER].append(name)
    return names


def _function(name):
    """Write a function that succeeds. It is weak, so that one in the C++ file replaces it."""
    body = next(body for pattern, body in _BODIES.items() if re.fullmatch(pattern, name))
    return f"__attribute__((weak)) long {name}(void* first, void* second) {{ {body} return 0; }}"


if __name__ == "__main__":
    build(sys.argv[1])
