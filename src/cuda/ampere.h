// What the generators of the mma.sync kernels share.
#pragma once

#include <algorithm>
#include <cmath>

#include "cuda/families.h"

namespace tenon::cuda {

inline constexpr int chunkBytes = 16;

/// The cost of a kernel whose blocks take `busy` cycles of a multiprocessor each, and wait for `idle` more unless other
/// blocks there hide that. It lies above that of any WGMMA kernel, and below lastResort.
struct MmaCost {
  double on(const Architecture& architecture) const {
    constexpr double beyondWgmma = 1e6;
    constexpr int reservedPerBlock = 1024;
    const int resident = std::min((architecture.sharedBytes + reservedPerBlock) / (sharedBytes + reservedPerBlock),
                                  65536 / (threads * std::min(registers, 256)));
    const double turns = std::ceil(blocks / architecture.multiprocessors);
    return beyondWgmma * (turns * busy + std::ceil(turns / resident) * idle);
  }

  double blocks;
  double busy;
  double idle;
  int threads;
  int registers;
  int sharedBytes;
};

}  // namespace tenon::cuda
