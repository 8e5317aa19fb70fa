// The CUDA driver's functions, opened at run time so that one binary serves machines with and without a GPU.
#pragma once

#include <cuda.h>

#include <string>

// clang-format off
#define TENON_DRIVER_FUNCTIONS(X)                                                                                      \
  X(cuInit) X(cuGetErrorName) X(cuGetErrorString) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName)                \
  X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuCtxGetCurrent) X(cuCtxPushCurrent) X(cuCtxPopCurrent)        \
  X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync)              \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamIsCapturing) X(cuMemcpyDtoDAsync)              \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize)                                            \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuFuncSetAttribute) X(cuLaunchKernelEx)               \
  X(cuOccupancyMaxActiveClusters) X(cuTensorMapEncodeTiled) X(cuTensorMapEncodeIm2col)                                                                 \
  X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphAddKernelNode) X(cuGraphAddDependencies_v2)                              \
  X(cuGraphInstantiateWithFlags) X(cuGraphExecKernelNodeSetParams) X(cuGraphExecDestroy) X(cuGraphLaunch)
// clang-format on

namespace tenon::cuda {

struct Api {
#define TENON_MEMBER(function) decltype(&::function) function;  // NOLINT(bugprone-macro-parentheses)
  TENON_DRIVER_FUNCTIONS(TENON_MEMBER)
#undef TENON_MEMBER
  /// The first version of cuEventElapsedTime, which drivers before 12.8 have too.
  CUresult (*elapsedTime)(float* milliseconds, CUevent start, CUevent end);
};

/// Throws, with the reason, if there is no usable driver.
const Api& api();

/// Throws unless the call succeeded. `doing` completes "CUDA failed while ...".
void check(CUresult result, std::string_view doing);

}  // namespace tenon::cuda
