// The kernels that run a loop program on its own: pointwise, transposing and reducing.
//
// A Program works on `width` neighbours along its last axis at once. It fetches what it reads into a Loaded first, so
// that the loads are in flight together, and its constants before the previous kernel has finished.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tenon {

template <typename Config, typename Program, typename Arguments>
TENON_INLINE void pointwise(const Arguments& arguments) {
  releaseSuccessor();
  const unsigned item = blockIdx.x * Config::threads + threadIdx.x;
  if (item >= Config::items(arguments)) return;
  const auto at = Program::locate(arguments, item, 0);
  typename Program::Loaded loaded;
  Program::loadConstants(arguments, at, loaded);
  awaitPredecessor();
  Program::loadVariables(arguments, at, loaded);
  Program::finish(arguments, at, loaded);
}

/// For programs whose loads are contiguous along another axis, `Config::across`, than their stores. A block passes a
/// square of those two axes through shared memory.
template <typename Config, typename Program, typename Arguments>
TENON_INLINE void transpose(const Arguments& arguments) {
  constexpr int side = 32;
  constexpr int rowsAtOnce = Config::threads / side;
  __shared__ typename Program::Staged square[side][side + 1];
  releaseSuccessor();
  awaitPredecessor();
  const auto corner = Program::locate(arguments, blockIdx.x, 0);
  const auto visit = [&](int across, int along, auto body) {
    auto at = corner;
    at.index[Config::across] += across;
    at.index[Config::along] += along;
    const bool inside = at.index[Config::across] < Config::acrossExtent(arguments) &&
                        at.index[Config::along] < Config::alongExtent(arguments);
    if (inside) body(at, square[across][along]);
  };
#pragma unroll
  for (int row = 0; row < side; row += rowsAtOnce) {
    visit(threadIdx.x % side, row + threadIdx.x / side,
          [&](const auto& at, auto& staged) { Program::stage(arguments, at, staged); });
  }
  __syncthreads();
#pragma unroll
  for (int row = 0; row < side; row += rowsAtOnce) {
    visit(row + threadIdx.x / side, threadIdx.x % side,
          [&](const auto& at, const auto& staged) { Program::finish(arguments, at, staged); });
  }
}

/// One outer position of a reducing program, as one of the `Config::team` threads that share it sees it. They are
/// neighbours if the inner axes are contiguous, and otherwise neighbours take neighbouring rows.
template <typename Config, typename Program, typename Arguments>
class Row {
 public:
  static constexpr int rowsInBlock = Config::threads / Config::team;

  TENON_INLINE explicit Row(const Arguments& arguments)
      : arguments_(arguments),
        member_(Config::contiguous ? threadIdx.x % Config::team : threadIdx.x / rowsInBlock),
        local_(Config::contiguous ? threadIdx.x / Config::team : threadIdx.x % rowsInBlock),
        row_(blockIdx.x * rowsInBlock + local_) {
    forCached([&](const auto& at, auto& loaded) { Program::loadConstants(arguments, at, loaded); });
    awaitPredecessor();
    forCached([&](const auto& at, auto& loaded) { Program::loadVariables(arguments, at, loaded); });
  }

  /// Whether this thread stores the results that the row has only one of.
  TENON_INLINE bool leads() const { return member_ == 0 && exists(); }
  TENON_INLINE auto start() const { return Program::locate(arguments_, row_, 0); }

  template <typename Body>
  TENON_INLINE void forEach(Body body) {
    if constexpr (Config::cached > 0) {
      forCached(body);
    } else {
      const unsigned items = exists() ? Config::items(arguments_) : 0;
#pragma unroll 4
      for (unsigned item = member_; item < items; item += Config::team) {
        const auto at = Program::locate(arguments_, row_, item);
        typename Program::Loaded loaded;
        Program::loadConstants(arguments_, at, loaded);
        Program::loadVariables(arguments_, at, loaded);
        body(at, loaded);
      }
    }
  }

  /// Combines `element` over the row, in the same order every time, and gives each lane its row's result. All threads
  /// of the block must call it.
  template <typename T, typename Combine, typename Element>
  TENON_INLINE auto reduce(T identity, Combine combine, Element element) {
    constexpr int rows = Config::contiguous ? 1 : Program::width;
    Pack<T, Program::width> totals;
#pragma unroll
    for (T& total : totals.at) total = identity;
    forEach([&](const auto& at, const auto& loaded) {
#pragma unroll
      for (int lane = 0; lane < Program::width; ++lane)
        totals.at[lane] = combine(totals.at[lane], element(at, loaded, lane));
    });
#pragma unroll
    for (int lane = rows; lane < Program::width; ++lane) totals.at[0] = combine(totals.at[0], totals.at[lane]);
    constexpr int inWarp = !Config::contiguous ? 1 : Config::team < 32 ? Config::team : 32;
#pragma unroll
    for (int distance = inWarp / 2; distance > 0; distance /= 2) {
      totals.at[0] = combine(totals.at[0], static_cast<T>(__shfl_xor_sync(wholeWarp, +totals.at[0], distance)));
    }
    if constexpr (Config::team > inWarp) {
      // Each reduction is its own instance of this template, so it has this memory to itself.
      __shared__ T parts[rows][Config::team / inWarp][rowsInBlock];
#pragma unroll
      for (int row = 0; row < rows && member_ % inWarp == 0; ++row)
        parts[row][member_ / inWarp][local_] = totals.at[row];
      __syncthreads();
#pragma unroll
      for (int row = 0; row < rows; ++row) {
        totals.at[row] = parts[row][0][local_];
#pragma unroll
        for (int part = 1; part < Config::team / inWarp; ++part)
          totals.at[row] = combine(totals.at[row], parts[row][part][local_]);
      }
    }
#pragma unroll
    for (int lane = rows; lane < Program::width; ++lane) totals.at[lane] = totals.at[0];
    return totals;
  }

 private:
  TENON_INLINE bool exists() const { return row_ < Config::rows(arguments_); }

  template <typename Body>
  TENON_INLINE void forCached(Body body) {
#pragma unroll
    for (int turn = 0; turn < Config::cached; ++turn) {
      const unsigned item = turn * Config::team + member_;
      if (exists() && item < Config::items(arguments_)) body(Program::locate(arguments_, row_, item), cache_[turn]);
    }
  }

  const Arguments& arguments_;
  const unsigned member_;
  const unsigned local_;
  const unsigned row_;
  /// A short row is read once and stays in registers.
  typename Program::Loaded cache_[Config::cached + (Config::cached == 0)];
};

template <typename Config, typename Program, typename Arguments>
TENON_INLINE void reduction(const Arguments& arguments) {
  releaseSuccessor();
  Row<Config, Program, Arguments> row(arguments);
  Program::run(arguments, row);
}

}  // namespace tenon
