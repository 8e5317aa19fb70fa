// Moves the rotary embedding of q and k into the epilogue of the product that computes q, k and v.
//
// A rotation mixes column j of a head with column j + depth / 2. Attention gives the same result for any order of a
// head's columns that q and k share, so the weights are permuted to make the two neighbours.
#include <algorithm>

#include "passes/linear.h"
#include "passes/passes.h"

namespace tenon::passes {
namespace {

/// An element of `base`, for an arbitrary position in an attention's operand.
using Element = ir::Viewed;

/// Looks through views, and through casts between floating-point types.
Element resolve(Value value, const Dims& position) {
  if (const auto* view = value->as<ir::View>())
    return resolve(value->inputs[0], sym::substituteIndices(view->position, position));
  return skipCasts(value) != value ? resolve(value->inputs[0], position) : Element{value, position};
}

Expr offsetOf(const Element& element) {
  return sym::offsetOf(element.position, sym::rowMajorStrides(element.base->shape));
}

/// Whether two positions of a value provably hold the same number, as the halves of a table of doubled angles do.
bool holdTheSame(Value value, const Dims& a, const Dims& b, int depth = 0) {
  if (a == b) return true;
  if (depth > 8) return false;
  if (const auto* view = value->as<ir::View>()) {
    return holdTheSame(value->inputs[0], sym::substituteIndices(view->position, a),
                       sym::substituteIndices(view->position, b), depth + 1);
  }
  if (const auto* concat = value->as<ir::Concat>()) {
    Dims moved = a;
    moved[concat->axis] = a[concat->axis] + value->inputs[0]->shape[concat->axis];
    return value->inputs.size() == 2 && value->inputs[0] == value->inputs[1] && moved == b;
  }
  return value->is<ir::Map>() &&
         std::ranges::all_of(value->inputs, [&](Value input) { return holdTheSame(input, a, b, depth + 1); });
}

/// x * cos + concat(-second half of x, first half of x) * sin.
struct Rotation {
  Element x;
  /// The Maps' own inputs, at `position`.
  Value cos;
  Value sin;
  Dims position;
  std::vector<Value> nodes;
};

/// Whether `turned` is `x` with its halves swapped and the new first one negated.
bool isHalfTurn(Value turned, Value x) {
  const auto* concat = turned->as<ir::Concat>();
  if (concat == nullptr || concat->axis + 1 != turned->rank() || turned->inputs.size() != 2) return false;
  Value negated = turned->inputs[0];
  if (!negated->isMap(ScalarOp::Neg) || negated->shape != turned->inputs[1]->shape) return false;
  const auto same = [](const Element& a, const Element& b) { return a.base == b.base && offsetOf(a) == offsetOf(b); };
  const Dims first = sym::indicesOf(negated->shape);
  Dims second = first;
  second.back() = second.back() + negated->shape.back();
  return same(resolve(negated->inputs[0], first), resolve(x, second)) &&
         same(resolve(turned->inputs[1], first), resolve(x, first));
}

std::optional<Rotation> matchRotation(Value operand) {
  const Dims indices = sym::indicesOf(operand->shape);
  const auto [sum, position] = resolve(operand, indices);
  if (!sum->isMap(ScalarOp::Add) || position.back() != indices[3] || sum->shape.back() != operand->shape[3])
    return std::nullopt;
  for (unsigned choice = 0; choice < 8; ++choice) {
    Value straight = sum->inputs[choice & 1U];
    Value crossed = sum->inputs[~choice & 1U];
    if (!straight->isMap(ScalarOp::Mul) || !crossed->isMap(ScalarOp::Mul)) break;
    Value x = straight->inputs[choice >> 1 & 1U];
    Value turned = crossed->inputs[choice >> 2];
    if (!isHalfTurn(turned, x)) continue;
    return Rotation{resolve(x, position),
                    straight->inputs[~choice >> 1 & 1U],
                    crossed->inputs[~choice >> 2 & 1U],
                    position,
                    {turned->inputs[0], turned, straight, crossed, sum}};
  }
  return std::nullopt;
}

class Pairing {
 public:
  Pairing(Rewriter& rewriter, Value attention)
      : rewriter_(rewriter), attention_(attention), shape_(attention->inputs[0]->shape) {}

  Value run() {
    const auto q = matchRotation(attention_->inputs[0]);
    const auto k = q ? matchRotation(attention_->inputs[1]) : std::nullopt;
    const auto linear = k ? matchLinear(q->x.base) : std::nullopt;
    if (!linear || !sharesTables(*q, *k)) return nullptr;
    const Expr width = shape_[2] * shape_[3];
    const std::vector<Element> parts{q->x, k->x, resolve(attention_->inputs[2], sym::indicesOf(shape_))};
    std::vector<Value> weights;
    std::vector<Value> biases;
    for (size_t part = 0; part < parts.size(); ++part) {
      const auto start = attention_->inputs[part]->shape == shape_ ? firstColumn(parts[part], *linear) : std::nullopt;
      if (!start) return nullptr;
      weights.push_back(columns(rewriter_.mapped(linear->product->inputs[1]), *start, part < 2));
      biases.push_back(columns(linear->biasRow(rewriter_), *start, part < 2));
    }

    std::vector<Value> olds = q->nodes;
    olds.insert(olds.end(), k->nodes.begin(), k->nodes.end());
    olds.insert(olds.end(), {linear->product, linear->end});
    rewriter_.standFor(olds);
    Value product = rewriter_.matMul(rewriter_.mapped(linear->product->inputs[0]), rewriter_.concat(weights, 0),
                                     linear->product->type);
    Value all = rewriter_.cast(rotate(product, rewriter_.concat(biases, 0), *q), attention_->inputs[0]->type);
    rewriter_.standFor({attention_});
    std::vector<Value> inputs = rewriter_.mappedInputs(attention_);
    for (int64_t part = 0; part < 3; ++part)
      inputs[part] = rewriter_.reshape(rewriter_.slice(all, 1, width * part, width), shape_);
    return rewriter_.copy(*attention_, inputs);
  }

 private:
  /// Whether q and k turn by the same angles, in every head.
  static bool sharesTables(const Rotation& q, const Rotation& k) {
    const auto same = [&](Value a, Value b) {
      const Element left = resolve(a, q.position);
      const Element right = resolve(b, k.position);
      return left.base == right.base && left.position == right.position && (sym::axesOf(left.position) >> 2 & 1U) == 0;
    };
    return same(q.cos, k.cos) && same(q.sin, k.sin);
  }

  /// Where an operand starts, if it is whole rows of neighbouring columns of the product.
  std::optional<int64_t> firstColumn(const Element& part, const Linear& linear) const {
    const Dims at = sym::indicesOf(shape_);
    const Dims& product = linear.product->shape;
    if (part.base != linear.end || product[0] != shape_[0] * shape_[1] || !(shape_[2] * shape_[3]).constant())
      return std::nullopt;
    return (offsetOf(part) - ((at[0] * shape_[1] + at[1]) * product[1] + at[2] * shape_[3] + at[3])).constant();
  }

  /// The column of a head that comes to stand at `paired`.
  Expr sourceOf(const Expr& paired) const {
    return sym::floorDiv(paired, 2) + sym::mod(paired, 2) * sym::floorDiv(shape_[3], 2);
  }

  /// One operand's rows of the weights, or of the bias.
  Value columns(Value all, int64_t start, bool paired) {
    Dims shape = all->shape;
    shape[0] = shape_[2] * shape_[3];
    Dims position = sym::indicesOf(shape);
    const Expr inHead = sym::mod(position[0], shape_[3]);
    position[0] = start + (paired ? position[0] - inHead + sourceOf(inHead) : position[0]);
    return rewriter_.view(all, shape, position);
  }

  /// [rows, entries, 2]: a cosine and a sine for each column of a head, or for each pair if its two have the same.
  Value tableOf(const Rotation& rotation) {
    const Expr half = sym::floorDiv(shape_[3], 2);
    const Expr rows = shape_[0] * shape_[1];
    const auto at = [&](const Expr& column) {
      const Dims token = sym::positionOf(Expr::index(0, rows), {shape_[0], shape_[1]});
      return sym::substituteIndices(rotation.position, Dims{token[0], token[1], 0, column});
    };
    const Expr pair = Expr::index(1, half);
    const bool doubled =
        holdTheSame(rotation.cos, at(pair), at(pair + half)) && holdTheSame(rotation.sin, at(pair), at(pair + half));
    const Dims shape{rows, doubled ? half : shape_[3], 1};
    const Dims position = at(doubled ? pair : sourceOf(Expr::index(1, shape_[3])));
    return rewriter_.concat({rewriter_.view(rewriter_.mapped(rotation.cos), shape, position),
                             rewriter_.view(rewriter_.mapped(rotation.sin), shape, position)},
                            2);
  }

  Value rotate(Value product, Value bias, const Rotation& rotation) {
    const Dims& shape = product->shape;
    const Dims at = sym::indicesOf(shape);
    const Expr odd = sym::mod(at[1], 2);
    Value table = tableOf(rotation);
    const auto column = [&](const Expr& index) {
      Value sum = rewriter_.map(ScalarOp::Add,
                                {rewriter_.view(product, shape, {at[0], index}), rewriter_.view(bias, shape, {index})});
      return rewriter_.cast(sum, table->type);
    };
    const Expr inHead = sym::mod(at[1], shape_[3]);
    const Expr entry = table->shape[1] == shape_[3] ? inHead : sym::floorDiv(inHead, 2);
    const auto times = [&](Value value, int64_t which) {
      return rewriter_.map(ScalarOp::Mul, {value, rewriter_.view(table, shape, {at[0], entry, which})});
    };
    const auto choose = [&](const Expr& truth, Value a, Value b) {
      return rewriter_.map(ScalarOp::Select, {rewriter_.iota(DataType::Bool, shape, truth), a, b});
    };
    Value own = column(at[1]);
    Value partner = column(at[1] + 1 - 2 * odd);
    Value turned = rewriter_.map(
        ScalarOp::Add, {times(own, 0), times(choose(odd, partner, rewriter_.map(ScalarOp::Neg, {partner})), 1)});
    return choose(sym::less(at[1], 2 * shape_[2] * shape_[3]), turned, own);
  }

  Rewriter& rewriter_;
  Value attention_;
  /// Of q: [batch, tokens, heads, depth].
  const Dims& shape_;
};

}  // namespace

ir::Graph pairRotations(const ir::Graph& graph) {
  Rewriter rewriter(graph, pairRotations);
  return rewriter.run([&](Value node) { return node->is<ir::Attention>() ? Pairing(rewriter, node).run() : nullptr; });
}

}  // namespace tenon::passes
