// Operators that sample an image at coordinates that are themselves tensors.
#include "lower/resampling.h"

#include "lower/convolution.h"
#include "lower/matrix.h"
#include "lower/operators.h"

namespace tenon::lower {
namespace {

/// One neighbour along one axis.
struct Tap {
  Value index;
  Value weight;
};

/// For each spatial axis, its taps.
using Stencil = std::vector<std::vector<Tap>>;

/// Combines by `op` the weighted samples at every combination of taps, whose tensors broadcast to `shape`. `chosen`
/// starts as the positions along the batch and channel axes.
Value sample(Value image, const Stencil& stencil, const Dims& shape, const Values& chosen,
             ScalarOp op = ScalarOp::Add) {
  if (chosen.size() == image.rank()) return gather(image, chosen);
  std::optional<Value> total;
  for (const Tap& tap : stencil[chosen.size() - 2]) {
    Values more = chosen;
    more.push_back(broadcastTo(tap.index, shape));
    const Value term = sample(image, stencil, shape, more, op) * tap.weight;
    total = total ? map(op, {*total, term}) : term;
  }
  return total.value();
}

/// A tap that reads zero outside the axis.
Tap tapAt(Value at, Value weight, const Expr& size) {
  return {clampedIndex(at, size), select(isWithin(at, 0, size - 1), weight, 0)};
}

std::vector<Tap> linearTaps(Value x, const Expr& size) {
  const Value below = floor(x);
  return {tapAt(below, 1 - (x - below), size), tapAt(below + 1, x - below, size)};
}

/// Folds a coordinate back into [low, low + span].
Value reflect(Value x, double low, Value span) {
  const Value phase = mod(x - low, 2 * span);
  return select(less(0, span), min(phase, 2 * span - phase) + low, 0);
}

std::vector<Tap> gridTaps(const Node& node, Value normalized, const Expr& size) {
  const std::string_view mode = node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligned = node.flag("align_corners");
  const double low = aligned ? 0 : -0.5;
  const Value span = iota(node.scope(), normalized.type(), {}, aligned ? size - 1 : size);
  const auto padded = [&](Value x) {
    if (padding == "zeros") return x;
    return clamp(padding == "reflection" ? reflect(x, low, span) : x, 0, size - 1);
  };

  const Value x = (normalized + 1) / 2 * span + low;
  if (mode == "nearest") return {tapAt(round(padded(x)), fill(node.scope(), x.type(), 1), size)};
  if (mode.ends_with("linear")) return linearTaps(padded(x), size);
  // A cubic filter pads each of its taps instead.
  std::vector<Tap> taps;
  for (int offset = -1; offset <= 2; ++offset) {
    const Value at = floor(x) + offset;
    taps.push_back(tapAt(padded(at), cubicWeight(at - x, -0.75), size));
  }
  return taps;
}

Value gridSample(Node& node) {
  // The taps multiply with each axis.
  const Value input = node.input(0, 3, 5);
  const Value image = isFloat(input.type()) ? input : cast(input, DataType::Float64);
  const size_t rank = image.rank() - 2;
  const Dims outputs = part(node.input(1, rank + 2, rank + 2).shape(), 1, rank + 1);
  const Value grid = conform(node.input(1), join({{image.size(0)}, outputs, {static_cast<int64_t>(rank)}}), "the grid");

  Stencil stencil;
  for (size_t axis = 0; axis < rank; ++axis) {
    const Value coordinate = insertAxis(pick(grid, rank + 1, static_cast<int64_t>(rank - 1 - axis)), 1);
    stencil.push_back(gridTaps(node, coordinate, image.size(2 + axis)));
    for (Tap& tap : stencil.back()) tap.weight = cast(tap.weight, image.type());
  }
  const Dims shape = join({part(image.shape(), 0, 2), outputs});
  return sample(image, stencil, shape, {positions(node.scope(), shape, 0), positions(node.scope(), shape, 1)});
}

Value affineGrid(Node& node) {
  const Dims size = node.shapeFrom(1);
  if (size.size() != 4 && size.size() != 5) fail("the size must have 4 or 5 entries, not {}", size.size());
  const auto rank = static_cast<int64_t>(size.size() - 2);
  const Value theta = conform(node.input(0), {size[0], rank, rank + 1}, "theta");
  const Dims shape = join({{size[0]}, part(size, 2), {rank}});
  const Dims at = sym::indicesOf(shape);
  const auto column = [&](int64_t index) { return view(theta, shape, {at.front(), at.back(), index}); };

  Value grid = column(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Expr& length = shape[1 + axis];
    const bool aligned = node.flag("align_corners");
    const Value doubled = iota(node.scope(), theta.type(), shape, 2 * at[1 + axis] + (aligned ? 0 : 1));
    grid = grid + column(rank - 1 - axis) * (doubled / (aligned ? max(length - 1, 1) : length) - 1);
  }
  return grid;
}

/// Where RoiAlign samples along one spatial axis. The tensors broadcast to [regions, 1, bins..., samples...].
struct RegionAxis {
  /// How many samples a bin of each region has, and the most that any has.
  Value count;
  Expr mostCount;
  std::vector<Tap> taps;
};

RegionAxis regionAxis(const Node& node, Value boxes, size_t axis, int64_t bins, bool averages) {
  constexpr int64_t mostSamples = 1 << 16;
  Scope& scope = node.scope();
  const Expr size = node.input(0).size(2 + axis);
  const bool centered = node.opset() >= 16 && node.choice("coordinate_transformation_mode",
                                                          {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const auto edge = [&](size_t column) {
    const Value given = reshape(pick(boxes, 1, static_cast<int64_t>(column)), {boxes.size(0), 1, 1, 1, 1, 1});
    return given * node.real("spatial_scale", 1) - (centered ? 0.5 : 0);
  };
  const Value start = edge(1 - axis);
  const Value extent = edge(3 - axis) - start;
  const Value bin = (centered ? extent : max(extent, 1)) / bins;

  const int64_t ratio = node.integer("sampling_ratio", 0);
  const Value count = ratio > 0 ? fill(scope, bin.type(), static_cast<double>(ratio)) : relu(ceil(bin));
  const Value most = clampedIndex(maximum(count, axesBetween(0, count.rank())), mostSamples + 2);
  const Expr mostCount = scope.bind(most.node(), {0, mostSamples + 1});
  node.require(lessEqual(mostCount, mostSamples),
               {"a bin needs more than {} samples along an axis", Expr(mostSamples)});

  const auto counter = [&](size_t along, const Expr& length) {
    return cast(positions(scope, replaced(Dims(6, 1), along, length), along), bin.type());
  };
  // A region's spare samples weigh nothing in a mean, and repeat its last one for a maximum.
  const Value index = counter(4 + axis, max(mostCount, 1));
  const Value x = start + counter(2 + axis, bins) * bin + (min(index, count - 1) + 0.5) * bin / count;
  const Value isUsed = isWithin(x, -1, size) & (averages ? less(index, count) : less(0, count));
  std::vector<Tap> taps = linearTaps(clamp(x, 0, size - 1), size);
  for (Tap& tap : taps) tap.weight = select(isUsed, tap.weight, 0);
  return {count, max(mostCount, 1), taps};
}

Value roiAlign(Node& node) {
  const Value image = node.input(0, 4, 4);
  const Value images = cast(node.input(2, 1, 1), DataType::Int64);
  const Value boxes = conform(node.input(1), {images.size(0), 4}, "the regions");
  const bool averages = node.choice("mode", {"avg", "max"}) == "avg";
  const int64_t height = node.positive("output_height", 1);
  const int64_t width = node.positive("output_width", 1);
  const RegionAxis rows = regionAxis(node, boxes, 0, height, averages);
  const RegionAxis columns = regionAxis(node, boxes, 1, width, averages);

  const Dims shape{images.size(0), image.size(1), height, width, rows.mostCount, columns.mostCount};
  const ScalarOp op = averages ? ScalarOp::Add : ScalarOp::Max;
  const Values chosen{spread(images, shape, 0), positions(node.scope(), shape, 1)};
  const Value pooled = reduce(op, sample(image, {rows.taps, columns.taps}, shape, chosen, op), {4, 5});
  return reshape(averages ? pooled / max(rows.count * columns.count, 1) : pooled, part(shape, 0, 4));
}

/// Samples every displaced tap of every window, and multiplies them with the filters.
Value deformableConv(Node& node) {
  const Value image = node.input(0, 3, 5);
  const Convolution convolution = convolutionOf(node, image, node.input(1));
  const Value filters = convolution.filters;
  const Window& window = convolution.window;
  const auto rank = static_cast<int64_t>(window.rank());
  const Expr tapCount = sym::product(window.kernel);
  const int64_t offsetGroups = node.positive("offset_group", 1);
  const Dims shape = join({{image.size(0), image.size(1), tapCount}, window.positions});
  const Dims at = sym::indicesOf(shape);
  const Expr tap = floorDiv(at[1], node.divide(image.size(1), offsetGroups, "the channel count")) * tapCount + at[2];
  const auto perTap = [&](size_t index, int64_t count, int64_t which) {
    const Dims expected = join({{image.size(0), offsetGroups * tapCount * count}, window.positions});
    const Value values = conform(node.input(index), expected, fmt::format("input {}", index));
    return view(values, shape, join({{at[0], tap * count + which}, part(at, 3)}));
  };

  Stencil stencil;
  const Dims inKernel = sym::positionOf(at[2], window.kernel);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const ir::Conv& geometry = window.geometry;
    const Expr plain =
        at[3 + axis] * geometry.strides[axis] + inKernel[axis] * geometry.dilations[axis] - geometry.padsBefore[axis];
    stencil.push_back(
        linearTaps(iota(node.scope(), image.type(), shape, plain) + perTap(2, rank, axis), image.size(2 + axis)));
  }
  Value columns = sample(image, stencil, shape, {positions(node.scope(), shape, 0), positions(node.scope(), shape, 1)});
  if (node.hasInput(4)) columns = columns * perTap(4, 1, 0);

  const int64_t groups = window.geometry.groups;
  const Expr depth = filters.size(1) * tapCount;
  const Value product = matMul(reshape(filters, {groups, floorDiv(filters.size(0), groups), depth}),
                               reshape(columns, {image.size(0), groups, depth, sym::product(window.positions)}));
  return addBias(node, 3, reshape(product, join({{image.size(0), filters.size(0)}, window.positions})));
}

}  // namespace

Operators resamplingOperators() {
  using enum Precision;
  return {
      {"AffineGrid", "float index", affineGrid, Widened},
      {"DeformConv", "float same same same? same?", deformableConv, Widened, "One to three spatial axes"},
      {"GridSample", "any float", gridSample, Widened, "One to three spatial axes"},
      {"Resize", "any float? float? index?", resize},
      {"RoiAlign", "float same index", roiAlign, Widened},
      {"Upsample", "any float?", upsample},
  };
}

}  // namespace tenon::lower
