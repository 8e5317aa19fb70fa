// Finds a product of softmax probabilities with values, and follows the scores back to the product of q and k.
#include <algorithm>
#include <cmath>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace tenon::passes {
namespace {

/// A score added to this leaves it as it is, so choosing it in place of the score is the same as adding it.
constexpr double absorbingMask = -1e30;

/// Whether it is a reshape that leaves the last two axes alone.
bool regroupsBatches(Value value) {
  if (!ir::isReshape(value) || value->rank() < 2 || value->inputs[0]->rank() < 2) return false;
  return std::ranges::equal(std::span(value->shape).last(2), std::span(value->inputs[0]->shape).last(2));
}

class Matcher {
 public:
  explicit Matcher(Rewriter& rewriter) : rewriter_(rewriter) {}

  Value recognise(Value product) {
    matched_ = {product};
    Value softmax = findSoftmax(product->inputs[0]);
    Value scores = softmax != nullptr ? findScores(softmax->inputs[0], 1, 0) : nullptr;
    if (scores == nullptr) return nullptr;
    rewriter_.standFor(matched_);

    const Dims batches = splitBatches(scores);
    const auto regrouped = [&](Value value) {
      return rewriter_.reshape(value, {batches[0], batches[1], value->shape[value->rank() - 2], value->shape.back()});
    };
    Value q = rewriter_.transpose(regrouped(unscaled(scores->inputs[0])), {0, 2, 1, 3});
    Value k = rewriter_.transpose(regrouped(unscaled(scores->inputs[1])), {0, 2, 1, 3});
    Value v = rewriter_.transpose(regrouped(rewriter_.mapped(product->inputs[1])), {0, 3, 1, 2});
    if (!(scale_ > 0) || !std::isfinite(scale_) || q->type != v->type) return nullptr;
    Value bias = nullptr;
    for (const auto& term : biases_) {
      Value next = regrouped(term());
      bias = bias != nullptr ? rewriter_.map(ScalarOp::Add, {bias, next}) : next;
    }
    options_.scale = static_cast<float>(scale_);
    Value result = rewriter_.attention(q, k, v, bias, nullptr, options_, product->type);
    return rewriter_.reshape(rewriter_.transpose(result, {0, 2, 1, 3}), product->shape);
  }

 private:
  Value findSoftmax(Value value) {
    while (true) {
      matched_.push_back(value);
      if (const auto* norm = value->as<ir::Norm>()) {
        const bool rowSoftmax = norm->kind == ir::Norm::Kind::Softmax && norm->axes == std::vector{value->rank() - 1};
        // Probabilities that something else reads must be stored anyway.
        const bool hidden = rewriter_.readers(value).size() <= (options_.zeroMaskedRows ? 2 : 1);
        return rowSoftmax && hidden ? value : nullptr;
      }
      if (skipCasts(value) != value || regroupsBatches(value)) {
        value = value->inputs[0];
      } else if (zeroesNans(value)) {
        options_.zeroMaskedRows = true;
        value = value->inputs[2];
      } else {
        return nullptr;
      }
    }
  }

  static bool zeroesNans(Value value) {
    return value->isMap(ScalarOp::Select) && value->inputs[0]->isMap(ScalarOp::IsNan) &&
           value->inputs[0]->inputs[0] == value->inputs[2] && uniformNumber(value->inputs[1]) == 0.0;
  }

  /// Finds the product in `factor` * `value`, and collects what is added to it on the way.
  Value findScores(Value value, double factor, int depth) {
    if (depth > 8 || !isFloat(value->type) || value->type == DataType::Float64) return nullptr;
    Value scores = nullptr;
    if (value->is<ir::MatMul>()) {
      scale_ = factor;
      scores = value;
    } else if (skipCasts(value) != value || regroupsBatches(value)) {
      scores = findScores(value->inputs[0], factor, depth + 1);
    } else if (const auto scaled = matchScaling(value)) {
      scores = findScores(scaled->tensor, factor * scaled->number, depth + 1);
    } else if (value->isMap(ScalarOp::Add) || value->isMap(ScalarOp::Select)) {
      const size_t first = value->inputs.size() - 2;
      for (size_t k = 0; k < 2 && scores == nullptr; ++k) {
        const size_t other = first + 1 - k;
        if (value->isMap(ScalarOp::Select) && uniformNumber(value->inputs[other]).value_or(0) > absorbingMask) continue;
        scores = findScores(value->inputs[first + k], factor, depth + 1);
        if (scores != nullptr) biases_.emplace_back([=, this] { return biasOf(value, other, factor); });
      }
    }
    if (scores != nullptr) matched_.push_back(value);
    return scores;
  }

  /// What an Add or a Select, whose input `other` is not the scores, adds to them.
  Value biasOf(Value node, size_t other, double factor) {
    Value bias = rewriter_.cast(rewriter_.mapped(node->inputs[other]), DataType::Float32);
    if (node->isMap(ScalarOp::Select)) {
      std::vector<Value> operands(3, rewriter_.fillLike(bias, 0));
      operands[0] = rewriter_.mapped(node->inputs[0]);
      operands[other] = bias;
      bias = rewriter_.map(ScalarOp::Select, operands);
    }
    return rewriter_.map(ScalarOp::Mul, {bias, rewriter_.fillLike(bias, factor)});
  }

  /// The new value of q or k, with any scaling moved into the attention.
  Value unscaled(Value operand) {
    const auto [base, position] = ir::peel(operand);
    const auto scaled = matchScaling(base);
    if (!scaled) return rewriter_.mapped(operand);
    scale_ *= scaled->number;
    return rewriter_.view(unscaled(scaled->tensor), operand->shape, position);
  }

  /// The leading axes as batch and heads. Where an export has joined the two, the view of q still shows the seam.
  static Dims splitBatches(Value scores) {
    const auto leading = std::span(scores->shape).first(scores->rank() - 2);
    if (leading.size() > 1) return {sym::product(leading.first(leading.size() - 1)), leading.back()};
    const Expr total = sym::product(leading);
    for (const Expr& at : ir::peel(scores->inputs[0]).position) {
      const bool seam = at.kind() == sym::Kind::FloorDiv && at.operands()[0] == Expr::index(0, total);
      const auto batch = seam ? sym::divideExactly(total, at.operands()[1]) : std::nullopt;
      if (batch) return {*batch, at.operands()[1]};
    }
    return {1, total};
  }

  Rewriter& rewriter_;
  ir::Attention options_;
  double scale_ = 1;
  std::vector<std::function<Value()>> biases_;
  std::vector<Value> matched_;
};

}  // namespace

ir::Graph recogniseAttention(const ir::Graph& graph) {
  Rewriter rewriter(graph, recogniseAttention);
  return rewriter.run([&](Value node) { return node->is<ir::MatMul>() ? Matcher(rewriter).recognise(node) : nullptr; });
}

}  // namespace tenon::passes
