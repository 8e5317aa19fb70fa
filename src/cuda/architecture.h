// What kernel generation knows of a GPU.
#pragma once

namespace tenon::cuda {

struct Architecture {
  /// TMA and WGMMA in the form that Tenon's kernels use exist on this generation only.
  bool isHopper() const { return capability == 90; }
  bool hasDependentLaunch() const { return capability >= 90; }

  /// Such as 80 for sm_80.
  int capability;
  int multiprocessors;
  /// Whether FP32 products may round their operands to TF32.
  bool tf32 = true;
  /// The most shared memory that a block can have. No GPU from sm_80 on offers less than this default.
  int sharedBytes = 99 * 1024;
};

}  // namespace tenon::cuda
