// A compiled graph: buffers, and the steps that read and write them.
#pragma once

#include "plan/loop_program.h"

namespace tenon::plan {

struct Buffer {
  enum class Role : uint8_t {
    Input,      ///< The plan's input at `index`.
    Output,     ///< The plan's output at `index`.
    Weight,     ///< Holds `weight`.
    Prepared,   ///< Computed from weights when the engine loads.
    Temporary,  ///< Lives in the context's arena.
    Alias,      ///< Takes another buffer's address: a result of a Branch or a Loop, or what an iteration starts from.
    Iterated,   ///< A result of a Loop's body, which has a new address in each iteration.
  };

  bool isConstant() const { return role == Role::Weight || role == Role::Prepared; }

  Role role;
  DataType type;
  /// Padding included.
  Expr elements;
  size_t index = 0;
  Tensor weight = {};
};

/// A buffer as one step sees it.
struct Slot {
  size_t buffer;
  DataType type;
  /// No step of a run writes it, so a kernel may read it before the one before it has finished.
  bool isConstant;
  bool isWritten;
  /// The size of the whole buffer.
  Expr elements = {};
  /// No step writes the plan's inputs either, but they change from run to run.
  bool isInput = false;
};

/// A strided tensor that a heavy operation reads. The offset and strides count elements.
struct Operand {
  int slot;
  Expr offset;
  Dims shape;
  Dims strides;
};

/// One kernel. What it computes depends on the primitive:
///
/// - Map: the loop program alone.
/// - MatMul (operands of rank 3), Conv, Attention: the primitive on `operands`, with the program as its epilogue. The
///   program's axes are [batch, M, N]; [1, batch * positions, filters]; or [batch, queries, heads, valueDepth].
/// - Compact, Scan, Sort: from the dense operands[0] to the dense operands[1]. A Sort may use operands[2], which is
///   like its result, as it pleases.
/// - Scatter: the dense rows and updates, and the result, into which an earlier step has copied the data.
struct Step {
  DataType typeOf(const Operand& operand) const { return slots[operand.slot].type; }

  ir::Primitive primitive;
  /// The primitive's own result shape.
  Dims shape;
  std::vector<Operand> operands;
  LoopProgram program;
  std::vector<Slot> slots;
  std::vector<std::string> origins;
};

/// Reads int64 elements from the device into symbols.
struct Binding {
  size_t buffer;
  Dims symbols;
};

struct Stage;

/// One side of a Branch, or the body of a Loop.
struct Block {
  std::vector<Stage> stages;
  /// For each result, the buffer that holds it and its shape.
  std::vector<size_t> results;
  std::vector<Dims> shapes;
};

struct Branch {
  Expr condition;
  Block whenTrue;
  Block whenFalse;
  /// For each result, its Alias and its shape, whose dimensions are bound here where the blocks differ.
  std::vector<size_t> results;
  std::vector<Dims> shapes;
};

/// As ir::Loop.
struct Loop {
  struct Carried {
    size_t initial;
    Dims initialShape;
    /// The Alias that the body reads, and its shape, whose symbols are bound here.
    size_t current;
    Dims shape;
  };

  Expr limit;
  Expr proceeds;
  Expr count;
  std::vector<Carried> carried;
  Block body;
  /// An Alias for each result of the body.
  std::vector<size_t> results;
  std::vector<std::string> origins;
};

/// Steps that are launched without waiting for the device, and then what the host must do before the next stage.
struct Stage {
  /// Numbers all the stages of a plan.
  size_t id = 0;
  std::vector<ir::Check> checks;
  std::vector<Step> steps;
  std::variant<std::monostate, Binding, Branch, Loop> ending;
};

/// An input or output, which is dense and row-major.
struct Port {
  size_t buffer;
  Dims shape;
};

struct Plan {
  std::vector<Buffer> buffers;
  /// Computes the Prepared buffers.
  std::vector<Step> preparation;
  std::vector<Stage> stages;
  size_t stageCount = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// Calls `visit` for each stage, those inside branches and loops too, in the order of their ids.
void forEachStage(const std::vector<Stage>& stages, const std::function<void(const Stage&)>& visit);

/// The primitive's name, or for a Map "reduction" or "pointwise".
std::string_view kindOf(const Step& step);

/// Reports that the step raised the fault word.
[[noreturn]] void failOnIndex(const Step& step);

/// The text form, which leaves out the buffers' numbers: steps with the same text can share a kernel.
std::string toString(const Step& step);

}  // namespace tenon::plan
