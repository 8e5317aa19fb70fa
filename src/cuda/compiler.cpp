#include "cuda/compiler.h"

#include <nvrtc.h>

#include <cstdlib>
#include <optional>

#include "cuda/library.h"
#include "support/checksum.h"
#include "support/files.h"
#include "support/log.h"

// clang-format off
#define TENON_NVRTC_FUNCTIONS(X)                                                                                       \
  X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram) X(nvrtcGetErrorString)                           \
  X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)
// clang-format on

namespace tenon::cuda {
namespace {

struct Header {
  const char* name;
  const char* text;
};

const std::vector<Header>& deviceHeaders() {
  static const std::vector<Header> headers{
#include "device_headers.inc"
  };
  return headers;
}

std::optional<std::filesystem::path> pathFromEnvironment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr && *value != '\0' ? std::optional<std::filesystem::path>(value) : std::nullopt;
}

struct Nvrtc {
  Nvrtc() {
    std::vector<std::string> candidates;
    const std::filesystem::path toolkit = pathFromEnvironment("CUDA_HOME").value_or("/usr/local/cuda");
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
      candidates.insert(candidates.end(), {name, toolkit / "lib64" / name});
    }
    const Library library(
        candidates,
        "compiling kernels for this GPU needs NVRTC: install the CUDA toolkit, 12.3 or later, and "
        "set CUDA_HOME if it is not in /usr/local/cuda; or use an engine that was built on such a GPU");
#define TENON_FIND(function) library.find(function, TENON_SYMBOL_NAME(function));
    TENON_NVRTC_FUNCTIONS(TENON_FIND)
#undef TENON_FIND
  }

#define TENON_MEMBER(function) decltype(&::function) function = nullptr;  // NOLINT(bugprone-macro-parentheses)
  TENON_NVRTC_FUNCTIONS(TENON_MEMBER)
#undef TENON_MEMBER
};

std::optional<std::filesystem::path> cacheFolder() {
  if (const auto folder = pathFromEnvironment("TENON_CACHE_DIR")) return *folder / "kernels";
  if (const auto folder = pathFromEnvironment("XDG_CACHE_HOME")) return *folder / "tenon/kernels";
  if (const auto folder = pathFromEnvironment("HOME")) return *folder / ".cache/tenon/kernels";
  return std::nullopt;
}

/// A cache file is the binary's digest and then the binary, so a damaged one is only a miss.
std::optional<std::string> readCached(const std::filesystem::path& path) {
  try {
    const SharedBytes file = mapFile(path);
    const std::string_view binary = file.text().substr(std::min(digest("").size(), file.bytes.size()));
    if (file.text().starts_with(digest(binary))) return std::string(binary);
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

void writeCached(const std::filesystem::path& path, const std::string& binary) {
  try {
    std::error_code reportedBelow;
    std::filesystem::create_directories(path.parent_path(), reportedBelow);
    AtomicFile file(path);
    file.write(digest(binary) + binary);
    file.commit(false);
  } catch (const Error& error) {
    report(Severity::Verbose, "a kernel was not cached: {}", error.what());
  }
}

}  // namespace

std::string binaryKey(const std::string& source, int capability) {
  static const std::string headers = [] {
    std::string all;
    for (const Header& header : deviceHeaders()) all += header.text;
    return digest(all);
  }();
  return fmt::format("{}-sm{}", digest(headers + source), capability);
}

Compiled compile(const std::string& source, int capability) {
  static const Nvrtc nvrtc;
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : deviceHeaders()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  const std::string target = fmt::format("--gpu-architecture=sm_{}{}", capability, capability == 90 ? "a" : "");
  const std::vector<const char*> options{target.c_str(), "--std=c++17", "--device-as-default-execution-space",
                                         "--ptxas-options=-v"};
  nvrtcProgram program = nullptr;
  nvrtcResult result = nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                                                texts.data(), names.data());
  if (result == NVRTC_SUCCESS)
    result = nvrtc.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  const auto fetch = [&](auto getSize, auto get) {
    size_t size = 0;
    getSize(program, &size);
    std::string text(size, '\0');
    if (size > 0) get(program, text.data());
    return text;
  };
  Compiled compiled{fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
                    fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).c_str()};
  nvrtc.nvrtcDestroyProgram(&program);
  if (result != NVRTC_SUCCESS) {
    report(Severity::Verbose, "the kernel that failed to compile:\n{}", source);
    fail("NVRTC failed to compile a kernel for sm_{}: {}\n{}", capability, nvrtc.nvrtcGetErrorString(result),
         compiled.log);
  }
  return compiled;
}

std::string compileCached(const std::string& source, int capability) {
  const auto folder = cacheFolder();
  if (!folder) return compile(source, capability).binary;
  const std::filesystem::path path = *folder / binaryKey(source, capability);
  if (auto binary = readCached(path)) return std::move(*binary);
  std::string binary = compile(source, capability).binary;
  writeCached(path, binary);
  return binary;
}

}  // namespace tenon::cuda
