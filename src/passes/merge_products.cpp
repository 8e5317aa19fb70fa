// Joins the weights and biases of sibling products, and hands each reader its columns of the one result.
#include <algorithm>
#include <map>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace tenon::passes {
namespace {

/// Two siblings are usually a gate and its value, which an epilogue joins for free only while they stay apart.
constexpr size_t fewestSiblings = 3;
/// Keeps every sibling's first column aligned for 16-byte loads.
constexpr int64_t columnMultiple = 8;

struct Sibling {
  Value product;
  /// The product, or its sum with the bias.
  Value end;
  Value bias = nullptr;
};

bool isMergeable(Value node) {
  return node->is<ir::MatMul>() && node->rank() == 2 && !node->isConstant && node->inputs[1]->isConstant &&
         sym::provablyMultiple(node->shape[1], columnMultiple);
}

Sibling withBias(const Rewriter& rewriter, Value product) {
  Value last = product;
  Value reader = rewriter.soleReader(last);
  if (reader != nullptr && ir::isReshape(reader) && reader->rank() > 0 &&
      reader->shape.back() == product->shape.back()) {
    reader = rewriter.soleReader(last = reader);
  }
  if (reader == nullptr || !reader->isMap(ScalarOp::Add)) return {product, product};
  Value bias = reader->inputs[reader->inputs[0] == last ? 1 : 0];
  const auto [base, position] = ir::peel(bias);
  const uint64_t lastAxis = uint64_t{1} << (bias->rank() - 1);
  const bool fixed = std::ranges::all_of(position, [](const Expr& at) { return at.symbolCount() == 0; });
  const bool perColumn = base->isConstant && fixed && (sym::axesOf(position) & ~lastAxis) == 0;
  return perColumn ? Sibling{product, reader, bias} : Sibling{product, product};
}

Value biasRow(Rewriter& rewriter, const Sibling& sibling) {
  const Dims row{sibling.product->shape[1]};
  if (sibling.bias == nullptr) return rewriter.fill(ir::Scalar(sibling.product->type, 0), row);
  const auto [base, position] = ir::peel(sibling.bias);
  Dims column(sibling.bias->rank(), 0);
  column.back() = Expr::index(0, row[0]);
  return rewriter.view(rewriter.mapped(base), row, sym::substituteIndices(position, column));
}

Value merge(Rewriter& rewriter, const std::vector<Sibling>& siblings) {
  std::vector<Value> olds;
  std::vector<Value> weights;
  std::vector<Value> biases;
  for (const Sibling& sibling : siblings) {
    olds.insert(olds.end(), {sibling.product, sibling.end});
    weights.push_back(rewriter.mapped(sibling.product->inputs[1]));
    biases.push_back(biasRow(rewriter, sibling));
  }
  rewriter.standFor(olds);
  Value first = siblings[0].product;
  Value product = rewriter.matMul(rewriter.mapped(first->inputs[0]), rewriter.concat(weights, 0), first->type);
  return rewriter.map(ScalarOp::Add, {product, rewriter.broadcast(rewriter.concat(biases, 0), product->shape)});
}

}  // namespace

ir::Graph mergeProducts(const ir::Graph& graph) {
  Rewriter rewriter(graph, mergeProducts);
  std::map<Value, std::vector<Sibling>> byInput;
  for (const auto& node : graph.nodes) {
    if (isMergeable(node.get())) byInput[node->inputs[0]].push_back(withBias(rewriter, node.get()));
  }
  struct Columns {
    Value merged;
    Expr start;
  };
  std::map<Value, Columns> byEnd;
  return std::move(rewriter).run([&](Value node) -> Value {
    if (isMergeable(node)) {
      const std::vector<Sibling>& siblings = byInput[node->inputs[0]];
      if (siblings.size() >= fewestSiblings && node == siblings[0].product) {
        Columns next{merge(rewriter, siblings), 0};
        for (const Sibling& sibling : siblings) {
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
