// Runs a tape tile by tile, and with it the kernel of a step that is a loop program alone.
#include <array>
#include <atomic>
#include <bit>

#include "cpu/tape.h"

namespace tenon::cpu {
namespace {

using Place = Operation::Place;
using Action = Operation::Action;

/// In a mask of the axes that moved, it asks even for what varies along none.
constexpr uint64_t firstTile = bit(63);
constexpr uint64_t everything = ~uint64_t{0};

/// Runs the loop as one long row where the rows of every view follow each other.
template <typename Function>
void applyFlat(Function loop, View result, std::span<View> operands, int64_t rows, int64_t columns) {
  const auto runsOn = [&](const View& view) {
    return columns == 1 ? view.rowStride == 0 || view.rowStride == 1 : view.rowStride == columns * view.columnStride;
  };
  if (rows == 1 || !runsOn(result) || !std::ranges::all_of(operands, runsOn)) {
    if (columns == 1) result.columnStride = 1;
    return loop(result, operands.data(), rows, columns);
  }
  if (columns == 1) {
    result.columnStride = result.rowStride;
    for (View& operand : operands) operand.columnStride = operand.rowStride;
  }
  loop(result, operands.data(), 1, rows * columns);
}

class Interpreter {
 public:
  Interpreter(const Tape& tape, const Frame& frame)
      : tape_(tape), tiling_(tape.tiling), frame_(frame), views_(frame.scratchAt<View>(tape.views)) {
    for (size_t axis = 0; axis < tiling_.extents.size(); ++axis) {
      position_[axis] = begin_[axis] = 0;
      end_[axis] = tiling_.extents[axis];
    }
  }

  void runTiles(int64_t first, int64_t count) {
    for (size_t axis = tiling_.extents.size(); axis-- > 0 && first > 0;) {
      if ((tiling_.outerAxes & bit(axis)) == 0) continue;
      const int64_t tiles = ceilDiv(end_[axis], tiling_.steps[axis]);
      position_[axis] = first % tiles * tiling_.steps[axis];
      first /= tiles;
    }
    for (uint64_t moved = everything; count-- > 0; moved = advance(tiling_.outerAxes)) {
      execute(tape_.outer, moved);
      if (!tape_.inner.empty()) forInnerTiles([&](int64_t, uint64_t inner) { execute(tape_.inner, inner); });
    }
  }

  void runBlock(const View& block, std::initializer_list<int64_t> position, int64_t rows, int64_t columns) {
    block_ = block;
    std::ranges::copy(position, begin_.begin());
    std::ranges::copy(position, position_.begin());
    end_[tiling_.rowAxis] = begin_[tiling_.rowAxis] + rows;
    end_[tiling_.columnAxis] = begin_[tiling_.columnAxis] + columns;
    for (uint64_t moved = everything; moved != 0; moved = advance(bit(tiling_.rowAxis) | bit(tiling_.columnAxis))) {
      execute(tape_.outer, moved);
    }
  }

 private:
  /// Steps to the next tile along `axes`, and returns those that moved. After the last, it is at the first and gives 0.
  uint64_t advance(uint64_t axes) {
    for (uint64_t moved = 0; axes != 0;) {
      const size_t axis = std::bit_width(axes) - 1;
      axes ^= bit(axis);
      if (begin_[axis] + tiling_.steps[axis] >= end_[axis]) continue;
      moved |= bit(axis);
      position_[axis] += tiling_.steps[axis];
      if (position_[axis] < end_[axis]) return moved;
      position_[axis] = begin_[axis];
    }
    return 0;
  }

  template <typename Body>
  void forInnerTiles(Body body) {
    uint64_t moved = everything;
    for (int64_t tile = 0; tile < tape_.innerTiles; ++tile, moved = advance(tiling_.innerAxes)) body(tile, moved);
  }

  /// The extent along one of this tile's two axes of something that varies along `axes`.
  int64_t span(uint64_t axes, size_t axis) const {
    return (axes & bit(axis)) != 0 ? std::min(tiling_.steps[axis], end_[axis] - position_[axis]) : 1;
  }
  int64_t rowsOf(uint64_t axes) const { return span(axes, tiling_.rowAxis); }
  int64_t columnsOf(uint64_t axes) const { return span(axes, tiling_.columnAxis); }

  int64_t offsetOf(const Operation& operation) const {
    int64_t offset = operation.offset;
    for (uint64_t axes = operation.axes; axes != 0; axes &= axes - 1) {
      const int axis = std::countr_zero(axes);
      offset = scalar::add(offset, scalar::mul(operation.strides[axis], position_[axis]));
    }
    return offset;
  }

  View locate(const Operation& operation) const {
    const size_t row = tiling_.rowAxis;
    const size_t column = tiling_.columnAxis;
    const auto along = [&](size_t axis, int64_t stride) { return (operation.axes & bit(axis)) != 0 ? stride : 0; };
    switch (operation.place) {
      case Place::Scratch:
        return {frame_.scratch + operation.location, along(row, columnsOf(operation.axes)), along(column, 1)};
      case Place::Buffer:
        return {static_cast<std::byte*>(frame_.addresses[operation.location]) +
                    offsetOf(operation) * operation.elementBytes,
                along(row, operation.strides[row]), along(column, operation.strides[column])};
      case Place::Constant: return constantOf(operation);
      default:
        return {block_.at<float>(position_[row] - begin_[row], position_[column] - begin_[column]), block_.rowStride,
                along(column, 1)};
    }
  }

  static View constantOf(const Operation& operation) { return {const_cast<uint64_t*>(&operation.constant), 0, 0}; }

  void execute(const std::vector<size_t>& list, uint64_t moved) {
    for (const size_t id : list) {
      const Operation& operation = tape_.operations[id];
      if (((operation.axes | firstTile) & moved) == 0) continue;
      const View result = views_[id] = locate(operation);
      const int64_t rows = rowsOf(operation.axes);
      const int64_t columns = columnsOf(operation.axes);
      std::array<View, Operation::maxOperands> operands;
      const size_t count = operation.operands.size();
      for (size_t k = 0; k < count; ++k) operands[k] = views_[operation.operands[k]];
      switch (operation.action) {
        case Action::None: break;
        case Action::Index: index(operation, result, rows, columns); break;
        case Action::Apply: apply(operation, result, {operands.data(), count}, rows, columns); break;
        case Action::Move: operation.loop(result, operands.data(), rows, columns); break;
        case Action::Bound: bound(operation.offset, result, operands[0], rows, columns); break;
        case Action::Reduce: reduce(operation, result, rows, columns); break;
      }
    }
  }

  static void apply(const Operation& operation, const View& result, std::span<View> operands, int64_t rows,
                    int64_t columns) {
    if (operation.links.size() <= 1) return applyFlat(operation.loop, result, operands, rows, columns);
    const auto chain = [&](const View& to, const View* from, int64_t height, int64_t width) {
      vectorLoops().chain(to, from, operation.links, height, width);
    };
    applyFlat(chain, result, operands, rows, columns);
  }

  void index(const Operation& operation, const View& result, int64_t rows, int64_t columns) const {
    const int64_t step = operation.strides[tiling_.columnAxis];
    auto* next = result.at<int64_t>(0);
    for (int64_t row = 0, first = offsetOf(operation); row < rows; ++row) {
      for (int64_t column = 0, value = first; column < columns; ++column, value = scalar::add(value, step)) {
        *next++ = value;
      }
      first = scalar::add(first, operation.strides[tiling_.rowAxis]);
    }
  }

  void bound(int64_t limit, View result, View operand, int64_t rows, int64_t columns) const {
    bool faulted = false;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        const int64_t value = *operand.at<int64_t>(row, column);
        faulted |= value < 0 || value >= limit;
        *result.at<int64_t>(row, column) = std::max<int64_t>(std::min(value, limit - 1), 0);
      }
    }
    if (faulted) std::atomic_ref(*frame_.faultWord).store(frame_.faultCode, std::memory_order_relaxed);
  }

  /// The last level of partial results is the result itself.
  void reduce(const Operation& operation, const View& result, int64_t rows, int64_t columns) {
    const auto level = [&](int64_t number) {
      const size_t offset = static_cast<size_t>(tape_.levels - 1 - number) * operation.levelBytes;
      return View{static_cast<std::byte*>(result.data) + offset, result.rowStride, result.columnStride};
    };
    const auto clear = [&](int64_t number) {
      std::array identity{constantOf(operation)};
      applyFlat(operation.fill, level(number), identity, rows, columns);
    };
    const auto takeIn = [&](int64_t number, const View& values, uint64_t axes) {
      std::array operands{level(number), values};
      applyFlat(operation.loop, level(number), operands, rowsOf(axes), columnsOf(axes));
    };

    for (int64_t number = 0; number < tape_.levels; ++number) clear(number);
    forInnerTiles([&](int64_t tile, uint64_t moved) {
      execute(operation.body, moved);
      takeIn(0, views_[operation.operands[0]], operation.axes | tiling_.innerAxes);
      const bool isLast = tile + 1 == tape_.innerTiles;
      for (int64_t number = 1, period = tape_.tilesPerPartial;
           number < tape_.levels && (isLast || (tile + 1) % period == 0); ++number, period *= Tape::fanIn) {
        takeIn(number, level(number - 1), operation.axes);
        clear(number - 1);
      }
    });
  }

  const Tape& tape_;
  const Tiling& tiling_;
  const Frame& frame_;
  View* views_;
  View block_ = {};
  /// By axis: where this tile starts, and the part of the loops to cover.
  std::array<int64_t, 64> position_;
  std::array<int64_t, 64> begin_;
  std::array<int64_t, 64> end_;
};

class LoopJob : public Job {
 public:
  LoopJob(const plan::Step& step, const sym::Bindings& sizes, int threads)
      : tape_(step, sizes, Tiling(step.program, sizes, threads), scratch_),
        tiles_(tape_.tiling.tileCount(tape_.tiling.outerAxes)) {
    // A task is worth handing to another core from a few microseconds on.
    constexpr int64_t leastElements = 16384;
    const int64_t elements = elementCount(tape_.tiling.steps) * std::max<int64_t>(tape_.innerTiles, 1);
    tilesPerTask_ = std::max(ceilDiv(leastElements, elements), ceilDiv(tiles_, int64_t{8} * threads));
    taskCount_ = ceilDiv(tiles_, tilesPerTask_);
  }

  void run(int64_t task, const Frame& frame) const override {
    const int64_t first = task * tilesPerTask_;
    Interpreter(tape_, frame).runTiles(first, std::min(tilesPerTask_, tiles_ - first));
  }

 private:
  Tape tape_;
  int64_t tiles_;
  int64_t tilesPerTask_;
};

}  // namespace

void Tape::runOn(const View& block, std::initializer_list<int64_t> position, int64_t rows, int64_t columns,
                 const Frame& frame) const {
  Interpreter(*this, frame).runBlock(block, position, rows, columns);
}

std::shared_ptr<Kernel> makeLoopKernel(const plan::Step& step, std::shared_ptr<ThreadPool> pool) {
  return std::make_shared<PlainKernel<LoopJob>>(step, std::move(pool));
}

}  // namespace tenon::cpu
