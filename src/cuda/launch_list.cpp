#include "cuda/launch_list.h"

#include <utility>

namespace tenon::cuda {
namespace {

/// `parameter` must outlive the result.
CUDA_KERNEL_NODE_PARAMS nodeOf(const Launch& launch, void** parameter) {
  const Function& function = *launch.kernel().function;
  return {function.handle,
          launch.blocks(),
          1,
          1,
          static_cast<unsigned>(function.spec.threads),
          1,
          1,
          static_cast<unsigned>(function.spec.sharedBytes),
          parameter};
}

}  // namespace

LaunchList::LaunchList(const Gpu& gpu, std::span<const plan::Kernel* const> kernels, const sym::Bindings& sizes,
                       Options options)
    : gpu_(gpu), options_(options) {
  launches_.reserve(kernels.size());
  for (int32_t number = 0; const plan::Kernel* kernel : kernels) {
    if (launches_.emplace_back(*static_cast<const Kernel*>(kernel), sizes, ++number).blocks() == 0)
      launches_.pop_back();
  }
}

void LaunchList::run(std::span<void* const> addresses, int32_t* fault, StreamHandle handle) {
  const Gpu::Scope scope(gpu_);
  auto* const stream = static_cast<CUstream>(handle);
  for (size_t k = 0; k < launches_.size(); ++k) {
    if (!launches_[k].setAddresses(addresses, fault) || executable_ == nullptr) continue;
    void* parameter = launches_[k].parameter();
    const CUDA_KERNEL_NODE_PARAMS node = nodeOf(launches_[k], &parameter);
    check(api().cuGraphExecKernelNodeSetParams(executable_.get(), nodes_[k], &node), "updating a graph");
  }
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  check(api().cuStreamIsCapturing(stream, &capture), "querying the stream");
  // Most shapes of a vision-language model never come again, so only a repeated one is worth a graph.
  const bool repeated = std::exchange(hasRun_, true);
  if (!options_.graphs || !repeated || launches_.size() < 2 || capture != CU_STREAM_CAPTURE_STATUS_NONE)
    return launchEach(stream);
  if (executable_ == nullptr) recordGraph();
  check(api().cuGraphLaunch(executable_.get(), stream), "launching a graph");
}

void LaunchList::launchEach(CUstream stream) {
  CUlaunchAttribute dependent{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  dependent.value.programmaticStreamSerializationAllowed = 1;
  for (Launch& launch : launches_) {
    void* parameter = launch.parameter();
    const CUDA_KERNEL_NODE_PARAMS node = nodeOf(launch, &parameter);
    const unsigned attributes = options_.dependentLaunch && &launch != launches_.data() ? 1 : 0;
    const CUlaunchConfig config{node.gridDimX,       1,      1,          node.blockDimX, 1, 1,
                                node.sharedMemBytes, stream, &dependent, attributes};
    check(api().cuLaunchKernelEx(&config, node.func, &parameter, nullptr), "launching a kernel");
  }
}

void LaunchList::recordGraph() {
  constexpr std::string_view doing = "recording a graph";
  CUgraph graph = nullptr;
  check(api().cuGraphCreate(&graph, 0), doing);
  graph_ = gpu_.own(graph, api().cuGraphDestroy);
  CUgraphEdgeData edge{};
  if (options_.dependentLaunch) {
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  }
  nodes_.resize(launches_.size());
  for (size_t k = 0; k < launches_.size(); ++k) {
    void* parameter = launches_[k].parameter();
    const CUDA_KERNEL_NODE_PARAMS node = nodeOf(launches_[k], &parameter);
    check(api().cuGraphAddKernelNode(&nodes_[k], graph, nullptr, 0, &node), doing);
    if (k > 0) check(api().cuGraphAddDependencies_v2(graph, &nodes_[k - 1], &nodes_[k], &edge, 1), doing);
  }
  CUgraphExec executable = nullptr;
  check(api().cuGraphInstantiateWithFlags(&executable, graph, 0), doing);
  executable_ = gpu_.own(executable, api().cuGraphExecDestroy);
}

}  // namespace tenon::cuda
