// Puts a stage's launches on a stream: one by one the first time, and as a CUDA graph after that.
#pragma once

#include "cuda/gpu.h"
#include "cuda/launch.h"

namespace tenon::cuda {

class LaunchList final : public plan::LaunchList {
 public:
  struct Options {
    bool graphs;
    bool dependentLaunch;
  };

  LaunchList(const Gpu& gpu, std::span<const plan::Kernel* const> kernels, const sym::Bindings& sizes, Options options);

  void run(std::span<void* const> addresses, int32_t* fault, StreamHandle stream) override;

 private:
  void launchEach(CUstream stream);
  void recordGraph();

  const Gpu& gpu_;
  Options options_;
  std::vector<Launch> launches_;
  bool hasRun_ = false;
  std::shared_ptr<CUgraph_st> graph_;
  std::shared_ptr<CUgraphExec_st> executable_;
  std::vector<CUgraphNode> nodes_;
};

}  // namespace tenon::cuda
