#include "engine/devices.h"

#include "cpu/backend.h"
#ifdef TENON_WITH_CUDA
#include "cuda/backend.h"
#endif

namespace tenon {
namespace engine {

plan::Driver& driverOf(Device device) {
  if (device.kind == Device::Kind::Cpu) return cpu::driver();
#ifdef TENON_WITH_CUDA
  return cuda::driver(device.index);
#else
  fail("this Tenon was built without CUDA's headers, so it can't use a GPU; install them and build it again");
#endif
}

std::unique_ptr<plan::Backend> createBackend(Device device, [[maybe_unused]] const BuildConfig& config,
                                             const RuntimeOptions& options) {
  driverOf(device);
#ifdef TENON_WITH_CUDA
  if (device.kind == Device::Kind::Cuda) return cuda::createBackend(device.index, config, options);
#endif
  if (options.cpuThreads < 0) fail("the number of CPU threads is {}, but it must not be negative", options.cpuThreads);
  return cpu::createBackend(options.cpuThreads);
}

}  // namespace engine

std::vector<Device> Device::all() {
  std::vector<Device> devices{cpu()};
#ifdef TENON_WITH_CUDA
  for (int index = 0; index < tenon::cuda::deviceCount(); ++index) devices.push_back(Device::cuda(index));
#endif
  return devices;
}

Device Device::preferred() { return all().size() > 1 ? cuda(0) : cpu(); }

std::string Device::name() const { return engine::driverOf(*this).name(); }

Stream::Stream(Device device) : device_(device), handle_(engine::driverOf(device).createStream()) {}

void Stream::synchronize() const { engine::driverOf(device_).synchronize(handle()); }

double Stream::time(const std::function<void()>& enqueue) const {
  return engine::driverOf(device_).time(handle(), enqueue);
}

DeviceBuffer::DeviceBuffer(Device device, size_t bytes)
    : device_(device), size_(bytes), data_(engine::driverOf(device).allocate(bytes)) {}

void DeviceBuffer::upload(const void* from, size_t bytes, StreamHandle stream) {
  if (bytes > size_) fail("cannot upload {} bytes to a buffer of {}", bytes, size_);
  engine::driverOf(device_).upload(data(), from, bytes, stream);
  engine::driverOf(device_).synchronize(stream);
}

void DeviceBuffer::download(void* to, size_t bytes, StreamHandle stream) const {
  if (bytes > size_) fail("cannot download {} bytes from a buffer of {}", bytes, size_);
  engine::driverOf(device_).download(to, data(), bytes, stream);
}

void DeviceBuffer::copyFrom(const DeviceBuffer& from, StreamHandle stream) {
  if (from.device_ != device_) fail("cannot copy between buffers of two devices");
  if (from.size_ > size_) fail("cannot copy {} bytes to a buffer of {}", from.size_, size_);
  engine::driverOf(device_).copy(data(), from.data(), from.size_, stream);
}

DeviceBuffer DeviceBuffer::slice(size_t offset, size_t bytes) const {
  if (offset > size_ || bytes > size_ - offset) fail("a buffer of {} bytes has no {} at {}", size_, bytes, offset);
  DeviceBuffer part = *this;
  part.size_ = bytes;
  part.data_ = {data_, static_cast<std::byte*>(data()) + offset};
  return part;
}

HostBuffer::HostBuffer(Device device, size_t bytes)
    : size_(bytes), data_(engine::driverOf(device).allocateShared(bytes == 0 ? 1 : bytes)) {}

}  // namespace tenon
