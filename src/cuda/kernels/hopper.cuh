// Typed wrappers over Hopper's instructions: barriers, the tensor copy engine (TMA), clusters and WGMMA.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tenon {

/// Tiles in shared memory have rows of this many bytes, swizzled in groups of eight rows.
constexpr int swizzleBytes = 128;
constexpr int groupThreads = 128;
/// The rows of one WGMMA.
constexpr int slabRows = 64;

/// The thread's warpgroup, in a form that the compiler knows to be the same across a warp.
TENON_INLINE int warpGroup() { return __shfl_sync(wholeWarp, threadIdx.x / groupThreads, 0); }

TENON_INLINE uint32_t inBlock(uint32_t address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

TENON_INLINE void syncCluster() {
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}

/// Orders no memory, and so does not wait for the thread's outstanding accesses.
TENON_INLINE void meetCluster() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }

struct Barrier {
  TENON_INLINE void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  TENON_INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  TENON_INLINE void arriveIn(int rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(inBlock(address, rank)) : "memory");
  }
  /// Arrives, and holds the phase open until copies have brought that many bytes.
  TENON_INLINE void expect(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  /// Waits for the end of the phase with that parity. On a new barrier, parity 1 has ended.
  TENON_INLINE void await(uint32_t parity) const {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(
            address),
        "r"(parity)
        : "memory");
  }

  uint32_t address;
};

TENON_INLINE void publishBarriers() {
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}

/// A ring of buffers that copies fill and warps empty, as seen by one thread that walks around it.
template <int stages>
struct Ring {
  static constexpr int barrierBytes = 16 * stages;

  TENON_INLINE void initialize(int writers, int readers) const {
#pragma unroll
    for (int k = 0; k < 2 * stages; ++k) Barrier{barriers + 8 * k}.initialize(k % 2 == 0 ? writers : readers);
  }
  TENON_INLINE Barrier full() const { return {barriers + 16 * stage}; }
  TENON_INLINE Barrier empty() const { return {barriers + 16 * stage + 8}; }
  TENON_INLINE void awaitFull() const { full().await(lap); }
  TENON_INLINE void awaitEmpty() const { empty().await(lap ^ 1); }
  TENON_INLINE void advance() {
    if (++stage == stages) stage = 0, lap ^= 1;
  }
  TENON_INLINE void skip(unsigned count) {
    lap ^= (stage + count) / stages & 1;
    stage = (stage + count) % stages;
  }

  uint32_t barriers;
  uint32_t stage = 0;
  uint32_t lap = 0;
};

TENON_INLINE void prefetchMap(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

// Each copy starts at the given coordinates, the contiguous one first. With `shared`, it lands at the same address, and
// signals the same barrier, in each block of the mask.
#define TENON_COPY(shape, coordinates, ...)                                                \
  if constexpr (shared) {                                                                  \
    asm volatile("cp.async.bulk.tensor." shape                                             \
                 ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster" \
                 " [%0], [%1, " coordinates ", %3;" ::"r"(to),                             \
                 "l"(&map), "r"(done.address), "h"(mask), __VA_ARGS__                      \
                 : "memory");                                                              \
  } else {                                                                                 \
    asm volatile("cp.async.bulk.tensor." shape                                             \
                 ".shared::cluster.global.mbarrier::complete_tx::bytes"                    \
                 " [%0], [%1, " coordinates ";" ::"r"(to),                                 \
                 "l"(&map), "r"(done.address), "h"(mask), __VA_ARGS__                      \
                 : "memory");                                                              \
  }

template <bool shared = false>
struct Copy {
  TENON_INLINE void box(int x, int y,
                        int z) const {TENON_COPY("3d", "{%4, %5, %6}], [%2]", "r"(x), "r"(y), "r"(z))} TENON_INLINE
      void box(int x, int y, int z,
               int w) const {TENON_COPY("4d", "{%4, %5, %6, %7}], [%2]", "r"(x), "r"(y), "r"(z), "r"(w))}
  /// From a map of five axes, of which the box spans the middle three.
  TENON_INLINE
      void groups(int x, int group) const {TENON_COPY("5d", "{%4, %5, %5, %5, %6}], [%2]", "r"(x), "r"(0), "r"(group))}
  /// One tap of consecutive convolution windows, the first of which has its corner at (x, y).
  TENON_INLINE void windows(int channel, int x, int y, int image, uint16_t tapX, uint16_t tapY) const {
      TENON_COPY("4d.im2col", "{%4, %5, %6, %7}], [%2], {%8, %9}", "r"(channel), "r"(x), "r"(y), "r"(image), "h"(tapX),
                 "h"(tapY))}

  uint32_t to;
  const TensorMap& map;
  Barrier done;
  uint16_t mask = 0;
};

#undef TENON_COPY

/// How WGMMA finds a tile whose rows have that many bytes, and are swizzled accordingly. Rows of 16 bytes are not.
/// `nextBytes` leads to where an operand's rows go on, if one instruction reads past their end.
template <int rowBytes = swizzleBytes>
TENON_INLINE uint64_t describeTile(uint32_t address, uint32_t nextBytes = 0) {
  constexpr uint64_t eightRows = 8 * rowBytes >> 4;
  constexpr uint64_t swizzle = rowBytes == 128 ? 1 : rowBytes == 64 ? 2 : rowBytes == 32 ? 3 : 0;
  return (address & 0x3FFFF) >> 4 | nextBytes >> 4 << 16 | eightRows << 32 | swizzle << 62;
}

TENON_INLINE void beginProducts() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TENON_INLINE void commitProducts() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits for all committed groups of products but the latest `pending`.
template <int pending>
TENON_INLINE void awaitProducts() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/// Keeps the compiler from moving uses of registers across the waits and fences of the products that use them.
template <int count>
TENON_INLINE void pin(float (&registers)[count]) {
#pragma unroll
  for (int k = 0; k < count; ++k) asm volatile("" : "+f"(registers[k])::"memory");
}

template <int count>
TENON_INLINE void pin(uint32_t (&registers)[count]) {
#pragma unroll
  for (int k = 0; k < count; ++k) asm volatile("" : "+r"(registers[k])::"memory");
}

/// The warpgroup that only issues copies hands its registers to those that compute. Zero leaves them as they are.
template <int registers>
TENON_INLINE void shrinkRegistersTo() {
  if constexpr (registers > 0) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(registers));
}

template <int registers>
TENON_INLINE void growRegistersTo() {
  if constexpr (registers > 0) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(registers));
}

}  // namespace tenon
