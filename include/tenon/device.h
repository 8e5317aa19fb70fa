// Devices, and the memory and streams that belong to them.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "tenon/types.h"

namespace tenon {

/// The CPU or one NVIDIA GPU.
struct Device {
  enum class Kind { Cpu, Cuda };

  static Device cpu() { return {Kind::Cpu, 0}; }
  static Device cuda(int index = 0) { return {Kind::Cuda, index}; }

  /// The first GPU if there is one, and otherwise the CPU.
  static Device preferred();

  /// The CPU, then every GPU.
  static std::vector<Device> all();

  /// Such as "CPU" or "NVIDIA H100 80GB HBM3". Throws, with the reason, if the device can't be used.
  std::string name() const;

  bool operator==(const Device&) const = default;

  Kind kind = Kind::Cpu;
  int index = 0;
};

/// A cudaStream_t or CUstream. Null is CUDA's default stream. The CPU works synchronously and takes any handle.
using StreamHandle = void*;

/// A stream for programs that don't otherwise use CUDA.
class Stream {
 public:
  explicit Stream(Device device);

  StreamHandle handle() const { return handle_.get(); }

  /// Waits for everything enqueued so far.
  void synchronize() const;

  /// Calls `enqueue` and returns the milliseconds that the device spent on what it put on this stream.
  double time(const std::function<void()>& enqueue) const;

 private:
  Device device_;
  std::shared_ptr<void> handle_;
};

/// Memory on a device. Copies share it.
class DeviceBuffer {
 public:
  DeviceBuffer(Device device, size_t bytes);

  void* data() const { return data_.get(); }
  size_t size() const { return size_; }

  /// Copies from or to the host, after the work already on `stream`, and waits for the copy.
  void upload(const void* from, size_t bytes, StreamHandle stream = nullptr);
  void download(void* to, size_t bytes, StreamHandle stream = nullptr) const;

  /// Puts a copy of all of `from`, which is on the same device, on `stream`, and does not wait for it.
  void copyFrom(const DeviceBuffer& from, StreamHandle stream = nullptr);

  /// A part of this buffer, which shares its memory.
  DeviceBuffer slice(size_t offset, size_t bytes) const;

 private:
  Device device_;
  size_t size_;
  std::shared_ptr<void> data_;
};

/// Host memory that a device copies at full speed: for a GPU, it is pinned. Copies share it.
class HostBuffer {
 public:
  HostBuffer(Device device, size_t bytes);

  void* data() const { return data_.get(); }
  size_t size() const { return size_; }

 private:
  size_t size_;
  std::shared_ptr<void> data_;
};

}  // namespace tenon
