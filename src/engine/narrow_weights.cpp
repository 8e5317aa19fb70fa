#include "engine/narrow_weights.h"

#include <algorithm>
#include <set>

#include "passes/passes.h"
#include "support/files.h"
#include "support/thread_pool.h"

namespace tenon::engine {
namespace {

constexpr int64_t smallestNarrowedWeight = 4096;

using Names = std::set<std::string, std::less<>>;

void collectNames(const Graph& graph, Names& names);

void collectSubgraphNames(const Node& node, Names& names) {
  for (const auto& [name, attribute] : node.attributes) {
    const auto* subgraph = std::get_if<std::shared_ptr<Graph>>(&attribute);
    if (subgraph != nullptr && *subgraph != nullptr) collectNames(**subgraph, names);
  }
}

void collectNames(const Graph& graph, Names& names) {
  for (const TensorDeclaration& input : graph.inputs) names.insert(input.name);
  for (const TensorDeclaration& output : graph.outputs) names.insert(output.name);
  for (const auto& [name, weight] : graph.weights) names.insert(name);
  for (const Node& node : graph.nodes) {
    names.insert(node.inputs.begin(), node.inputs.end());
    names.insert(node.outputs.begin(), node.outputs.end());
    collectSubgraphNames(node, names);
  }
}

/// The tensors that anything but the weight operand of a product or a convolution reads, be it through a Transpose.
Names readInFull(const Graph& graph) {
  Names names;
  for (const TensorDeclaration& output : graph.outputs) names.insert(output.name);
  std::vector<const Node*> transposes;
  for (const Node& node : graph.nodes) {
    collectSubgraphNames(node, names);
    const bool standard = node.domain.empty();
    const bool multiplies = standard && (node.type == "MatMul" || node.type == "Gemm" || node.type == "Conv");
    const bool transposing = standard && node.type == "Transpose" && node.inputs.size() == 1 &&
                             node.outputs.size() == 1 && graph.weights.contains(node.inputs[0]);
    if (transposing) transposes.push_back(&node);
    for (size_t k = 0; k < node.inputs.size() && !transposing; ++k) {
      if (!multiplies || k != 1) names.insert(node.inputs[k]);
    }
  }
  for (const Node* transpose : transposes) {
    if (names.contains(transpose->outputs[0])) names.insert(transpose->inputs[0]);
  }
  return names;
}

}  // namespace

Network narrowWeights(Network network, Precision precision) {
  Graph& graph = network.graph;
  // In a model that has chosen 16 bits for itself, what it left in FP32 is there for a reason.
  const bool choosesForItself =
      std::ranges::any_of(graph.weights, [](const auto& weight) { return isNarrowFloat(weight.second.type()); });
  if (precision == Precision::Float32 || choosesForItself) return network;
  const DataType narrow = precision == Precision::Float16 ? DataType::Float16 : DataType::BFloat16;
  const Names excluded = readInFull(graph);
  std::vector<std::pair<std::string, Tensor>> candidates;
  for (const auto& [name, weight] : graph.weights) {
    if (weight.type() == DataType::Float32 && weight.size() >= smallestNarrowedWeight && !excluded.contains(name))
      candidates.emplace_back(name, weight);
  }
  ThreadPool().forEach(static_cast<int64_t>(candidates.size()), [&](int64_t k, int /*worker*/) {
    const Tensor wide = candidates[k].second;
    if (!passes::survivesNarrowing(wide, narrow)) return;
    const auto owner = std::make_shared<Tensor>(wide.converted(narrow));
    candidates[k].second = Tensor::borrow(narrow, wide.shape(), owner->data(), owner);
    releasePages(wide.data(), wide.byteSize());
  });

  Names taken;
  collectNames(graph, taken);
  for (const auto& [name, weight] : candidates) {
    if (weight.type() != narrow) continue;
    std::string narrowName = fmt::format("{}.{}", name, nameOf(narrow));
    while (!taken.insert(narrowName).second) narrowName += '_';
    graph.weights.erase(name);
    graph.weights.emplace(narrowName, weight);
    graph.nodes.push_front({"Cast", {narrowName}, {name}, {{"to", static_cast<int64_t>(DataType::Float32)}}});
  }
  return network;
}

}  // namespace tenon::engine
