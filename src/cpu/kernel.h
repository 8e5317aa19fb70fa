// What the CPU's kernels have in common: at given sizes, each is a set of independent tasks.
#pragma once

#include <algorithm>
#include <utility>

#include "plan/backend.h"
#include "support/thread_pool.h"

namespace tenon::cpu {

constexpr int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t roundUp(int64_t a, int64_t multiple) { return ceilDiv(a, multiple) * multiple; }

/// The size of blocks that cover a positive `extent` as evenly as their `multiple` allows, and are about `limit` at
/// most.
constexpr int64_t evenBlock(int64_t extent, int64_t limit, int64_t multiple = 1) {
  return std::min(extent, roundUp(ceilDiv(extent, ceilDiv(extent, limit)), multiple));
}

/// Lays out the memory that a task has to itself.
class ScratchLayout {
 public:
  /// Returns the offset of `count` more elements.
  template <typename T>
  size_t reserve(int64_t count) {
    return std::exchange(bytes_, bytes_ + static_cast<size_t>(roundUp(count * static_cast<int64_t>(sizeof(T)), 64)));
  }

  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

/// The memory that a task works with.
struct Frame {
  template <typename T>
  T* scratchAt(size_t offset) const {
    return reinterpret_cast<T*>(scratch + offset);
  }

  std::span<void* const> addresses;
  std::byte* scratch;
  /// A task that meets an index out of range writes the code to the word.
  int32_t* faultWord;
  int32_t faultCode;
};

/// An operand at given sizes.
struct BoundOperand {
  BoundOperand(const plan::Operand& operand, const plan::Slot& slot, const sym::Bindings& sizes)
      : buffer(slot.buffer),
        offset(operand.offset.evaluate(sizes)),
        shape(sym::evaluate(operand.shape, sizes)),
        strides(sym::evaluate(operand.strides, sizes)) {}

  BoundOperand(const plan::Step& step, size_t position, const sym::Bindings& sizes)
      : BoundOperand(step.operands[position], step.slots[step.operands[position].slot], sizes) {}

  template <typename T = float>
  T* data(std::span<void* const> addresses) const {
    return static_cast<T*>(addresses[buffer]) + offset;
  }

  size_t buffer;
  int64_t offset;
  Shape shape;
  Shape strides;
};

/// A kernel at given sizes.
class Job {
 public:
  virtual ~Job() = default;

  virtual void run(int64_t task, const Frame& frame) const = 0;

  int64_t taskCount() const { return taskCount_; }
  size_t scratchBytes() const { return scratch_.bytes(); }

 protected:
  int64_t taskCount_ = 0;
  ScratchLayout scratch_;
};

class Kernel : public plan::Kernel {
 public:
  Kernel(const plan::Step& step, std::shared_ptr<ThreadPool> pool) : step_(step), pool_(std::move(pool)) {}

  virtual std::unique_ptr<Job> bind(const sym::Bindings& sizes) const = 0;

 protected:
  const plan::Step& step_;
  std::shared_ptr<ThreadPool> pool_;
};

/// A kernel that needs no preparation, and leaves everything to its job.
template <typename JobType>
class PlainKernel : public Kernel {
 public:
  using Kernel::Kernel;

  std::unique_ptr<Job> bind(const sym::Bindings& sizes) const override {
    return std::make_unique<JobType>(step_, sizes, pool_->size());
  }
};

using KernelFactory = std::shared_ptr<Kernel>(const plan::Step& step, std::shared_ptr<ThreadPool> pool);

KernelFactory makeLoopKernel;
KernelFactory makeProductKernel;
KernelFactory makeAttentionKernel;
KernelFactory makeStandaloneKernel;

/// Whether makeProductKernel takes the convolution.
bool runsConvolution(const ir::Node& node);

}  // namespace tenon::cpu
