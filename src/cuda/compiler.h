// Compiles generated kernels with NVRTC, through a cache on disk.
#pragma once

#include <string>

namespace tenon::cuda {

/// Names the machine code of a source for an architecture. It covers the embedded headers too.
std::string binaryKey(const std::string& source, int capability);

struct Compiled {
  std::string binary;
  /// The compiler's report on registers, spills and anything that it had to slow down.
  std::string log;
};

/// Needs NVRTC, but no GPU. Thread-safe.
Compiled compile(const std::string& source, int capability);

/// The same, from the folder `kernels` of $TENON_CACHE_DIR, $XDG_CACHE_HOME/tenon or ~/.cache/tenon if it is there.
std::string compileCached(const std::string& source, int capability);

}  // namespace tenon::cuda
