// If: one branch inline where only one can run, and otherwise a graph for each.
#include <algorithm>

#include "lower/graph.h"
#include "lower/operators.h"
#include "lower/schedule.h"
#include "lower/subgraph.h"

namespace tenon::lower {
namespace {

class Conditional {
 public:
  explicit Conditional(Node& node) : node_(node), names_(namesReadBy(node.source())) {
    names_.erase(names_.begin());  // The condition.
    std::ranges::sort(names_);
    names_.erase(std::unique(names_.begin(), names_.end()), names_.end());
  }

  const Graph& graphOf(bool side) const {
    const std::string_view name = side ? "then_branch" : "else_branch";
    const Graph& graph = node_.graph(name);
    if (!graph.inputs.empty() || graph.outputs.size() != node_.outputCount()) {
      fail("'{}' must have no inputs and {} outputs", name, node_.outputCount());
    }
    return graph;
  }

  Values lowerInline(bool side) const {
    Environment captured;
    for (const std::string_view name : names_) captured.emplace(name, node_.environment().at(name));
    return lowerGraph(graphOf(side), node_.scope(), std::move(captured), node_.network());
  }

  /// Both sides take the same inputs, which are left in `inputs`.
  std::shared_ptr<const ir::Graph> lowerApart(bool side, std::vector<ir::Value>& inputs) const {
    Scope inner = node_.scope().branch();
    Environment captured;
    inputs.clear();
    for (const std::string_view name : names_)
      captured.emplace(name, capture(node_.environment().at(name), inner, inputs));
    const Values outputs = lowerGraph(graphOf(side), inner, std::move(captured), node_.network());
    return std::make_shared<const ir::Graph>(std::move(inner.builder()).finish(nodesOf(outputs)));
  }

  /// The shape of one result, with a new symbol wherever the sides differ.
  Dims merge(size_t index, ir::Value a, ir::Value b) const {
    if (a->type != b->type || a->rank() != b->rank()) {
      fail("output {} is {} {} in one branch and {} {} in the other, but must have one type and rank", index,
           tenon::nameOf(a->type), sym::toString(a->shape), tenon::nameOf(b->type), sym::toString(b->shape));
    }
    Dims shape = a->shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (a->shape[axis] == b->shape[axis]) continue;
      const sym::Range left = a->shape[axis].range();
      const sym::Range right = b->shape[axis].range();
      shape[axis] = node_.scope().freshSymbol(
          {std::max<int64_t>(std::min(left.min, right.min), 0), std::max(left.max, right.max)});
    }
    return shape;
  }

 private:
  Node& node_;
  std::vector<std::string_view> names_;
};

Values conditional(Node& node) {
  const Conditional branches(node);
  const Expr condition = node.scope().integersOf(scalarOf(node.input(0), "the condition").node()).front();
  if (condition.constant()) return branches.lowerInline(condition != 0);

  ir::If primitive{condition};
  std::vector<ir::Value> inputs;
  for (const bool side : {true, false}) {
    try {
      (side ? primitive.whenTrue : primitive.whenFalse) = branches.lowerApart(side, inputs);
    } catch (const Violation& violation) {
      // Exporters guard shapes that can't occur. Such a branch is an error only in a run that takes it.
      node.require(side ? 1 - condition : condition, violation.what());
      return branches.lowerInline(!side);
    }
  }

  for (size_t index = 0; index < node.outputCount(); ++index) {
    primitive.shapes.push_back(
        branches.merge(index, primitive.whenTrue->outputs[index], primitive.whenFalse->outputs[index]));
  }
  Values results;
  for (const ir::Value result : node.scope().builder().branch(std::move(primitive), std::move(inputs))) {
    results.emplace_back(node.scope(), result);
  }
  return results;
}

}  // namespace

Operators controlOperators() {
  return {
      {"If", "bool", conditional, Precision::AsGiven, "Where both branches can run, their results must have one rank"}};
}

}  // namespace tenon::lower
