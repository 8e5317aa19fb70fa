// Interleaves the weights of a gate and its value, so that one product's epilogue has both and stores only the result.
#include <map>

#include "passes/linear.h"
#include "passes/passes.h"

namespace tenon::passes {
namespace {

/// Whether all uses of both products lead to one node, with nothing but scalar arithmetic on the way.
bool meet(const Rewriter& rewriter, Value a, Value b) {
  constexpr size_t longestWay = 32;
  std::map<size_t, Value> waiting{{a->id, a}, {b->id, b}};
  for (size_t count = 0; waiting.size() > 1 && count < longestWay; ++count) {
    Value node = waiting.extract(waiting.begin()).mapped();
    for (Value reader : rewriter.readers(node)) {
      if (reader == nullptr || !(reader->is<ir::Map>() || ir::isReshape(reader))) return false;
      waiting.emplace(reader->id, reader);
    }
  }
  return waiting.size() == 1;
}

/// The other of exactly two products of one input that meet, or null.
Value partnerOf(const Rewriter& rewriter, Value node) {
  if (!isLinear(node) || rewriter.readers(node->inputs[0]).size() != 2) return nullptr;
  for (Value other : rewriter.readers(node->inputs[0])) {
    const bool sibling = other != nullptr && other != node && isLinear(other) && other->shape == node->shape &&
                         other->type == node->type;
    if (sibling && meet(rewriter, node, other)) return other;
  }
  return nullptr;
}

}  // namespace

ir::Graph pairGates(const ir::Graph& graph) {
  Rewriter rewriter(graph, pairGates);
  return rewriter.run([&](Value node) -> Value {
    Value partner = partnerOf(rewriter, node);
    if (partner == nullptr) return nullptr;
    const bool isFirst = node->id < partner->id;
    const Expr& columns = node->shape[1];
    const Expr& depth = node->inputs[1]->shape[1];
    std::vector<Value> weights;
    for (Value product : {isFirst ? node : partner, isFirst ? partner : node}) {
      weights.push_back(rewriter.reshape(rewriter.mapped(product->inputs[1]), {columns, 1, depth}));
    }
    // Both nodes build the same product, which the builder shares.
    Value interleaved = rewriter.reshape(rewriter.concat(weights, 1), {2 * columns, depth});
    return rewriter.slice(rewriter.matMul(rewriter.mapped(node->inputs[0]), interleaved, node->type), 1,
                          isFirst ? 0 : 1, columns, 2);
  });
}

}  // namespace tenon::passes
