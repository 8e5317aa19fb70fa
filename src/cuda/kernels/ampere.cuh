// Typed wrappers over the instructions that every GPU has from sm_80 on: asynchronous copies, ldmatrix and mma.sync.
//
// A chunk is 16 bytes of a row, and a matrix is one chunk of each of 8 rows. In registers, lane 4 g + t holds bytes
// 4 t to 4 t + 3 of a matrix's row g. In these terms, TF32 and the 16-bit types have the same operand layouts.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tenon {

constexpr int chunkBytes = 16;

/// Starts to copy a chunk to shared memory. Only its first `bytes` are read, and the rest become zeros.
TENON_INLINE void copyChunk(uint32_t to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
}

TENON_INLINE void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for the whole block, and for all its committed groups of copies but the latest `pending`.
template <int pending>
TENON_INLINE void awaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
  __syncthreads();
}

/// Loads four matrices. Lane 8 m + r gives the address of row r of matrix m.
TENON_INLINE void loadMatrices(uint32_t (&to)[4], uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(address)
               : "memory");
}

/// The same, transposing each as 8 by 8 elements of 16 bits.
TENON_INLINE void loadTransposedMatrices(uint32_t (&to)[4], uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(address)
               : "memory");
}

TENON_INLINE uint32_t loadWord(uint32_t address) {
  uint32_t word;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(word) : "r"(address) : "memory");
  return word;
}

/// The chunk of a block of 16 rows by 2 chunks that a lane points loadMatrices at.
struct LaneChunk {
  /// Down and then across, which makes one left operand.
  TENON_INLINE static LaneChunk downFirst() { return {threadIdx.x % 16, threadIdx.x / 16 % 2}; }
  /// Across and then down, which makes two right operands.
  TENON_INLINE static LaneChunk acrossFirst() {
    return {threadIdx.x % 8 + threadIdx.x / 16 % 2 * 8, threadIdx.x / 8 % 2};
  }

  uint32_t row;
  uint32_t chunk;
};

/// Rounds FP32 to TF32, which the tensor cores would only truncate it to. Other types stay as they are.
template <typename Element, int count>
TENON_INLINE void roundOperand(uint32_t (&words)[count]) {
  if constexpr (sizeof(Element) == 4) {
#pragma unroll
    for (uint32_t& word : words) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(floatOf(word)));
  }
}

/// Adds the product of 16 rows and 8 columns, two chunks deep. Lane 4 g + t has the sums of columns 2 t and 2 t + 1, in
/// row g and then in row g + 8.
template <typename Element>
TENON_INLINE void multiplyAdd(float* sums, const uint32_t* left, const uint32_t* right);

#define TENON_MULTIPLY_ADD(Element, shape, type)                                                          \
  template <>                                                                                             \
  TENON_INLINE void multiplyAdd<Element>(float* sums, const uint32_t* left, const uint32_t* right) {      \
    asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                                  \
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                             \
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1])); \
  }

TENON_MULTIPLY_ADD(Float16, "m16n8k16", "f16")
TENON_MULTIPLY_ADD(BFloat16, "m16n8k16", "bf16")
TENON_MULTIPLY_ADD(float, "m16n8k8", "tf32")

#undef TENON_MULTIPLY_ADD

}  // namespace tenon
