#include "cuda/api.h"

#include "cuda/library.h"

namespace tenon::cuda {
namespace {

std::string explain(const Api& functions, CUresult result) {
  const char* name = "an unknown error";
  const char* meaning = "";
  functions.cuGetErrorName(result, &name);
  functions.cuGetErrorString(result, &meaning);
  return name != nullptr && meaning != nullptr ? fmt::format("{} ({})", meaning, name)
                                               : fmt::format("error {}", static_cast<int>(result));
}

Api open() {
  const Library driver({"libcuda.so.1"}, "a GPU needs NVIDIA's driver, version 545 or later");
  Api functions{};
#define TENON_FIND(function) driver.find(functions.function, TENON_SYMBOL_NAME(function));
  TENON_DRIVER_FUNCTIONS(TENON_FIND)
#undef TENON_FIND
  driver.find(functions.elapsedTime, "cuEventElapsedTime");
  if (const CUresult result = functions.cuInit(0); result != CUDA_SUCCESS)
    fail("CUDA failed to start: {}", explain(functions, result));
  return functions;
}

}  // namespace

const Api& api() {
  static const Api functions = open();
  return functions;
}

void check(CUresult result, std::string_view doing) {
  if (result != CUDA_SUCCESS) fail("CUDA failed while {}: {}", doing, explain(api(), result));
}

}  // namespace tenon::cuda
