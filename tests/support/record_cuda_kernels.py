"""Record the CUDA provider's kernel registry, on Linux with g++ and no GPU.

    make test-cuda-dry    # installs the wheels
    python -m tests.support.record_cuda_kernels build/cuda-dry

The registry is listed only once the provider has loaded, and TensorRT's too. So this runs under
`cuda_stand_in`, and that folder's TensorRT provider is replaced by one that hands out the CUDA
provider again.
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.support import cuda_kernels, cuda_stand_in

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


if __name__ == "__main__":
    wheels = Path(sys.argv[1]).resolve()
    stand_ins, providers = cuda_stand_in.build(wheels), wheels / "onnxruntime" / "capi"
    cuda_stand_in.compile_library(NOT_TENSORRT, providers / "libonnxruntime_providers_tensorrt.so")
    paths = {"LD_LIBRARY_PATH": f"{stand_ins}:{providers}", "PYTHONPATH": str(wheels)}
    command = [sys.executable, "-m", cuda_kernels.__name__]
    cuda_kernels.RECORD.write_bytes(subprocess.check_output(command, env=os.environ | paths))
