// A fused region: straight-line scalar code inside a nest of loops. Both back ends run it.
#pragma once

#include "ir/graph.h"

namespace tenon::plan {

using sym::Dims;
using sym::Expr;

/// An instruction's result is named by its position in the program. 16-bit floats are held as float, and rounded only
/// by a Cast or a Store.
struct Instruction {
  enum class Kind : uint8_t {
    Constant,     ///< `constant`.
    Index,        ///< `expr`, converted to `type`.
    Load,         ///< From `slot`, at the element offset `expr`, plus the int64 operands[0] if there is one.
    Accumulator,  ///< In an epilogue, the heavy operation's result at the current position, `expr` columns on.
    Apply,        ///< `op` on `operands`.
    Bound,        ///< The int64 operands[0], clamped to [0, expr). Raises the fault word if that changed it.
    Reduce,       ///< operands[0], combined by `op` over all the inner axes.
    Store,        ///< operands[0], of the same `type`, to `slot` at the element offset `expr`.
  };

  Kind kind;
  DataType type;
  std::vector<int> operands = {};
  ir::ScalarOp op = {};
  Expr expr = {};
  int slot = -1;
  ir::Scalar constant = {};
  /// The axes that the result can vary along. A Reduce does not vary along the inner ones.
  uint64_t axes = 0;
};

/// Runs for each position in `extents`, which expressions name by sym::Expr::index. The last axis is the one along
/// which memory is most likely contiguous. No two positions store to one element, except that a store whose offset
/// uses no inner axis happens once for each outer position, even if the inner axes are empty.
struct LoopProgram {
  Dims extents;
  /// Bit k is set if axis k is reduced over. Reductions may depend on earlier ones, as those of a softmax do.
  uint64_t innerAxes = 0;
  std::vector<Instruction> instructions;
  /// In an epilogue, how many columns of the heavy operation's result each position stands for. Only a Target with
  /// pairedColumns gets other than one, or an Accumulator whose `expr` is not zero.
  int resultsPerPosition = 1;
};

/// The text form: a line for each instruction.
std::string toString(const LoopProgram& program);

}  // namespace tenon::plan
