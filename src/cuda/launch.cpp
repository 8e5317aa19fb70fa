#include "cuda/launch.h"

#include <algorithm>
#include <array>
#include <bit>

#include "plan/work.h"

namespace tenon::cuda {
namespace {

/// Kernels index in 32 bits, with room to round up to whole tiles.
constexpr int64_t elementLimit = INT32_MAX - 4095;

template <typename To>
std::vector<To> narrowed(const Shape& values) {
  std::vector<To> result;
  result.reserve(values.size());
  for (const int64_t value : values) result.push_back(static_cast<To>(value));
  return result;
}

void expectIndexable(const plan::Step& step, const sym::Bindings& sizes) {
  int64_t largest = plan::positionCount(step, sizes);
  for (const plan::Slot& slot : step.slots) largest = std::max(largest, slot.elements.evaluate(sizes));
  if (largest > elementLimit) {
    fail("node '{}' spans {} elements, but a GPU kernel can index at most {}; use a smaller batch or the CPU",
         step.origins.empty() ? "" : step.origins[0], largest, elementLimit);
  }
}

}  // namespace

Launch::Launch(const Kernel& kernel, const sym::Bindings& sizes, int32_t faultCode)
    : kernel_(&kernel), addresses_(kernel.step.slots.size()) {
  const KernelSpec& spec = kernel.function->spec;
  expectIndexable(kernel.step, sizes);
  blocks_ =
      static_cast<unsigned>(std::min(spec.tasks.evaluate(sizes), kernel.function->residentClusters) * spec.clusterSize);
  common_.faultCode = faultCode;
  for (const TensorMapSpec& map : spec.maps) {
    const auto elementBytes = static_cast<int64_t>(sizeOf(kernel.step.slots[map.slot].type));
    Shape strides = sym::evaluate(map.strides, sizes);
    const Shape shape = sym::evaluate(map.shape, sizes);
    // The stride of an axis of size one means nothing, but must still be a multiple of 16.
    for (size_t axis = 0; axis < strides.size(); ++axis)
      strides[axis] = shape[axis + 1] == 1 ? 16 : strides[axis] * elementBytes;
    maps_.push_back({map.offset.evaluate(sizes) * elementBytes, narrowed<cuuint64_t>(shape),
                     narrowed<cuuint64_t>(strides), narrowed<int>(sym::evaluate(map.firstCorner, sizes)),
                     narrowed<int>(sym::evaluate(map.lastCorner, sizes))});
  }
  const Shape values = sym::evaluate(spec.sizes, sizes);
  const size_t sizesOffset = sizeof common_ + addresses_.size() * sizeof(void*);
  parameter_.resize(maps_.size() + (sizesOffset + values.size() * sizeof(int64_t)) / sizeof(CUtensorMap) + 1);
  std::ranges::copy(std::as_bytes(std::span(values)), afterMaps() + sizesOffset);
}

bool Launch::setAddresses(std::span<void* const> addresses, int32_t* fault) {
  const std::vector<plan::Slot>& slots = kernel_->step.slots;
  const auto addressOf = [&](const plan::Slot& slot) { return addresses[slot.buffer]; };
  if (fault == common_.fault && std::ranges::equal(addresses_, slots, {}, {}, addressOf)) return false;
  std::ranges::transform(slots, addresses_.begin(), addressOf);
  common_.fault = fault;

  std::memcpy(afterMaps(), &common_, sizeof common_);
  std::ranges::copy(std::as_bytes(std::span(addresses_)), afterMaps() + sizeof common_);
  for (size_t map = 0; map < maps_.size(); ++map)
    encode(map, static_cast<std::byte*>(addresses_[kernel_->function->spec.maps[map].slot]));
  return true;
}

void Launch::encode(size_t map, std::byte* buffer) {
  const TensorMapSpec& spec = kernel_->function->spec.maps[map];
  const TensorMap& sized = maps_[map];
  const bool windows = !spec.steps.empty();
  // A product of no depth, or attention to no keys, copies nothing.
  if (!windows && std::ranges::count(sized.shape, 0) > 0) return;
  const DataType element = kernel_->step.slots[spec.slot].type;
  // FP32 is rounded to TF32 by the copy; the tensor cores would only truncate it.
  const CUtensorMapDataType type =
      element == DataType::Float32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
  const auto rank = static_cast<cuuint32_t>(sized.shape.size());
  std::array<cuuint32_t, 5> box{};
  std::array<cuuint32_t, 5> steps{1, 1, 1, 1, 1};
  std::ranges::copy(spec.box, box.begin());
  std::ranges::copy(spec.steps, steps.begin() + 1);
  constexpr auto interleave = CU_TENSOR_MAP_INTERLEAVE_NONE;
  // The swizzles of 32, 64 and 128 bytes are numbered from one.
  const auto swizzle = static_cast<CUtensorMapSwizzle>(std::countr_zero(static_cast<unsigned>(spec.rowBytes) / 16));
  constexpr auto promotion = CU_TENSOR_MAP_L2_PROMOTION_L2_256B;
  constexpr auto zeros = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  check(windows ? api().cuTensorMapEncodeIm2col(&parameter_[map], type, rank, buffer + sized.offset, sized.shape.data(),
                                                sized.strides.data(), sized.firstCorner.data(), sized.lastCorner.data(),
                                                box[0], box[1], steps.data(), interleave, swizzle, promotion, zeros)
                : api().cuTensorMapEncodeTiled(&parameter_[map], type, rank, buffer + sized.offset, sized.shape.data(),
                                               sized.strides.data(), box.data(), steps.data(), interleave, swizzle,
                                               promotion, zeros),
        "describing a tensor to the copy engine");
}

}  // namespace tenon::cuda
