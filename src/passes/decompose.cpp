// The meaning of Norm and of the heavy primitives, in terms of lighter ones.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace tenon::passes {
namespace {

Dims joined(Dims front, std::span<const Expr> back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

class Decomposer {
 public:
  Decomposer(Rewriter& rewriter, const std::function<bool(const ir::Node&)>& runs) : builder_(rewriter), runs_(runs) {}

  Value replace(Value old) {
    if (!old->isHeavy() && !old->is<ir::Norm>()) return nullptr;
    const std::vector<Value> inputs = builder_.mappedInputs(old);
    if (const auto* options = old->as<ir::Norm>()) return builder_.cast(norm(widen(inputs[0]), *options), old->type);
    if (old->is<ir::MatMul>()) return matMul(inputs[0], inputs[1], old->type);
    if (runs_(*old)) return nullptr;
    return old->is<ir::Conv>() ? conv(*old, inputs[0], inputs[1]) : attention(*old, inputs);
  }

 private:
  Value widen(Value value) { return builder_.cast(value, computedType(value->type)); }
  Value combine(ScalarOp op, Value value, Value smaller) {
    return builder_.map(op, {value, builder_.broadcast(smaller, value->shape)});
  }

  Value mean(Value value, const std::vector<size_t>& axes) {
    Expr count = 1;
    for (const size_t axis : axes) count = count * value->shape[axis];
    return combine(ScalarOp::Div, builder_.reduce(ScalarOp::Add, value, axes), builder_.iota(value->type, {}, count));
  }

  Value reciprocal(Value value) { return builder_.map(ScalarOp::Div, {builder_.fillLike(value, 1), value}); }

  Value norm(Value x, const ir::Norm& options) {
    if (options.kind == ir::Norm::Kind::Softmax) {
      Value powers =
          builder_.map(ScalarOp::Exp, {combine(ScalarOp::Sub, x, builder_.reduce(ScalarOp::Max, x, options.axes))});
      return combine(ScalarOp::Mul, powers, reciprocal(builder_.reduce(ScalarOp::Add, powers, options.axes)));
    }
    if (options.kind == ir::Norm::Kind::Layer) x = combine(ScalarOp::Sub, x, mean(x, options.axes));
    Value variance = mean(builder_.map(ScalarOp::Mul, {x, x}), options.axes);
    Value padded = builder_.map(ScalarOp::Add, {variance, builder_.fillLike(variance, options.epsilon)});
    return combine(ScalarOp::Mul, x, reciprocal(builder_.map(ScalarOp::Sqrt, {padded})));
  }

  Value matMul(Value a, Value b, DataType type) {
    const auto batches = std::span(a->shape).first(a->rank() - 2);
    const Dims all{sym::product(batches), a->shape[a->rank() - 2], b->shape[b->rank() - 2], a->shape.back()};
    a = builder_.reshape(a, {all[0], all[1], all[3]});
    b = builder_.reshape(b, {all[0], all[2], all[3]});
    Value product = builder_.matMul(a, b, type);
    if (product->is<ir::MatMul>() && !runs_(*product)) {
      const Dims at = sym::indicesOf(all);
      Value terms = builder_.map(ScalarOp::Mul, {builder_.view(widen(a), all, {at[0], at[1], at[3]}),
                                                 builder_.view(widen(b), all, {at[0], at[2], at[3]})});
      product = builder_.cast(builder_.reduce(ScalarOp::Add, terms, {3}), type);
    }
    return builder_.reshape(product, joined({batches.begin(), batches.end()}, std::span(all).subspan(1, 2)));
  }

  Value conv(const ir::Node& node, Value image, Value filters) {
    const ir::Conv& geometry = *node.as<ir::Conv>();
    if (Value folded = foldWindowRows(node, image, filters)) return folded;
    const size_t spatial = node.rank() - 2;
    const Dims positions(node.shape.begin() + 1, node.shape.end() - 1);
    const Dims kernel(filters->shape.begin() + 1, filters->shape.end() - 1);
    Value windows = builder_.windows(image, positions, kernel, geometry, ir::Scalar(image->type, 0));
    if (geometry.groups > 1) return groupedConv(node, windows, filters);

    // Taps follow the image's order in memory, so that gathering them reads it in runs.
    const Dims source = ir::peel(image).position;
    if (skipView(image)->rank() == image->rank() && !source.back().usesAxis(static_cast<int>(spatial) + 1)) {
      windows = channelsBeforeTaps(windows, spatial);
      filters = channelsBeforeTaps(filters, spatial);
    }
    const Expr rows = sym::product(std::span(node.shape).first(spatial + 1));
    const Expr depth = sym::product(std::span(filters->shape).subspan(1));
    return builder_.reshape(matMul(builder_.reshape(windows, {rows, depth}),
                                   builder_.reshape(filters, {filters->shape[0], depth}), node.type),
                            node.shape);
  }

  /// The elements at `position`, and zero wherever that lies past an edge.
  Value viewOrZero(Value value, const Dims& shape, Dims position) {
    Expr inside = 1;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      const Expr last = value->shape[axis] - 1;
      inside = sym::min(inside, sym::min(sym::lessEqual(0, position[axis]), sym::lessEqual(position[axis], last)));
      position[axis] = sym::clamp(position[axis], 0, last);
    }
    Value viewed = builder_.view(value, shape, position);
    return builder_.map(ScalarOp::Select,
                        {builder_.iota(DataType::Bool, shape, inside), viewed, builder_.fillLike(viewed, 0)});
  }

  /// A network's first convolution has too few channels for a kernel, and windows that overlap too much to copy out.
  /// So a stride's worth of rows becomes channels, and each row of a window, which is contiguous, becomes one pixel.
  Value foldWindowRows(const ir::Node& node, Value image, Value filters) {
    constexpr int64_t channelMultiple = 8;
    constexpr int64_t pixelElements = 64;
    const ir::Conv& geometry = *node.as<ir::Conv>();
    const auto taps = sym::toShape(filters->shape);
    if (node.rank() != 4 || !taps || geometry.groups != 1 || geometry.dilations != Shape{1, 1}) return nullptr;
    const int64_t rows = geometry.strides[0];
    const int64_t channels = (*taps)[3];
    const int64_t folded = (rows * channels + channelMultiple - 1) / channelMultiple * channelMultiple;
    const bool overlaps = (*taps)[1] > rows && (*taps)[2] > geometry.strides[1];
    if (!overlaps || channels == 0 || pixelElements % folded != 0 || (*taps)[2] * folded > pixelElements)
      return nullptr;

    const int64_t height = ((*taps)[1] + rows - 1) / rows;
    const int64_t width = pixelElements / folded;
    // Channels past those of the folded rows lead outside the tensor.
    const auto fold = [&](Value value, const Dims& shape, const Dims& pads) {
      const Dims at = sym::indicesOf(shape);
      const Expr row = sym::min(sym::floorDiv(at[3], channels), rows - 1);
      return viewOrZero(value, shape, {at[0], at[1] * rows + row - pads[0], at[2] - pads[1], at[3] - row * channels});
    };
    const Dims padded{node.shape[0], node.shape[1] + height - 1, (node.shape[2] - 1) * geometry.strides[1] + width,
                      folded};
    const Dims pixels{padded[0], padded[1], node.shape[2], pixelElements};
    const Dims at = sym::indicesOf(pixels);
    Value windowRows = builder_.view(
        fold(image, padded, geometry.padsBefore), pixels,
        {at[0], at[1], at[2] * geometry.strides[1] + sym::floorDiv(at[3], folded), sym::mod(at[3], folded)});
    Value weights = builder_.reshape(fold(filters, {(*taps)[0], height, width, folded}, {0, 0}),
                                     {(*taps)[0], height, 1, pixelElements});
    Value result =
        builder_.conv(windowRows, weights, {{1, 1}, {1, 1}, {0, 0}}, {node.shape[1], node.shape[2]}, node.type);
    return runs_(*result) ? result : nullptr;
  }

  Value channelsBeforeTaps(Value value, size_t spatial) {
    std::vector<size_t> order(value->rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.end() - static_cast<ptrdiff_t>(spatial) - 1, order.end() - 1, order.end());
    return builder_.transpose(value, order);
  }

  /// A sum over [batch, positions..., kernel..., channel in group, filter].
  Value groupedConv(const ir::Node& node, Value windows, Value filters) {
    const Expr& channels = filters->shape.back();
    const Dims all = joined({windows->shape.begin(), windows->shape.end() - 1}, Dims{channels, filters->shape[0]});
    const Dims at = sym::indicesOf(all);
    const size_t firstTap = node.rank() - 1;
    Dims inWindows(at.begin(), at.end() - 1);
    const Expr group = sym::floorDiv(at.back(), sym::floorDiv(all.back(), node.as<ir::Conv>()->groups));
    inWindows.back() = inWindows.back() + group * channels;
    const Dims inFilters = joined({at.back()}, std::span(at).subspan(firstTap, filters->rank() - 1));
    Value terms = builder_.map(
        ScalarOp::Mul, {builder_.view(widen(windows), all, inWindows), builder_.view(widen(filters), all, inFilters)});
    std::vector<size_t> summed(filters->rank() - 1);
    std::iota(summed.begin(), summed.end(), firstTap);
    return builder_.reshape(builder_.cast(builder_.reduce(ScalarOp::Add, terms, summed), node.type), node.shape);
  }

  /// Whether each query and key lie in one segment.
  Value sameSegment(Value offsets, const Dims& scores) {
    const Dims all{scores[2], offsets->shape[0]};
    Value reached = builder_.map(ScalarOp::LessEqual, {builder_.broadcast(offsets, all),
                                                       builder_.iota(offsets->type, all, Expr::index(0, all[0]))});
    Value segment = builder_.reduce(ScalarOp::Add, builder_.cast(reached, DataType::Int64), {1});
    Value inside =
        builder_.map(ScalarOp::And, {builder_.map(ScalarOp::Less, {builder_.fillLike(segment, 0), segment}),
                                     combine(ScalarOp::Less, segment, builder_.iota(DataType::Int64, {}, all[1]))});
    Value same = builder_.map(ScalarOp::Equal, {builder_.broadcast(segment, scores),
                                                builder_.broadcast(builder_.transpose(segment, {1, 0}), scores)});
    return combine(ScalarOp::And, same, inside);
  }

  Value attention(const ir::Node& node, const std::vector<Value>& inputs) {
    const ir::Attention& options = *node.as<ir::Attention>();
    const DataType wide = computedType(inputs[0]->type);
    Value scores =
        matMul(builder_.transpose(inputs[0], {0, 2, 1, 3}), builder_.transpose(inputs[1], {0, 2, 1, 3}), wide);
    scores = builder_.map(ScalarOp::Mul, {scores, builder_.fillLike(scores, options.scale)});
    if (options.biased) scores = builder_.map(ScalarOp::Add, {scores, builder_.cast(inputs[3], wide)});
    const auto keep = [&](Value allowed) {
      scores = builder_.map(ScalarOp::Select, {allowed, scores, builder_.fillLike(scores, -HUGE_VAL)});
    };
    const Dims at = sym::indicesOf(scores->shape);
    if (options.causal) keep(builder_.iota(DataType::Bool, scores->shape, sym::lessEqual(at[3], at[2])));
    if (options.segmented) keep(sameSegment(inputs.back(), scores->shape));
    Value weights = norm(scores, {ir::Norm::Kind::Softmax, {3}});
    if (options.zeroMaskedRows || options.segmented) {
      weights = builder_.map(ScalarOp::Select,
                             {builder_.map(ScalarOp::IsNan, {weights}), builder_.fillLike(weights, 0), weights});
    }
    Value result =
        matMul(builder_.cast(weights, inputs[2]->type), builder_.transpose(inputs[2], {0, 2, 3, 1}), node.type);
    return builder_.transpose(result, {0, 2, 1, 3});
  }

  Rewriter& builder_;
  const std::function<bool(const ir::Node&)>& runs_;
};

}  // namespace

ir::Graph decompose(const ir::Graph& graph, const std::function<bool(const ir::Node&)>& runs) {
  Rewriter rewriter(graph, [&](const ir::Graph& branch) { return decompose(branch, runs); });
  Decomposer decomposer(rewriter, runs);
  return rewriter.run([&](Value old) { return decomposer.replace(old); });
}

}  // namespace tenon::passes
