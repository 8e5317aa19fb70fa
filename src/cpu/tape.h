// A loop program at given sizes, as a list of operations on whole tiles.
#pragma once

#include "cpu/kernel.h"
#include "cpu/loops.h"
#include "cpu/tiling.h"

namespace tenon::cpu {

/// Its result spans only those of the tile's two axes that it varies along, and is computed again only when the tile
/// moves along one of its `axes`.
struct Operation {
  static constexpr size_t maxOperands = 8;

  /// Where the result is.
  enum class Place : uint8_t {
    Scratch,      ///< At `location` in the task's scratch memory.
    Buffer,       ///< In the buffer numbered `location`, at the element `offset` plus `strides` times the position.
    Constant,     ///< In `constant`.
    Accumulator,  ///< In the block that the heavy operation handed over.
  };

  enum class Action : uint8_t {
    None,    ///< The result is there already.
    Index,   ///< `offset` plus `strides` times the position.
    Apply,   ///< `loop` on the operands, or their chain if there are several `links`.
    Move,    ///< A gather or scatter `loop` on the operands.
    Bound,   ///< The operand, clamped to [0, offset).
    Reduce,  ///< Starts from `constant`, and takes in the operand by `loop`. `fill` copies its type.
  };

  Place place;
  Action action;
  DataType type;
  uint64_t axes = 0;
  std::vector<size_t> operands = {};
  Loop loop = nullptr;
  Loop fill = nullptr;
  size_t location = 0;
  int64_t offset = 0;
  Shape strides = {};
  uint64_t constant = 0;
  int64_t elementBytes = static_cast<int64_t>(sizeOf(type));
  std::vector<ir::ScalarOp> links = {};
  /// For a Reduce over several tiles: what runs for each, and the bytes between its levels of partial results.
  std::vector<size_t> body = {};
  size_t levelBytes = 0;
};

struct Tape {
  /// A long reduction is a tree, so that rounding errors stay small: a level takes in this many results of the one
  /// below.
  static constexpr int64_t fanIn = 64;

  Tape(const plan::Step& step, const sym::Bindings& sizes, Tiling tiles, ScratchLayout& scratch);

  /// Runs an epilogue on a block of results, whose first element is at `position`.
  void runOn(const View& block, std::initializer_list<int64_t> position, int64_t rows, int64_t columns,
             const Frame& frame) const;

  Tiling tiling;
  std::vector<Operation> operations;
  /// For each outer tile, `outer` runs once and then `inner` for each inner tile. With one inner tile, all is in
  /// `outer`.
  std::vector<size_t> outer;
  std::vector<size_t> inner;
  int64_t innerTiles;
  /// Of the tree of partial results. The lowest level takes in tiles, and fewer of them if each brings several rows.
  int64_t tilesPerPartial = fanIn;
  int64_t levels = 1;
  /// Where in scratch memory the View of each operation is.
  size_t views = 0;
};

}  // namespace tenon::cpu
