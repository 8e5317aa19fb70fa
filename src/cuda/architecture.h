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
};

}  // namespace tenon::cuda
