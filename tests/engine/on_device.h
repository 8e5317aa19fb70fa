// The fixture that runs a test on every device, and device memory that holds tensors.
#pragma once

#include <gtest/gtest.h>

#include "tenon/tenon.h"

namespace tenon {

inline std::ostream& operator<<(std::ostream& stream, Device device) {
  return device.kind == Device::Kind::Cpu ? stream << "cpu" : stream << "cuda" << device.index;
}

namespace test {

class OnDevice : public testing::TestWithParam<Device> {
 public:
  /// With a GPU that is skipped if there is none, so that its absence shows.
  static std::vector<Device> devices() {
    std::vector<Device> all = Device::all();
    if (all.size() == 1) all.push_back(Device::cuda());
    return all;
  }

 protected:
  void SetUp() override {
    if (GetParam() != Device::cpu() && Device::all().size() == 1) GTEST_SKIP() << "no NVIDIA GPU can be used";
  }

  static RuntimeOptions options() { return {.device = GetParam(), .cpuThreads = 2}; }

  /// In true FP32, with no kernel timed.
  static Engine build(const Network& network, std::vector<Profile> profiles = {}) {
    return Engine::build(network, {.tf32 = false, .profiles = std::move(profiles), .optimizationLevel = 0}, options());
  }

  static DeviceBuffer upload(const Tensor& tensor) {
    DeviceBuffer buffer(GetParam(), tensor.byteSize());
    buffer.upload(tensor.data(), tensor.byteSize());
    return buffer;
  }

  static Tensor download(const DeviceBuffer& buffer, Shape shape, DataType type = DataType::Float32) {
    Tensor tensor(type, std::move(shape));
    buffer.download(tensor.mutableData(), tensor.byteSize());
    return tensor;
  }
};

}  // namespace test
}  // namespace tenon

#define TENON_ON_EVERY_DEVICE(Suite)                                                     \
  class Suite : public tenon::test::OnDevice {};                                         \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(tenon::test::OnDevice::devices()), \
                           testing::PrintToStringParamName())
