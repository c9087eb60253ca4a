"""Record the CUDA provider's kernel registry, on Linux with g++ and no GPU.

    pip install --no-deps --target /tmp/gpu-wheel 'onnxruntime-gpu==1.32.*'
    python -m tests.support.record_cuda_kernels /tmp/gpu-wheel

The registry is listed only once the provider has loaded, and TensorRT's too. So CUDA's libraries
are stood in for by ones whose every call succeeds, and that folder's TensorRT provider is replaced
by one that hands out the CUDA provider again.
"""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from tests.support import cuda_kernels

LIBRARIES = ["libcuda.so.1", "libcurand.so.10"]
LIBRARIES += [f"lib{name}.so.13" for name in ("cudart", "cublas", "cublasLt")]
NOT_TENSORRT = """
#include <dlfcn.h>
#include <memory>
#include <string>
#include <unordered_map>
#define UNUSED(n) virtual long Unused##n() { return 0; }
struct Provider {
  virtual std::shared_ptr<void> FromOptions(const void*) { return nullptr; }
  virtual std::shared_ptr<void> FromDevice(int) {
    static long options[99];
    void* library = dlopen("libonnxruntime_providers_cuda.so", RTLD_LAZY);
    Provider* cuda = ((Provider* (*)())dlsym(library, "GetProvider"))();
    cuda->Update(options, {});
    return cuda->FromOptions(options);
  }
  UNUSED(0) UNUSED(1)
  virtual void Update(void*, const std::unordered_map<std::string, std::string>&) {}
  UNUSED(2) UNUSED(3) UNUSED(4) UNUSED(5) UNUSED(6) UNUSED(7)
};
extern "C" Provider* GetProvider() { static Provider provider; return &provider; }
"""


def build(source, library, *flags):
    command = ["g++", "-w", "-shared", "-fPIC", "-xc++", "-", "-o", library, *flags]
    subprocess.run(command, input=source, text=True, check=True)


def stand_in_for_cuda(folder):
    provider = folder / "libonnxruntime_providers_cuda.so"
    imported = subprocess.check_output(["nm", "-Duj", provider], text=True).split()
    functions = defaultdict(str)
    for name, _, library in (each.partition("@") for each in imported):
        if library in LIBRARIES or (name.startswith("cu") and not library):
            functions[library or LIBRARIES[0]] += f'extern "C" long {name}() {{ return 0; }}\n'
    for library in LIBRARIES:
        (versions := folder / "versions").write_text(f"{library} {{ global: *; }};")
        flags = f"-Wl,-soname,{library},--version-script,{versions}"
        build(functions[library], folder / library, flags)
    build(NOT_TENSORRT, folder / "libonnxruntime_providers_tensorrt.so")


if __name__ == "__main__":
    libraries = Path(sys.argv[1], "onnxruntime", "capi")
    stand_in_for_cuda(libraries)
    environment = os.environ | {"LD_LIBRARY_PATH": str(libraries), "PYTHONPATH": sys.argv[1]}
    command = [sys.executable, "-m", cuda_kernels.__name__]
    cuda_kernels.RECORD.write_bytes(subprocess.check_output(command, env=environment))
