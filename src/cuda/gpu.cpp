#include "cuda/gpu.h"

#include <array>
#include <map>
#include <mutex>

namespace tenon::cuda {
namespace {

constexpr int oldestCapability = 80;

CUstream streamOf(StreamHandle handle) { return static_cast<CUstream>(handle); }
CUdeviceptr pointerOf(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }
CUresult freeMemory(void* address) { return api().cuMemFree(pointerOf(address)); }

}  // namespace

Gpu& Gpu::at(int index) {
  static std::mutex mutex;
  static auto* gpus = new std::map<int, Gpu>;  // Never destroyed, because static engines may outlive it.
  const std::lock_guard lock(mutex);
  const auto known = gpus->find(index);
  return (known != gpus->end() ? known : gpus->emplace(index, Gpu(index)).first)->second;
}

Gpu::Gpu(int index) {
  int count = 0;
  check(api().cuDeviceGetCount(&count), "counting the GPUs");
  if (index < 0 || index >= count) fail("there is no GPU {}; this machine has {}, numbered from 0", index, count);
  check(api().cuDeviceGet(&device_, index), "opening the GPU");
  std::array<char, 256> text{};
  check(api().cuDeviceGetName(text.data(), text.size() - 1, device_), "opening the GPU");
  name_ = text.data();
  architecture_ = {attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                       attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                   attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
  architecture_.sharedBytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  if (architecture_.capability < oldestCapability) {
    fail("{} is an sm_{} GPU, but Tenon needs sm_{} (Ampere) or later; --device=cpu runs without it", name_,
         architecture_.capability, oldestCapability);
  }
  check(api().cuDevicePrimaryCtxRetain(&context_, device_), "opening the GPU");
}

int Gpu::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(api().cuDeviceGetAttribute(&value, which, device_), "querying the GPU");
  return value;
}

// A failure here makes the next call fail, with a better message; and destructors use scopes too.
Gpu::Scope::Scope(const Gpu& gpu) {
  CUcontext current = nullptr;
  api().cuCtxGetCurrent(&current);
  pushed_ = current != gpu.context_ && api().cuCtxPushCurrent(gpu.context_) == CUDA_SUCCESS;
}

Gpu::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (pushed_) api().cuCtxPopCurrent(&popped);
}

plan::Peak Gpu::peak(DataType type) const {
  // A multiprocessor's dense 16-bit operations in a cycle.
  const double narrowRate = architecture_.isHopper() ? 4096 : architecture_.capability == 80 ? 2048 : 0;
  const double rate = isNarrowFloat(type) ? narrowRate : type == DataType::Float32 ? narrowRate / 2 : 0;
  return {rate * architecture_.multiprocessors * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) * 1e3,
          attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) * 2e3 *
              attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8};
}

std::shared_ptr<void> Gpu::allocate(size_t bytes) {
  const Scope scope(*this);
  CUdeviceptr address = 0;
  const CUresult result = api().cuMemAlloc(&address, std::max<size_t>(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail("{} has no room for another {} MiB", name_, bytes >> 20);
  check(result, "allocating memory");
  return own(reinterpret_cast<void*>(address), freeMemory);  // NOLINT(performance-no-int-to-ptr)
}

std::shared_ptr<void> Gpu::allocateShared(size_t bytes) {
  const Scope scope(*this);
  void* address = nullptr;
  check(api().cuMemHostAlloc(&address, bytes, CU_MEMHOSTALLOC_DEVICEMAP), "allocating pinned memory");
  return own(address, api().cuMemFreeHost);
}

void Gpu::upload(void* to, const void* from, size_t bytes, StreamHandle stream) {
  const Scope scope(*this);
  if (bytes > 0) check(api().cuMemcpyHtoDAsync(pointerOf(to), from, bytes, streamOf(stream)), "copying to the GPU");
}

void Gpu::copy(void* to, const void* from, size_t bytes, StreamHandle stream) {
  const Scope scope(*this);
  if (bytes == 0) return;
  check(api().cuMemcpyDtoDAsync(pointerOf(to), pointerOf(from), bytes, streamOf(stream)), "copying within the GPU");
}

void Gpu::download(void* to, const void* from, size_t bytes, StreamHandle stream) {
  const Scope scope(*this);
  if (bytes > 0) check(api().cuMemcpyDtoHAsync(to, pointerOf(from), bytes, streamOf(stream)), "copying from the GPU");
  synchronize(stream);
}

std::shared_ptr<void> Gpu::createStream() {
  const Scope scope(*this);
  CUstream stream = nullptr;
  check(api().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "creating a stream");
  return own(stream, api().cuStreamDestroy);
}

void Gpu::synchronize(StreamHandle stream) {
  const Scope scope(*this);
  check(api().cuStreamSynchronize(streamOf(stream)), "running kernels");
}

double Gpu::time(StreamHandle stream, const std::function<void()>& enqueue) {
  const Scope scope(*this);
  const auto createEvent = [&] {
    CUevent event = nullptr;
    check(api().cuEventCreate(&event, CU_EVENT_DEFAULT), "creating an event");
    return own(event, api().cuEventDestroy);
  };
  const auto start = createEvent();
  const auto end = createEvent();
  check(api().cuEventRecord(start.get(), streamOf(stream)), "recording an event");
  enqueue();
  check(api().cuEventRecord(end.get(), streamOf(stream)), "recording an event");
  check(api().cuEventSynchronize(end.get()), "running kernels");
  float milliseconds = 0;
  check(api().elapsedTime(&milliseconds, start.get(), end.get()), "reading a timer");
  return milliseconds;
}

}  // namespace tenon::cuda
