// Writes small networks in a few words, and lowers them.
#pragma once

#include <algorithm>
#include <cctype>
#include <iterator>
#include <sstream>

#include "lower/lower.h"
#include "tenon/error.h"

namespace tenon::test {

using Attributes = decltype(Node::attributes);

inline std::vector<std::string> wordsOf(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

class Model {
 public:
  /// Each word of `shape` is a size, a name, or "?" for a dynamic size without one.
  Model& input(const std::string& name, const std::string& shape, DataType type = DataType::Float32) {
    std::vector<Dimension> dimensions;
    for (const std::string& word : wordsOf(shape)) {
      dimensions.push_back(std::isdigit(word[0]) != 0 ? Dimension{std::stoll(word)}
                                                      : Dimension{-1, word == "?" ? "" : word});
    }
    network.graph.inputs.push_back({name, type, dimensions});
    return *this;
  }

  Model& zeros(const std::string& name, const Shape& shape) { return weight(name, Tensor(DataType::Float32, shape)); }

  Model& integers(const std::string& name, const Shape& values) {
    return weight(name, Tensor({static_cast<int64_t>(values.size())}, values));
  }

  Model& weight(const std::string& name, const Tensor& tensor) {
    network.graph.weights.emplace(name, tensor);
    return *this;
  }

  /// The node's first output becomes the graph's only one. "_" is an omitted input.
  Model& node(const std::string& type, const std::string& inputs, const std::string& outputs,
              const Attributes& attributes = {}) {
    Node& added = network.graph.nodes.emplace_back(Node{type, wordsOf(inputs), wordsOf(outputs), attributes});
    std::replace(added.inputs.begin(), added.inputs.end(), std::string("_"), std::string());
    return output(added.outputs.front());
  }

  Model& output(const std::string& name, std::optional<DataType> type = {}) {
    network.graph.outputs = {{name, type}};
    return *this;
  }

  Model& branches(const std::string& condition, const std::string& output, const Model& whenTrue,
                  const Model& whenFalse) {
    return node("If", condition, output,
                {{"then_branch", std::make_shared<Graph>(whenTrue.network.graph)},
                 {"else_branch", std::make_shared<Graph>(whenFalse.network.graph)}});
  }

  lower::Lowered lower() const {
    lower::Lowered lowered =
        lower::lower(network, [](ir::Value) -> Tensor { throw Error("nothing needs evaluating"); });
    ir::verify(lowered.graph);
    return lowered;
  }

  std::string outputShape() const { return sym::toString(lower().graph.outputs.front()->shape); }

  Network network;
};

/// The primitives of that kind, outside any branch.
template <typename Primitive>
std::vector<Primitive> all(const lower::Lowered& lowered) {
  std::vector<Primitive> found;
  for (const auto& node : lowered.graph.nodes) {
    if (const auto* primitive = node->as<Primitive>()) found.push_back(*primitive);
  }
  return found;
}

/// The first output's shape for those values of the symbols.
inline Shape outputShapeAt(const lower::Lowered& lowered, const Shape& symbols) {
  return sym::evaluate(lowered.graph.outputs.front()->shape, symbols);
}

/// The message of the first check that fails for those values of the symbols, or nothing.
inline std::string refusalAt(const lower::Lowered& lowered, const Shape& symbols) {
  for (const ir::Check& check : all<ir::Check>(lowered)) {
    if (check.condition.evaluate(symbols) == 0) return check.message;
  }
  return "";
}

}  // namespace tenon::test
