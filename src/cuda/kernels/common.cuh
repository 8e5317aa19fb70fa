// What every generated kernel needs: vector loads and stores, index arithmetic and dependent launch.
#pragma once

#include "ir/scalar_math.h"
#include "support/narrow_float.h"

#define TENON_INLINE __device__ __forceinline__

namespace tenon {

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

constexpr unsigned wholeWarp = 0xFFFFFFFFU;

/// Lets the next kernel start. It runs up to its awaitPredecessor() beside this one.
TENON_INLINE void releaseSuccessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Before this, a kernel may read only constants, and write nothing: the arena reuses memory. Every block must get
/// here, so that waiting for one kernel is waiting for all before it.
TENON_INLINE void awaitPredecessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The dynamic shared memory, aligned as a swizzle needs.
TENON_INLINE uint32_t sharedBase() {
  extern __shared__ __align__(1024) char memory[];
  return static_cast<uint32_t>(__cvta_generic_to_shared(memory));
}

TENON_INLINE void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

struct alignas(64) TensorMap {
  char opaque[128];
};

/// Neighbouring elements, which move in one instruction for each 16 bytes.
template <typename T, int count>
struct alignas(sizeof(T) * count < 16 ? sizeof(T) * count : 16) Pack {
  T at[count];
};

template <int count, typename T>
TENON_INLINE Pack<T, count> loadPack(const T* from) {
  return *reinterpret_cast<const Pack<T, count>*>(from);
}

/// Two floats as 16-bit floats, in one instruction.
template <typename T>
TENON_INLINE uint32_t narrowPair(float low, float high);

template <>
TENON_INLINE uint32_t narrowPair<Float16>(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

template <>
TENON_INLINE uint32_t narrowPair<BFloat16>(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

/// Stores under a predicate. Given a branch, the compiler moves the arithmetic into it, where it can't overlap with
/// that of the next store.
template <typename Bytes>
TENON_INLINE void storeIf(bool wanted, void* to, const Bytes& bytes) {
  if constexpr (sizeof(Bytes) < 8) {
    if (wanted) *static_cast<Bytes*>(to) = bytes;
  } else {
    uint32_t words[sizeof(Bytes) / 4];
    memcpy(words, &bytes, sizeof(Bytes));
#pragma unroll
    for (int k = 0; k < sizeof(Bytes) / 4; k += 4) {
      if constexpr (sizeof(Bytes) == 8) {
        asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v2.b32 [%1], {%2, %3}; }" ::"r"(int{wanted}),
                     "l"(to), "r"(words[0]), "r"(words[1])
                     : "memory");
      } else {
        asm volatile(
            "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5}; }" ::"r"(int{wanted}),
            "l"(static_cast<uint32_t*>(to) + k), "r"(words[k]), "r"(words[k + 1]), "r"(words[k + 2]), "r"(words[k + 3])
            : "memory");
      }
    }
  }
}

template <typename T, typename Value, int count>
TENON_INLINE void storePack(bool wanted, T* to, const Value (&values)[count]) {
  if constexpr (sizeof(T) < sizeof(Value) && count % 2 == 0) {
    Pack<uint32_t, count / 2> pairs;
#pragma unroll
    for (int k = 0; k < count / 2; ++k) pairs.at[k] = narrowPair<T>(values[2 * k], values[2 * k + 1]);
    storeIf(wanted, to, pairs);
  } else {
    Pack<T, count> pack;
#pragma unroll
    for (int k = 0; k < count; ++k) pack.at[k] = convert<T>(values[k]);
    storeIf(wanted, to, pack);
  }
}

/// Transposes a 4 by 4 matrix of pairs, of which four neighbouring lanes each hold a row.
TENON_INLINE void transposePairs(float (&values)[8]) {
#pragma unroll
  for (int distance = 1; distance <= 2; distance *= 2) {
    const bool upper = threadIdx.x & distance;
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      if (k & 2 * distance) continue;
      const float traded = __shfl_xor_sync(wholeWarp, upper ? values[k] : values[k + 2 * distance], distance);
      values[k] = upper ? traded : values[k];
      values[k + 2 * distance] = upper ? values[k + 2 * distance] : traded;
    }
  }
}

/// An index for each axis of a loop program.
template <int rank>
struct Position {
  int index[rank + (rank == 0)];
};

/// Runs an epilogue at one position, on `Program::width` results.
template <typename Program, typename Arguments, int rank, typename Sum>
TENON_INLINE void finishAt(const Arguments& arguments, const Position<rank>& at, const Sum* results,
                           bool inside = true) {
  typename Program::Loaded loaded;
  Program::loadConstants(arguments, at, loaded);
  Program::loadVariables(arguments, at, loaded);
  Program::finish(arguments, at, loaded, results, inside);
}

template <typename Integer>
TENON_INLINE Integer floorDiv(Integer a, Integer b) {
  return scalar::div(scalar::sub(a, scalar::mod(a, b)), b);
}

template <typename Integer>
TENON_INLINE Integer floorMod(Integer a, Integer b) {
  return a - b * floorDiv(a, b);
}

TENON_INLINE int ceilDiv(int a, int b) { return (static_cast<unsigned>(a) + b - 1) / b; }

template <typename Arguments>
TENON_INLINE int64_t bound(const Arguments& arguments, int64_t index, int64_t extent) {
  if (index >= 0 && index < extent) return index;
  *arguments.fault = arguments.faultCode;
  return index < 0 ? 0 : extent - 1;
}

/// Cheaper forms of scalar operations, good to about 11 bits, for results that are about to be rounded to 16-bit
/// floats.
namespace approximate {

TENON_INLINE float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

TENON_INLINE float tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

TENON_INLINE float exp(float x) { return exp2(x * 1.442695041F); }
TENON_INLINE float div(float a, float b) { return __fdividef(a, b); }
TENON_INLINE float sigmoid(float x) { return div(1, 1 + exp(-x)); }

/// A minimax fit, within 4e-5. The polynomial turns over past the clamp.
TENON_INLINE float erf(float x) {
  const float square = fminf(x * x, 16);
  return tanh(x * (1.12814338F + square * (0.10408119F - 0.00178648F * square)));
}

}  // namespace approximate
}  // namespace tenon
