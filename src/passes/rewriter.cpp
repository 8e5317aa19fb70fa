#include "passes/rewriter.h"

#include <algorithm>

namespace tenon::passes {

Rewriter::Rewriter(const ir::Graph& graph, Pass pass)
    : graph_(graph), pass_(std::move(pass)), mapped_(graph.nodes.size()), readers_(ir::readersOf(graph)) {}

ir::Graph Rewriter::run(const Rule& rule) {
  for (const auto& node : graph_.nodes) {
    setOrigins(node->origins);
    if (const auto* branches = node->as<ir::If>()) {
      ir::Node changed = *node;
      changed.primitive = ir::If{branches->condition, std::make_shared<ir::Graph>(pass_(*branches->whenTrue)),
                                 std::make_shared<ir::Graph>(pass_(*branches->whenFalse)), branches->shapes};
      mapped_[node->id] = copy(changed, mappedInputs(node.get()));
    } else if (const auto* loop = node->as<ir::Loop>()) {
      ir::Node changed = *node;
      std::get<ir::Loop>(changed.primitive).body = std::make_shared<ir::Graph>(pass_(*loop->body));
      mapped_[node->id] = copy(changed, mappedInputs(node.get()));
    } else if (Value replacement = rule(node.get())) {
      mapped_[node->id] = replacement;
    } else {
      mapped(node.get());
    }
  }
  std::vector<Value> outputs;
  for (Value output : graph_.outputs) outputs.push_back(mapped(output));
  ir::Graph result = std::move(*this).finish(std::move(outputs));
  ir::verify(result);
  return result;
}

Value Rewriter::mapped(Value old) {
  if (mapped_[old->id] == nullptr) mapped_[old->id] = copy(*old, mappedInputs(old));
  return mapped_[old->id];
}

std::vector<Value> Rewriter::mappedInputs(Value old) {
  std::vector<Value> inputs;
  inputs.reserve(old->inputs.size());
  for (Value input : old->inputs) inputs.push_back(mapped(input));
  return inputs;
}

void Rewriter::standFor(const std::vector<Value>& olds) { setOrigins(ir::originsOf(olds)); }

std::optional<double> uniformNumber(Value value) {
  const auto uniform = ir::uniformValueOf(value);
  return uniform ? std::optional(uniform->as<double>()) : std::nullopt;
}

std::optional<WithNumber> matchWithNumber(Value value, ScalarOp op) {
  for (size_t k = 0; k < 2 && value->isMap(op); ++k) {
    if (const auto number = uniformNumber(value->inputs[k])) return WithNumber{value->inputs[1 - k], *number};
  }
  return std::nullopt;
}

std::optional<WithNumber> matchScaling(Value value) {
  if (!value->isMap(ScalarOp::Div)) return matchWithNumber(value, ScalarOp::Mul);
  const auto divisor = uniformNumber(value->inputs[1]);
  return divisor ? std::optional(WithNumber{value->inputs[0], 1 / *divisor}) : std::nullopt;
}

Value skipCasts(Value value) {
  while (value->isMap(ScalarOp::Cast) && isFloat(value->inputs[0]->type)) value = value->inputs[0];
  return value;
}

}  // namespace tenon::passes
