// Softmax, the losses that follow it, and the normalization layers.
#include <algorithm>

#include "lower/operators.h"

namespace tenon::lower {
namespace {

using Kind = ir::Norm::Kind;

double epsilonOf(const Node& node) { return node.real("epsilon", 1e-5F); }

/// The first input in the type for its statistics, which is never narrower than float32.
Value stashed(const Node& node) {
  const bool isDouble = node.type("stash_type", DataType::Float32) == DataType::Float64;
  return isDouble ? cast(node.input(0), DataType::Float64) : widen(node.input(0));
}

/// An input with a value for each channel, in the type and shape of `like`.
Value perChannel(const Node& node, size_t index, Value like) {
  const Value values = conform(node.input(index), {like.size(1)}, fmt::format("input {}", index));
  return spread(cast(values, like.type()), like.shape(), 1);
}

Value variance(Value x, const Axes& axes) { return mean(power(x - mean(x, axes), 2), axes); }

/// Before opset 13, a softmax covered every axis from its own on.
Axes softmaxAxes(const Node& node) {
  const size_t rank = node.input(0).rank();
  return node.opset() < 13 ? axesBetween(node.axis(rank, 1), rank) : Axes{node.axis(rank, -1)};
}

Value softmax(Node& node) { return normalize(node.input(0), Kind::Softmax, softmaxAxes(node)); }

Value logSoftmaxOf(Value x, const Axes& axes) {
  const Value shifted = x - maximum(x, axes);
  // The largest term is 1. Leaving it out of the sum keeps the digits of a probability that is close to 1.
  const Value isLargest = equal(shifted, 0);
  const Value ties = sum(cast(isLargest, shifted.type()), axes) - 1;
  return shifted - log1p(sum(select(isLargest, 0, exp(shifted)), axes) + ties);
}

/// The loss for those logarithms of each class's probability, by the node's targets and weights.
Value negativeLogLikelihood(const Node& node, Value logarithms) {
  const Dims shape = join({{logarithms.size(0)}, part(logarithms.shape(), 2)});
  const Value given = conform(cast(node.input(1), DataType::Int64), shape, "the targets");
  const Value isIgnored = node.has("ignore_index") ? equal(given, Expr(node.integer("ignore_index")))
                                                   : fill(node.scope(), DataType::Bool, 0, shape);
  const Value targets = select(isIgnored, 0, given);
  const Value weights = node.hasInput(2)
                            ? take(conform(widen(node.input(2)), {logarithms.size(1)}, "the weights"), 0, targets)
                            : fill(node.scope(), logarithms.type(), 1);
  const Value losses = select(isIgnored, 0, -pick(takeAlong(logarithms, 1, insertAxis(targets, 1)), 1, 0) * weights);

  const std::string_view reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const auto total = [](Value x) { return reshape(sum(x, axesBetween(0, x.rank())), {}); };
  return reduction == "sum" ? total(losses) : total(losses) / total(select(isIgnored, 0, weights));
}

Values softmaxCrossEntropy(Node& node) {
  const DataType type = node.input(0).type();
  const Value logarithms = logSoftmaxOf(widen(node.input(0, 2)), {1});
  return {cast(negativeLogLikelihood(node, logarithms), type), cast(logarithms, type)};
}

Values layerNormalization(Node& node) {
  const Value x = stashed(node);
  const Axes axes = axesBetween(node.axis(x.rank(), -1), x.rank());
  const auto parameter = [&](size_t index) { return broadcastTo(cast(node.input(index), x.type()), x.shape()); };
  Value y = normalize(x, Kind::Layer, axes, epsilonOf(node)) * parameter(1);
  if (node.hasInput(2)) y = y + parameter(2);
  y = cast(y, node.input(0).type());
  if (node.outputCount() == 1) return {y};
  const DataType type = node.type("stash_type", DataType::Float32);
  return {y, cast(mean(x, axes), type), cast(1 / sqrt(variance(x, axes) + epsilonOf(node)), type)};
}

Value rmsNormalization(Node& node) {
  const Value x = stashed(node);
  const Value scale = node.input(1);
  const Value unit =
      normalize(x, Kind::RootMeanSquare, axesBetween(node.axis(x.rank(), -1), x.rank()), epsilonOf(node));
  return cast(unit * broadcastTo(cast(scale, x.type()), x.shape()), scale.type());
}

Value instanceNormalization(Node& node) {
  const Value x = node.input(0, 3);
  const Value unit = normalize(x, Kind::Layer, axesBetween(2, x.rank()), epsilonOf(node));
  return unit * perChannel(node, 1, x) + perChannel(node, 2, x);
}

Value groupNormalization(Node& node) {
  const Dims& shape = node.input(0, 2).shape();
  const int64_t groups = node.positive("num_groups");
  const Dims grouped = join({{shape[0], groups, node.divide(shape[1], groups, "the channel count")}, part(shape, 2)});
  Value unit = normalize(reshape(stashed(node), grouped), Kind::Layer, axesBetween(2, grouped.size()), epsilonOf(node));
  // Opset 18 defined a scale for each group, but its exporters wrote one for each channel, as later opsets do.
  if (node.opset() >= 21 || node.input(1).count() == shape[1]) unit = reshape(unit, shape);
  return reshape(unit * perChannel(node, 1, unit) + perChannel(node, 2, unit), shape);
}

Values batchNormalization(Node& node) {
  const Value input = widen(node.input(0, 1));
  // Without 'spatial', every position counts as a channel.
  const bool isFlat = input.rank() == 1 || !node.flag("spatial", true);
  const Value x = isFlat ? reshape(input, {input.size(0), sym::product(part(input.shape(), 1))}) : input;
  const auto parameter = [&](size_t index) {
    return cast(conform(flatten(node.input(index)), {x.size(1)}, fmt::format("input {}", index)), x.type());
  };

  const bool isTraining = node.flag("training_mode");
  Axes others = axesBetween(0, x.rank());
  std::erase(others, 1);
  const Value center = isTraining ? flatten(mean(x, others)) : parameter(3);
  const Value dispersion = isTraining ? flatten(variance(x, others)) : parameter(4);
  const Value scale = parameter(1) / sqrt(dispersion + epsilonOf(node));
  const Value y = (x - spread(center, x.shape(), 1)) * spread(scale, x.shape(), 1) + spread(parameter(2), x.shape(), 1);
  const Value result = cast(reshape(y, input.shape()), node.input(0).type());
  if (!isTraining) return {result};

  const double momentum = node.real("momentum", 0.9F);
  const auto running = [&](size_t index, Value current) {
    return cast(parameter(index) * momentum + current * (1 - momentum), node.input(index).type());
  };
  return {result, running(3, center), running(4, dispersion)};
}

Value meanVarianceNormalization(Node& node) {
  const Value x = node.input(0);
  const Axes axes = node.has("axes") ? node.axes(x.rank()) : Axes{0, 2, normalizeAxis(3, x.rank())};
  return (x - mean(x, axes)) / (sqrt(variance(x, axes)) + node.real("epsilon", 1e-9F));
}

Value lpNormalization(Node& node) {
  const Value x = node.input(0);
  const int64_t order = node.integer("p", 2);
  if (order != 1 && order != 2) fail("the attribute 'p' must be 1 or 2, not {}", order);
  const Axes axes{node.axis(x.rank(), -1)};
  const Value norm = order == 1 ? sum(abs(x), axes) : sqrt(sum(x * x, axes));
  return select(equal(norm, 0), 0, x / norm);
}

Value localResponseNormalization(Node& node) {
  const Value x = node.input(0, 2);
  const int64_t size = node.positive("size");
  const Value squares = pad(x * x, 1, (size - 1) / 2, size / 2, fill(node.scope(), x.type(), 0));
  const Dims shape = join({x.shape(), {size}});
  const Dims at = sym::indicesOf(shape);
  const Value neighbours = view(squares, shape, replaced(part(at, 0, x.rank()), 1, at[1] + at.back()));
  const Value energy = reshape(mean(neighbours, {x.rank()}), x.shape());
  return x / power(energy * node.real("alpha", 1e-4F) + node.real("bias", 1), node.real("beta", 0.75));
}

}  // namespace

Operators normalizationOperators() {
  using enum Precision;
  return {
      {"BatchNormalization", "float float float float float", batchNormalization, AsGiven,
       "Training outputs need opset 14"},
      {"GroupNormalization", "float same same", groupNormalization, Widened},
      {"InstanceNormalization", "float same same", instanceNormalization, Widened},
      {"LRN", "float", localResponseNormalization, Widened},
      {"LayerNormalization", "float float float?", layerNormalization},
      {"LogSoftmax", "float", [](Node& node) { return logSoftmaxOf(node.input(0), softmaxAxes(node)); }, Widened},
      {"LpNormalization", "float", lpNormalization, Widened},
      {"MeanVarianceNormalization", "float", meanVarianceNormalization, Widened},
      {"NegativeLogLikelihoodLoss", "float index same?",
       [](Node& node) { return negativeLogLikelihood(node, node.input(0, 2)); }, Widened},
      {"RMSNormalization", "float float", rmsNormalization},
      {"Softmax", "float", softmax, Widened},
      {"SoftmaxCrossEntropyLoss", "float index same?", softmaxCrossEntropy},
  };
}

}  // namespace tenon::lower
