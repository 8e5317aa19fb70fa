// Operators that sample an image at coordinates that are themselves tensors.
#include "lower/resampling.h"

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

/// The weighted sum over every combination of taps, whose tensors broadcast to `shape`. `chosen` starts as the
/// positions along the batch and channel axes.
Value sample(Value image, const Stencil& stencil, const Dims& shape, const Values& chosen) {
  if (chosen.size() == image.rank()) return gather(image, chosen);
  Value total = fill(image.scope(), image.type(), 0);
  for (const Tap& tap : stencil[chosen.size() - 2]) {
    Values more = chosen;
    more.push_back(broadcastTo(tap.index, shape));
    total = total + sample(image, stencil, shape, more) * tap.weight;
  }
  return total;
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
  const bool isCubic = mode.ends_with("cubic");
  const double low = aligned ? 0 : -0.5;
  const Value span = iota(node.scope(), normalized.type(), {}, aligned ? size - 1 : size);
  const auto padded = [&](Value x) {
    if (padding == "zeros") return x;
    return clamp(padding == "reflection" ? reflect(x, low, span) : x, 0, size - 1);
  };

  // A cubic filter pads each of its taps instead.
  Value x = (normalized + 1) / 2 * span + low;
  if (!isCubic) x = padded(x);
  std::vector<Tap> taps;
  const auto addTap = [&](Value at, Value weight) {
    if (padding == "zeros") weight = select(isWithin(at, 0, size - 1), weight, 0);
    taps.push_back({clampedIndex(isCubic ? padded(at) : at, size), weight});
  };
  if (mode == "nearest") {
    addTap(round(x), fill(node.scope(), x.type(), 1));
    return taps;
  }
  for (int offset = isCubic ? -1 : 0; offset <= (isCubic ? 2 : 1); ++offset) {
    const Value at = floor(x) + offset;
    addTap(at, isCubic ? cubicWeight(at - x, -0.75) : linearWeight(at - x));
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

}  // namespace

Operators resamplingOperators() {
  using enum Precision;
  return {
      {"AffineGrid", "float index", affineGrid, Widened},
      {"GridSample", "any float", gridSample, Widened, "One to three spatial axes"},
      {"Resize", "any float? float? index?", resize},
      {"Upsample", "any float?", upsample},
  };
}

}  // namespace tenon::lower
