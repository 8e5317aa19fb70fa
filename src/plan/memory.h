// Places buffers in an arena, so that those which are never alive together share memory.
#pragma once

#include "plan/backend.h"

namespace tenon::plan {

inline constexpr size_t arenaAlignment = 256;

/// A buffer is alive from the start of step `first` to the end of step `last`.
struct Lifetime {
  size_t buffer;
  size_t first;
  size_t last;
  /// An earlier lifetime, by its position, of the same size, whose memory this one takes over in its first step.
  std::optional<size_t> overwrites = {};
};

/// For each stage, by its id, the Temporary buffers that it is the first to write, in that order. Those that a later
/// stage reads are alive to the end.
std::vector<std::vector<Lifetime>> findLifetimes(const Plan& plan, const Target& target);

struct Arena {
  std::vector<size_t> offsets;
  size_t bytes = 0;
};

/// `lifetimes` are in the order of their first steps, and `bytes` has the size of each.
Arena planArena(std::span<const Lifetime> lifetimes, std::span<const size_t> bytes);

/// Throws if the size is negative or beyond any machine's memory.
size_t byteSize(const Buffer& buffer, const sym::Bindings& sizes);

}  // namespace tenon::plan
