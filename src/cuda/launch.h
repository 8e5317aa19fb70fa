// One launch of a kernel, as plain data: its grid and the bytes of its parameter.
#pragma once

#include "cuda/api.h"
#include "cuda/kernel_spec.h"

namespace tenon::cuda {

/// A generated kernel, loaded on a GPU. Steps with one signature share it.
struct Function {
  KernelSpec spec;
  std::string binaryKey;
  std::shared_ptr<CUmod_st> module;
  CUfunction handle = nullptr;
  /// How many clusters a persistent kernel runs at once.
  int64_t residentClusters = INT32_MAX;
};

struct Kernel final : plan::Kernel {
  Kernel(const plan::Step& step, std::shared_ptr<const Function> function)
      : step(step), function(std::move(function)) {}

  const plan::Step& step;
  std::shared_ptr<const Function> function;
};

class Launch {
 public:
  /// Throws if a tensor is too large for 32-bit indices.
  Launch(const Kernel& kernel, const sym::Bindings& sizes, int32_t faultCode);

  const Kernel& kernel() const { return *kernel_; }
  /// Zero if the step is empty at these sizes.
  unsigned blocks() const { return blocks_; }
  void* parameter() { return parameter_.data(); }

  /// Returns whether the parameter changed.
  bool setAddresses(std::span<void* const> addresses, int32_t* fault);

 private:
  /// A TensorMapSpec at these sizes, in bytes.
  struct TensorMap {
    int64_t offset;
    std::vector<cuuint64_t> shape;
    std::vector<cuuint64_t> strides;
    std::vector<int> firstCorner;
    std::vector<int> lastCorner;
  };

  std::byte* afterMaps() { return reinterpret_cast<std::byte*>(parameter_.data() + maps_.size()); }
  void encode(size_t map, std::byte* buffer);

  const Kernel* kernel_;
  unsigned blocks_ = 0;
  std::vector<TensorMap> maps_;
  CommonArguments common_{};

  std::vector<void*> addresses_;
  /// In units of tensor maps, which come first and need the alignment.
  std::vector<CUtensorMap> parameter_;
};

}  // namespace tenon::cuda
