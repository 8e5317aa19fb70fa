// What can be told about a value without running anything.
#pragma once

#include "ir/graph.h"

namespace tenon::ir {

/// The most elements of a tensor that is folded one element at a time.
inline constexpr int64_t smallTensorLimit = 64;

/// The elements of a small int32, int64 or bool tensor that is a Constant or an Iota, or a view of one.
std::optional<Dims> elementsOf(Value value);

/// The elements of a small Constant, or of a small view of one.
std::optional<std::vector<Scalar>> scalarsOf(Value value);

/// The one value that every element has.
std::optional<Scalar> uniformValueOf(Value value);

/// An int32, int64 or bool tensor as a formula of its indices.
std::optional<Expr> formulaOf(Value value);

/// The tensor under a view, and the position in it of an arbitrary element. What is no View views itself.
struct Viewed {
  Value base;
  Dims position;
};
Viewed peel(Value value);

/// Whether the formulas of a position are too long to build on. Their length can double with each View.
bool isUnwieldy(const Dims& position);

/// Whether it is a View that keeps all elements in their row-major order.
bool isReshape(Value value);

/// For each node, the nodes that read it, once for each of their inputs. A graph output has a null reader too.
std::vector<std::vector<Value>> readersOf(const Graph& graph);

/// The ONNX nodes behind the values, in the order of the graph, each once.
std::vector<std::string> originsOf(std::vector<Value> values);

}  // namespace tenon::ir
