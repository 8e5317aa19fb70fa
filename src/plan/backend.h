// What the engine needs from a device's back end.
#pragma once

#include "plan/plan.h"
#include "tenon/config.h"

namespace tenon::plan {

/// What the passes need to know of a back end.
struct Target {
  /// Whether heavy operations read 16-bit floats. If not, their operands are widened.
  bool narrowFloats = false;
  /// Whether products that share an input run faster as one.
  bool mergeProducts = false;
  /// Whether a MatMul's epilogue can read both columns of a pair, the even one and the next.
  bool pairedColumns = false;
  /// Whether kernels compute each element only once, so that one may write over the very elements that it reads.
  bool updatesInPlace = false;
  /// If not zero, the operands of heavy operations have a contiguous last axis, and their offset and other strides are
  /// multiples of this many bytes, and not zero along an axis longer than one. An attention's bias is exempt.
  /// If zero, the last axis is contiguous, or for a MatMul either of the last two.
  int64_t operandAlignment = 0;
  /// If not zero, the bytes that the pitch of a product's operands had better be a multiple of.
  int64_t cacheLine = 0;
  /// If not zero, the buffer of a product's weights has room for a multiple of this many rows.
  int64_t weightRowGroup = 0;
  /// Whether the back end has a kernel for a MatMul, Conv or Attention. If not, the node is decomposed.
  std::function<bool(const ir::Node&)> runs;
};

/// The name of one way to run a step. It is stored in engines and timing caches.
using Tactic = std::string;

/// A step, compiled for one tactic. Once prepared, it is immutable and shared between contexts.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Called once, with the address of each constant buffer of the plan, by buffer number. Returns the slots that the
  /// kernel has copied into a form of its own, and won't read again.
  virtual std::vector<int> prepare(std::span<void* const> /*addresses*/) { return {}; }
};

/// Kernels in order, with their sizes worked out. One context owns it.
class LaunchList {
 public:
  virtual ~LaunchList() = default;

  /// `addresses` is indexed by buffer number. A kernel that meets an index out of range writes one more than its
  /// position in the list to `fault`, which comes from Backend::allocateShared.
  virtual void run(std::span<void* const> addresses, int32_t* fault, StreamHandle stream) = 0;
};

struct KernelRequest {
  /// Outlives the kernel.
  const Step* step;
  Tactic tactic;
};

/// Compiled device code, by a hash of its source and architecture.
using Binaries = std::map<std::string, std::string, std::less<>>;

/// A device's peak rates, or zero where they are unknown.
struct Peak {
  double flopsPerSecond = 0;
  double bytesPerSecond = 0;
};

/// A device's memory and streams. Thread-safe, and lives as long as the process.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual std::string name() const = 0;
  /// Whether kernels read ordinary host memory.
  virtual bool isHost() const = 0;
  virtual Peak peak(DataType type) const = 0;

  /// Aligned to 256 bytes, and not initialized.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  /// Memory that the host and the device both reach, at one address.
  virtual std::shared_ptr<void> allocateShared(size_t bytes) = 0;
  /// `from` may be reused as soon as it returns.
  virtual void upload(void* to, const void* from, size_t bytes, StreamHandle stream) = 0;
  /// Waits for the copy.
  virtual void download(void* to, const void* from, size_t bytes, StreamHandle stream) = 0;
  /// Within the device's memory. Does not wait.
  virtual void copy(void* to, const void* from, size_t bytes, StreamHandle stream) = 0;

  virtual std::shared_ptr<void> createStream() = 0;
  virtual void synchronize(StreamHandle stream) = 0;
  /// The milliseconds that the work which `enqueue` puts on the stream takes.
  virtual double time(StreamHandle stream, const std::function<void()>& enqueue) = 0;
};

/// Turns the steps of one engine into kernels.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Driver& driver() const = 0;
  virtual Target target() const = 0;

  /// Every way to run the step, the most promising for these sizes first. Each of them is right for all sizes.
  virtual std::vector<Tactic> tactics(const Step& step, const sym::Bindings& sizes) const = 0;

  /// Takes device code from `binaries` where it is there, and adds what it compiles.
  virtual std::vector<std::shared_ptr<Kernel>> compile(std::span<const KernelRequest> requests, Binaries& binaries) = 0;

  /// The keys in `binaries` of a kernel's device code.
  virtual std::vector<std::string> binariesOf(const Kernel& /*kernel*/) const { return {}; }

  /// Thread-safe. The kernels outlive the list. A step may be empty at these sizes.
  virtual std::unique_ptr<LaunchList> bind(std::span<const Kernel* const> kernels,
                                           const sym::Bindings& sizes) const = 0;
};

}  // namespace tenon::plan
