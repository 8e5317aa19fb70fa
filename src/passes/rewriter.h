// What the passes share: copying a graph while replacing some of its nodes, and matching small patterns.
#pragma once

#include "ir/builder.h"
#include "ir/query.h"

namespace tenon::passes {

using ir::Dims;
using ir::Expr;
using ir::ScalarOp;
using ir::Value;

class Rewriter : public ir::Builder {
 public:
  /// Returns what replaces an old node, or null to have it copied.
  using Rule = std::function<Value(Value old)>;
  using Pass = std::function<ir::Graph(const ir::Graph&)>;

  /// `pass` is applied to the branches of each If and the body of each Loop.
  Rewriter(const ir::Graph& graph, Pass pass);

  /// Called once.
  ir::Graph run(const Rule& rule);

  /// The new value for an old one that has been visited, or that is constant.
  Value mapped(Value old);
  std::vector<Value> mappedInputs(Value old);

  /// The old nodes that read an old value, once for each input. A graph output has a null reader too.
  const std::vector<Value>& readers(Value old) const { return readers_[old->id]; }
  /// The only reader, or null.
  Value soleReader(Value old) const { return readers(old).size() == 1 ? readers(old)[0] : nullptr; }

  /// Has new nodes name the ONNX nodes of all these old ones.
  void standFor(const std::vector<Value>& olds);

 private:
  const ir::Graph& graph_;
  Pass pass_;
  std::vector<Value> mapped_;
  std::vector<std::vector<Value>> readers_;
};

/// The value of a tensor whose elements are all the same.
std::optional<double> uniformNumber(Value value);

/// An operation between a tensor and one number.
struct WithNumber {
  Value tensor;
  double number;
};

/// Matches a commutative `op` with a uniform operand on either side.
std::optional<WithNumber> matchWithNumber(Value value, ScalarOp op);

/// Matches multiplication or division by a number, and gives the factor.
std::optional<WithNumber> matchScaling(Value value);

/// Looks through casts between floating-point types.
Value skipCasts(Value value);

/// The tensor under a View, or else the value itself.
inline Value skipView(Value value) { return value->is<ir::View>() ? value->inputs[0] : value; }

}  // namespace tenon::passes
