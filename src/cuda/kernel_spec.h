// A generated kernel: its source, and how to launch it at any sizes.
#pragma once

#include "cuda/architecture.h"
#include "plan/backend.h"

namespace tenon::cuda {

using sym::Dims;
using sym::Expr;

/// How the tensor copy engine reads an operand. The contiguous axis
/// comes first, and sizes count elements.
struct TensorMapSpec {
  int slot;
  Expr offset;
  Dims shape;
  /// Of all axes but the first.
  Dims strides;
  /// For windows, only the channels and the number of windows.
  Shape box;

  /// For a convolution's windows, along x and y: the corner of the first, the corner of the last counted from the
  /// image's far edge, and the step between them.
  Dims firstCorner = {};
  Dims lastCorner = {};
  Shape steps = {};

  /// The distance between a tile's rows in shared memory, over which they are swizzled.
  int rowBytes = 128;
};

/// The start of every kernel's one parameter, after its tensor maps. An address for each slot and the sizes follow.
struct CommonArguments {
  int32_t* fault;

  int32_t faultCode;
};

struct KernelSpec {
  /// It defines the function `run`, and holds no text from the model.
  std::string source;
  std::vector<TensorMapSpec> maps;
  Dims sizes;
  /// The number of clusters, or zero if there is nothing to do.
  Expr tasks;
  int threads = 0;
  int clusterSize = 1;
  int sharedBytes = 0;
  /// If not zero, at most this many blocks are launched for each multiprocessor, and they loop over the tasks.
  int persistentBlocks = 0;
};

/// One way to run a step.
struct Candidate {
  plan::Tactic name;
  /// The cost model's estimate. Only the order matters.
  double cost;
  std::function<KernelSpec()> generate;
};

/// Every way to run the step, the cheapest at these sizes first. They refer to the step.
std::vector<Candidate> candidatesFor(const plan::Step& step, const Architecture& architecture,
                                     const sym::Bindings& sizes);

/// Throws if the step has no such tactic.
KernelSpec generate(const plan::Step& step, const Architecture& architecture, const plan::Tactic& tactic);

plan::Target targetFor(const Architecture& architecture);

}  // namespace tenon::cuda
