// Builds a graph of primitives in canonical form.
//
// Equal nodes are shared, views are composed, broadcasts move after the arithmetic, and small or symbolic integer
// tensors are folded. So a method may return a node of another primitive than its name says.
#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace tenon::ir {

class Builder {
 public:
  /// The ONNX nodes that new nodes are said to come from.
  void setOrigins(std::vector<std::string> origins) { origins_ = std::move(origins); }

  /// Drops the nodes that neither the outputs nor an effect need.
  Graph finish(std::vector<Value> outputs) &&;

  Value input(DataType type, Dims shape);
  Value constant(Tensor tensor);
  /// One value in any shape.
  Value fill(const Scalar& value, const Dims& shape = {});
  /// `value` in the type and shape of `like`.
  Value fillLike(Value like, double value) { return fill(Scalar(like->type, value), like->shape); }
  /// `formula` is written in the indices of `shape` (sym::indicesOf).
  Value iota(DataType type, const Dims& shape, const Expr& formula);
  /// A small tensor with the given elements, in row-major order.
  Value literal(DataType type, const Shape& shape, const Dims& elements);

  /// The operands have one shape and, a condition aside, one type.
  Value map(ScalarOp op, std::vector<Value> operands);
  Value cast(Value value, DataType type);

  /// `position` is written in the indices of `shape`, and must be in range for each of them.
  Value view(Value value, const Dims& shape, const Dims& position);
  /// The element counts must be equal.
  Value reshape(Value value, const Dims& shape);
  /// Axis k of the result is axis order[k] of `value`.
  Value transpose(Value value, const std::vector<size_t>& order);
  /// Aligns the last axes. Each dimension must be 1 or the target's when the engine runs.
  Value broadcast(Value value, const Dims& shape);
  Value slice(Value value, size_t axis, const Expr& start, const Expr& length, const Expr& step = 1);
  /// From [batch, spatial..., C] to [batch, positions..., kernel..., C], with `padding` outside the input.
  Value windows(Value value, const Dims& positions, const Dims& kernel, const Conv& geometry, const Scalar& padding);

  /// The other dimensions must be equal.
  Value concat(std::vector<Value> pieces, size_t axis);
  Value gather(Value data, std::vector<Value> positions);
  Value reduce(ScalarOp op, Value value, std::vector<size_t> axes);
  Value compact(Value mask);
  Value scatter(Value data, Value rows, Value updates, Scatter options);
  Value scan(Value value, Scan options);
  Value sort(Value keys, Sort options);

  Value matMul(Value a, Value b, DataType result);
  /// `positions` is the result's spatial shape.
  Value conv(Value image, Value filters, Conv geometry, const Dims& positions, DataType result);
  /// `bias` and `segments` may be null, and set the matching flags.
  Value attention(Value q, Value k, Value v, Value bias, Value segments, Attention options, DataType result);
  Value norm(Value value, Norm options);

  /// Does nothing if the condition always holds. One that never holds is refused only if it is reached in a run.
  void check(Check check);
  void bind(Value integers, Dims symbols);
  /// Returns the Results.
  std::vector<Value> branch(If branches, std::vector<Value> inputs);
  std::vector<Value> loop(const Loop& loop, std::vector<Value> inputs);

  /// `node` on other inputs of the same shapes.
  Value copy(const Node& node, std::vector<Value> inputs);

 private:
  Value add(Primitive primitive, std::vector<Value> inputs, DataType type, Dims shape);
  Value apply(ScalarOp op, std::vector<Value> operands, DataType type);

  Graph graph_;
  std::unordered_multimap<uint64_t, Value> known_;
  std::vector<std::string> origins_;
};

}  // namespace tenon::ir
