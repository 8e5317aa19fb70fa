// What the generators of Hopper's kernels share: the budget of registers and shared memory, and WGMMA's operand lists.
#pragma once

#include "cuda/source_writer.h"

namespace tenon::cuda {

inline constexpr int swizzleBytes = 128;
inline constexpr int slabRows = 64;

/// The shared memory that each of so many blocks on one multiprocessor can have for its tiles.
int tileBytesAvailable(int blocks);
/// Follows the tiles.
inline constexpr int barrierBytes = 512;

/// A whole operand, to be copied in such boxes.
TensorMapSpec mapOf(const plan::Operand& operand, Shape box);

/// Some warpgroups that compute, and a last one, or just two warps, that copy.
struct Crew {
  /// If each computing thread can have `registers` with that many blocks on a multiprocessor, and WGMMAs of so many
  /// columns.
  static std::optional<Crew> fit(int groups, int blocks, int registers, int widestProduct);

  /// Completes a kernel of this crew.
  KernelSpec finish(SourceWriter&& writer, std::string_view header, std::string_view kernel) const;

  int groups;
  int blocks;
  /// What each computing thread has.
  int registers;
  /// What the copying warpgroup keeps after giving the rest away, or zero if the others don't need it to.
  int copyRegisters;
};

/// A member function `name<accumulate>(sums, left, right)` that issues one WGMMA of 64 rows.
struct Wgmma {
  std::string print(std::string_view name) const;

  DataType type;
  int columns;
  /// Whether `left` points to four registers. Otherwise it describes a tile, as `right` does.
  bool leftInRegisters = false;
  /// Whether the right tile's rows run along the result's columns.
  bool rightTransposed = false;
};

}  // namespace tenon::cuda
