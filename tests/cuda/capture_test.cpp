// A run can be part of a CUDA graph that the caller captures.
#include <gmock/gmock.h>

#include "cuda/backend.h"
#include "cuda/gpu.h"
#include "cuda/library.h"
#include "tenon/tenon.h"

namespace tenon::cuda {
namespace {

TEST(Capture, TheCallersGraphRepeatsTheRunOnNewContents) {
  if (deviceCount() == 0) GTEST_SKIP() << "there is no GPU";
  // A concatenation is stored, so the run has several kernels.
  Network network;
  network.graph.inputs = {{"x", DataType::Float32, {{{2, ""}, {2, ""}}}}};
  network.graph.outputs = {{"y"}};
  network.graph.nodes = {{"Concat", {"x", "x"}, {"twice"}, {{"axis", int64_t{0}}}}, {"Neg", {"twice"}, {"y"}}};
  Context context = Engine::build(network, {}, {.device = Device::cuda()}).createContext();
  const Stream stream(Device::cuda());
  DeviceBuffer x(Device::cuda(), 4 * sizeof(float));
  const DeviceBuffer y(Device::cuda(), 8 * sizeof(float));
  context.setAddress("x", x.data());
  context.setAddress("y", y.data());
  for (int run = 0; run < 3; ++run) context.enqueue(stream.handle());

  const Library driver({"libcuda.so.1"}, "the test needs the driver");
  decltype(&cuStreamBeginCapture) begin = nullptr;
  decltype(&cuStreamEndCapture) end = nullptr;
  driver.find(begin, "cuStreamBeginCapture_v2");
  driver.find(end, "cuStreamEndCapture");
  const Gpu::Scope scope(Gpu::at(0));
  auto* const handle = static_cast<CUstream>(stream.handle());
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ASSERT_EQ(begin(handle, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  context.enqueue(handle);
  ASSERT_EQ(end(handle, &graph), CUDA_SUCCESS);
  ASSERT_EQ(api().cuGraphInstantiateWithFlags(&executable, graph, 0), CUDA_SUCCESS);

  std::vector<float> values{1, 2, 3, 4};
  x.upload(values.data(), x.size(), handle);
  ASSERT_EQ(api().cuGraphLaunch(executable, handle), CUDA_SUCCESS);
  values.resize(8);
  y.download(values.data(), y.size(), handle);
  EXPECT_THAT(values, testing::ElementsAre(-1, -2, -3, -4, -1, -2, -3, -4));
  api().cuGraphExecDestroy(executable);
  api().cuGraphDestroy(graph);
}

}  // namespace
}  // namespace tenon::cuda
