// The settings of a build, and those of loading and running an engine.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>

#include "tenon/device.h"

namespace tenon {

/// Shapes by input name.
using Shapes = std::map<std::string, Shape, std::less<>>;

/// The input shapes to expect. An input that `min` or `max` leaves out has no such limit.
struct Profile {
  Shapes min;
  /// The shapes to tune for.
  Shapes opt;
  Shapes max;
};

/// The narrowest type that matrix products, convolutions and attention of an FP32 model may read.
enum class Precision { Float32, Float16, BFloat16 };

/// What an engine file remembers of its build.
struct BuildConfig {
  Precision precision = Precision::Float32;
  /// Lets FP32 matrix products on a GPU round their operands to 10-bit mantissas.
  bool tf32 = true;
  /// With none, the engine takes any size.
  std::vector<Profile> profiles = {};
  /// From 0 to 5: how many kernels are timed for each layer. Level 0 times none and takes the cost model's pick.
  int optimizationLevel = 3;
};

/// Called as a phase of a build or load advances.
using ProgressHandler = std::function<void(std::string_view phase, size_t done, size_t total)>;

/// What holds for this process only.
struct RuntimeOptions {
  /// By default, Device::preferred().
  std::optional<Device> device = {};
  /// Threads of the CPU back end. Zero means every core that the process may use.
  int cpuThreads = 0;
  /// Replays a repeated shape as a CUDA graph.
  bool cudaGraphs = true;
  /// Lets a GPU kernel start, and load its weights, while the one before it finishes.
  bool dependentLaunch = true;
  /// A file of kernel timings that a build reads, if it exists, and updates.
  std::filesystem::path timingCacheFile = {};
  ProgressHandler progress = {};
};

}  // namespace tenon
