// A stand-in for CUDA's runtime: one H100 whose memory is the host's and whose kernels do nothing.
// It logs what it is asked to do, and cuda_stand_in.py reads the log.

#include <cuda_runtime_api.h>
#include <cxxabi.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace {

using std::string;
using std::to_string;
using Graph = std::vector<std::function<void()>>;

constexpr size_t kMemoryBytes = size_t{80} << 30;
constexpr size_t kLargeBytes = 1 << 20;
constexpr int kDefaultSharedBytes = 48 << 10;

struct Block {
  size_t bytes;
  cudaMemoryType type;
};

struct State {
  std::recursive_mutex mutex;
  std::map<const char*, Block> blocks;
  std::map<const void*, const char*> kernels;
  std::map<cudaStream_t, Graph*> captures;
  size_t live_bytes = 0;
  int readers = 0;
  string log;
};

// Never destroyed: the provider frees memory while the process exits.
State& state = *new State;
using Lock = std::lock_guard<std::recursive_mutex>;

struct Configuration {
  dim3 grid, block;
  size_t shared;
  cudaStream_t stream;
};
thread_local std::vector<Configuration> configurations;

const cudaDeviceProp& h100() {
  static const cudaDeviceProp properties = [] {
    cudaDeviceProp p{};
    strcpy(p.name, "Stand-in H100");
    p.major = 9;
    p.totalGlobalMem = kMemoryBytes;
    p.totalConstMem = 64 << 10;
    p.l2CacheSize = 50 << 20;
    p.multiProcessorCount = 132;
    p.warpSize = p.maxBlocksPerMultiProcessor = 32;
    p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = 1024;
    p.maxThreadsDim[2] = 64;
    p.maxThreadsPerMultiProcessor = 2048;
    p.maxGridSize[0] = INT32_MAX;
    p.maxGridSize[1] = p.maxGridSize[2] = 65535;
    p.regsPerBlock = p.regsPerMultiprocessor = 65536;
    p.sharedMemPerBlock = kDefaultSharedBytes;
    p.sharedMemPerBlockOptin = 227 << 10;
    p.sharedMemPerMultiprocessor = 228 << 10;
    p.reservedSharedMemPerBlock = 1 << 10;
    p.unifiedAddressing = p.concurrentKernels = p.cooperativeLaunch = p.canMapHostMemory = 1;
    return p;
  }();
  return properties;
}

void note(const char* kind, const string& detail) {
  Lock lock(state.mutex);
  if (state.readers) state.log += string(kind) + '\t' + detail + '\n';
}

void forbid_in_capture(const string& what) {
  Lock lock(state.mutex);
  if (!state.captures.empty()) note("violations", what + " during capture");
}

// Do the work now or, if the stream is being captured, at each launch of its graph.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  Lock lock(state.mutex);
  if (state.captures.count(stream)) state.captures[stream]->push_back(work);
  else work();
  return cudaSuccess;
}

cudaError_t synchronize(const char* call) {
  note("synchronisations", "");
  forbid_in_capture(call);
  return cudaSuccess;
}

cudaMemoryType type_of(const void* pointer) {
  Lock lock(state.mutex);
  auto address = static_cast<const char*>(pointer);
  auto after = state.blocks.upper_bound(address);
  if (after == state.blocks.begin()) return cudaMemoryTypeUnregistered;
  auto& [start, block] = *--after;
  return address < start + block.bytes ? block.type : cudaMemoryTypeUnregistered;
}

cudaError_t allocate(void** pointer, size_t bytes, cudaMemoryType type) {
  Lock lock(state.mutex);
  bool on_device = type == cudaMemoryTypeDevice;
  forbid_in_capture(on_device ? "cudaMalloc" : "cudaMallocHost");
  *pointer = nullptr;
  if (!bytes) return cudaSuccess;
  if (on_device && bytes > kMemoryBytes - state.live_bytes) return cudaErrorMemoryAllocation;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (start == MAP_FAILED) return cudaErrorMemoryAllocation;
  state.blocks[static_cast<char*>(*pointer = start)] = {bytes, type};
  if (on_device) {
    state.live_bytes += bytes;
    note("allocations", to_string(bytes));
  }
  return cudaSuccess;
}

cudaError_t release(void* pointer, const char* call) {
  Lock lock(state.mutex);
  if (!pointer) return cudaSuccess;
  forbid_in_capture(call);
  auto found = state.blocks.find(static_cast<char*>(pointer));
  if (found == state.blocks.end()) return cudaErrorInvalidValue;
  if (found->second.type == cudaMemoryTypeDevice) state.live_bytes -= found->second.bytes;
  munmap(pointer, found->second.bytes);
  state.blocks.erase(found);
  return cudaSuccess;
}

// Large runs of zeros give their pages back, so that an empty cache takes no memory.
void fill(char* to, int value, size_t bytes) {
  static const size_t page = sysconf(_SC_PAGESIZE);
  if (value || bytes < kLargeBytes || type_of(to) != cudaMemoryTypeDevice) {
    memset(to, value, bytes);
    return;
  }
  size_t head = -reinterpret_cast<uintptr_t>(to) % page, tail = (bytes - head) % page;
  memset(to, 0, head);
  madvise(to + head, bytes - head - tail, MADV_DONTNEED);
  memset(to + bytes - tail, 0, tail);
}

void copy(char* to, const char* from, size_t bytes) {
  if (bytes >= kLargeBytes && !*from && !memcmp(from, from + 1, bytes - 1)) fill(to, 0, bytes);
  else memmove(to, from, bytes);
}

void note_copy(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  Lock lock(state.mutex);
  bool reads_host = type_of(from) != cudaMemoryTypeDevice;
  bool writes_host = type_of(to) != cudaMemoryTypeDevice;
  if (!bytes || (reads_host && writes_host)) return;
  note(reads_host ? "uploads" : writes_host ? "downloads" : "device_copies", to_string(bytes));
  if (!(reads_host || writes_host) || !state.captures.count(stream)) return;
  string what = (reads_host ? "an upload of " : "a download of ") + to_string(bytes) + " bytes";
  if (type_of(reads_host ? from : to) != cudaMemoryTypeHost) {
    forbid_in_capture(what + " with pageable host memory");
  } else if (reads_host) {
    // A replay reads the same address, so the provider must not have reused that buffer.
    enqueue(stream, [=, captured = string((const char*)from, bytes)] {
      if (type_of(from) != cudaMemoryTypeHost || memcmp(from, captured.data(), bytes))
        note("violations", what + " was replayed from host memory that has changed");
    });
  }
}

string name_of(const void* kernel) {
  Lock lock(state.mutex);
  if (!state.kernels.count(kernel)) return "unregistered kernel";
  char* readable = abi::__cxa_demangle(state.kernels[kernel], nullptr, nullptr, nullptr);
  string name = readable ? readable : state.kernels[kernel];
  free(readable);
  return name;
}

bool fits(dim3 size, const int* most) {
  return size.x - 1 < unsigned(most[0]) && size.y - 1 < unsigned(most[1]) &&
         size.z - 1 < unsigned(most[2]);  // a zero wraps round, and so fails too
}

string text(dim3 size) {
  return to_string(size.x) + "x" + to_string(size.y) + "x" + to_string(size.z);
}

cudaError_t launch(const void* kernel, dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  Lock lock(state.mutex);
  if (!state.readers) return cudaSuccess;
  const cudaDeviceProp& p = h100();
  string name = name_of(kernel);
  string shape = "grid " + text(grid) + ", block " + text(block) + ", shared " + to_string(shared);
  note("launches", name + '\t' + shape);
  if (!fits(grid, p.maxGridSize) || !fits(block, p.maxThreadsDim) ||
      block.x * block.y * block.z > unsigned(p.maxThreadsPerBlock) ||
      shared > p.sharedMemPerBlockOptin)
    note("violations", shape + " is beyond CUDA's limits: " + name);
  if (!state.captures.count(stream)) forbid_in_capture("a launch on another stream of " + name);
  return cudaSuccess;
}

template <class Handle>
cudaError_t new_handle(Handle* handle) {
  Lock lock(state.mutex);
  static uintptr_t last = 0x1000;  // the lowest values name CUDA's default streams
  *handle = reinterpret_cast<Handle>(last += 16);
  return cudaSuccess;
}

template <class T, class U>
cudaError_t answer(T* place, U value) {
  if (place) *place = value;
  return cudaSuccess;
}

}  // namespace

extern "C" {

// For cuda_stand_in.py, and the libraries that it generates.

size_t stand_in_begin() {
  Lock lock(state.mutex);
  if (!state.readers++) state.log.clear();
  return state.log.size();
}

const char* stand_in_end(size_t start) {
  Lock lock(state.mutex);
  thread_local string part;
  --state.readers;
  return (part = state.log.substr(start)).c_str();
}

size_t stand_in_live_bytes() { return state.live_bytes; }
void stand_in_library_launch(const char* name) { note("launches", string(name) + '\t'); }
long stand_in_new_handle(void** handle) { return new_handle(handle); }

// The device.

cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* p, int) { return answer(p, h100()); }
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, CUDART_VERSION); }
const char* cudaGetErrorName(cudaError_t) { return "cudaError"; }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "refused by the stand-in for CUDA";
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const cudaDeviceProp& p = h100();
  static const std::map<cudaDeviceAttr, size_t> known = {
      {cudaDevAttrComputeCapabilityMajor, p.major},
      {cudaDevAttrComputeCapabilityMinor, p.minor},
      {cudaDevAttrCooperativeLaunch, p.cooperativeLaunch},
      {cudaDevAttrL2CacheSize, p.l2CacheSize},
      {cudaDevAttrMaxGridDimX, p.maxGridSize[0]},
      {cudaDevAttrMaxGridDimY, p.maxGridSize[1]},
      {cudaDevAttrMaxGridDimZ, p.maxGridSize[2]},
      {cudaDevAttrMaxSharedMemoryPerBlock, p.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, p.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, p.sharedMemPerMultiprocessor},
      {cudaDevAttrMaxThreadsPerBlock, p.maxThreadsPerBlock},
      {cudaDevAttrMaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor},
      {cudaDevAttrMultiProcessorCount, p.multiProcessorCount},
      {cudaDevAttrWarpSize, p.warpSize},
  };
  return answer(value, known.count(attribute) ? known.at(attribute) : 0);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* result) {
  *function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);
  if (!*function) return answer(result, cudaDriverEntryPointSymbolNotFound);
  return answer(result, cudaDriverEntryPointSuccess);
}

// Memory.

cudaError_t cudaMalloc(void** p, size_t n) { return allocate(p, n, cudaMemoryTypeDevice); }
cudaError_t cudaMallocHost(void** p, size_t n) { return allocate(p, n, cudaMemoryTypeHost); }
cudaError_t cudaHostAlloc(void** p, size_t n, unsigned) { return cudaMallocHost(p, n); }
cudaError_t cudaFree(void* p) { return release(p, "cudaFree"); }
cudaError_t cudaFreeHost(void* p) { return release(p, "cudaFreeHost"); }
cudaError_t cudaHostGetDevicePointer(void** p, void* host, unsigned) { return answer(p, host); }

cudaError_t cudaMallocFromPoolAsync(void**, size_t, cudaMemPool_t, cudaStream_t) {
  return cudaErrorNotSupported;
}

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  *total_bytes = kMemoryBytes;
  return answer(free_bytes, kMemoryBytes - state.live_bytes);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  *attributes = {};
  return answer(&attributes->type, type_of(pointer));
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t rows, cudaMemcpyKind, cudaStream_t stream) {
  Lock lock(state.mutex);
  note_copy(to, from, width * rows, stream);
  // Pageable memory may be gone by the time of a replay.
  bool pageable = std::min(type_of(to), type_of(from)) == cudaMemoryTypeUnregistered;
  if (pageable && state.captures.count(stream)) return cudaSuccess;
  return enqueue(stream, [=] {
    for (size_t row = 0; row < rows; ++row)
      copy((char*)to + row * to_pitch, (const char*)from + row * from_pitch, width);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  forbid_in_capture("cudaMemcpy");
  return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
}

// A device variable's value is in the GPU's code, which is never loaded, so it reads as zero.
cudaError_t cudaMemcpyFromSymbol(void* to, const void*, size_t bytes, size_t, cudaMemcpyKind) {
  forbid_in_capture("cudaMemcpyFromSymbol");
  note("downloads", to_string(bytes));
  memset(to, 0, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t rows,
                              cudaStream_t stream) {
  note("fills", to_string(width * rows));
  return enqueue(stream, [=] {
    for (size_t row = 0; row < rows; ++row) fill((char*)to + row * pitch, value, width);
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return cudaMemset2DAsync(to, bytes, value, bytes, 1, stream);
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  forbid_in_capture("cudaMemset");
  return cudaMemsetAsync(to, value, bytes, nullptr);
}

// Streams, events and graphs.

cudaError_t cudaStreamCreate(cudaStream_t* s) { return new_handle(s); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* s, unsigned) { return new_handle(s); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* s, unsigned, int) { return new_handle(s); }
cudaError_t cudaEventCreate(cudaEvent_t* e) { return new_handle(e); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* e, unsigned) { return new_handle(e); }
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t, cudaEvent_t) { return answer(ms, 1); }
cudaError_t cudaDeviceSynchronize() { return synchronize("cudaDeviceSynchronize"); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return synchronize("cudaStreamSynchronize"); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return synchronize("cudaEventSynchronize"); }

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  answer(least, 0);
  return answer(greatest, -5);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return enqueue(stream, [=] { function(argument); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  Lock lock(state.mutex);
  if (!stream || state.captures.count(stream)) return cudaErrorIllegalState;
  note("captures", "");
  state.captures[stream] = new Graph;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  Lock lock(state.mutex);
  bool active = state.captures.count(stream);
  return answer(status, active ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  Lock lock(state.mutex);
  auto capture = state.captures.extract(stream);
  return capture ? answer(graph, (cudaGraph_t)capture.mapped()) : cudaErrorIllegalState;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph, unsigned long long) {
  return answer(instance, (cudaGraphExec_t) new Graph(*(Graph*)graph));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
  note("graph_launches", "");
  for (auto& work : *(Graph*)instance) enqueue(stream, work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete (Graph*)graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
  return cudaGraphDestroy((cudaGraph_t)instance);
}

// Kernels. The functions with two underscores are those that nvcc's generated code calls.

void __cudaRegisterFunction(void**, const void* kernel, char*, const char* name) {
  Lock lock(state.mutex);
  state.kernels[kernel] = name;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  configurations.push_back({grid, block, shared, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* s) {
  Configuration last = configurations.back();
  configurations.pop_back();
  *grid = last.grid, *block = last.block, *shared = last.shared;
  return answer(s, last.stream);
}

cudaError_t __cudaGetKernel(const void** handle, const void* f) { return answer(handle, f); }

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void**, size_t shared,
                               cudaStream_t stream) {
  return launch(kernel, grid, block, shared, stream);
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void**, size_t shared,
                             cudaStream_t stream) {
  return launch(kernel, grid, block, shared, stream);
}

cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void**,
                                        size_t shared, cudaStream_t stream) {
  return launch(kernel, grid, block, shared, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* c, const void* kernel, void**) {
  return launch(kernel, c->gridDim, c->blockDim, c->dynamicSmemBytes, c->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  *attributes = {};
  attributes->ptxVersion = attributes->binaryVersion = 10 * h100().major;
  attributes->maxThreadsPerBlock = h100().maxThreadsPerBlock;
  return answer(&attributes->maxDynamicSharedSizeBytes, kDefaultSharedBytes);
}

// Registers are unknown, so this is an upper bound.
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*,
                                                                   int threads, size_t shared,
                                                                   unsigned) {
  const cudaDeviceProp& p = h100();
  int by_memory = p.sharedMemPerMultiprocessor / (shared + p.reservedSharedMemPerBlock);
  int by_threads = p.maxThreadsPerMultiProcessor / std::max(threads, 1);
  return answer(blocks, std::min({by_memory, by_threads, p.maxBlocksPerMultiProcessor}));
}

}  // extern "C"
