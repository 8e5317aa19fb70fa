// Joins the weights and biases of sibling products, and hands each reader its columns of the one result.

#include <map>

#include "passes/linear.h"
#include "passes/passes.h"

namespace tenon::passes {
namespace {

/// Two siblings are usually a gate and its value, which pairGates serves better.
constexpr size_t fewestSiblings = 3;
/// Keeps every sibling's first column aligned for 16-byte loads.
constexpr int64_t columnMultiple = 8;

bool isMergeable(Value node) { return isLinear(node) && sym::provablyMultiple(node->shape[1], columnMultiple); }

/// The product with its bias, if nothing reads it without.
Linear withBias(const Rewriter& rewriter, Value product) {
  Value reader = rewriter.soleReader(product);
  if (reader != nullptr && ir::isReshape(reader)) reader = rewriter.soleReader(reader);
  const auto biased = reader != nullptr ? matchLinear(reader) : std::nullopt;
  return biased && biased->product == product ? *biased : Linear{product, product};
}

Value merge(Rewriter& rewriter, const std::vector<Linear>& siblings) {
  std::vector<Value> olds;
  std::vector<Value> weights;
  std::vector<Value> biases;
  for (const Linear& sibling : siblings) {
    olds.insert(olds.end(), {sibling.product, sibling.end});
    weights.push_back(rewriter.mapped(sibling.product->inputs[1]));
    biases.push_back(sibling.biasRow(rewriter));
  }
  rewriter.standFor(olds);
  Value first = siblings[0].product;
  Value product = rewriter.matMul(rewriter.mapped(first->inputs[0]), rewriter.concat(weights, 0), first->type);
  return rewriter.map(ScalarOp::Add, {product, rewriter.broadcast(rewriter.concat(biases, 0), product->shape)});
}

}  // namespace

ir::Graph mergeProducts(const ir::Graph& graph) {
  Rewriter rewriter(graph, mergeProducts);
  std::map<std::pair<Value, DataType>, std::vector<Linear>> byInput;
  for (const auto& node : graph.nodes) {
    if (isMergeable(node.get())) byInput[{node->inputs[0], node->type}].push_back(withBias(rewriter, node.get()));
  }
  struct Columns {
    Value merged;
    Expr start;
  };
  std::map<Value, Columns> byEnd;
  return rewriter.run([&](Value node) -> Value {
    if (isMergeable(node)) {
      const std::vector<Linear>& siblings = byInput[{node->inputs[0], node->type}];
      if (siblings.size() >= fewestSiblings && node == siblings[0].product) {
        Columns next{merge(rewriter, siblings), 0};
        for (const Linear& sibling : siblings) {
          byEnd.emplace(sibling.end, next);
          next.start = next.start + sibling.product->shape[1];
        }
      }
    }
    const auto found = byEnd.find(node);
    if (found == byEnd.end()) return nullptr;
    return rewriter.reshape(rewriter.slice(found->second.merged, 1, found->second.start, node->shape.back()),
                            node->shape);
  });
}

}  // namespace tenon::passes
