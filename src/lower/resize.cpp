// Resize and Upsample, one axis at a time.
#include <utility>

#include "lower/resampling.h"

namespace tenon::lower {
namespace {

template <typename Number>
struct Ratio {
  Number over;
  Number under;
};

/// How one axis changes.
struct Scaling {
  size_t axis;
  Expr size;
  /// The scale; or, if there is a `computed` one, a lower bound on it.
  Ratio<Expr> ratio;
  std::optional<Value> computed = {};
};

Expr shrinks(const Scaling& scaling) { return less(scaling.ratio.over, scaling.ratio.under); }

/// The simplest fraction that rounds to `scale`, so that 0.7 of 10 is 7 although the float is below 0.7.
Ratio<Expr> fractionOf(float scale) {
  if (std::isnan(scale) || scale < 1e-6F || scale > 1e6F) fail("a scale is {}, but must be from 1e-6 to 1e6", scale);
  Ratio<int64_t> previous{1, 0};
  Ratio<int64_t> current{static_cast<int64_t>(scale), 1};
  double rest = scale - std::floor(scale);
  while (static_cast<float>(static_cast<double>(current.over) / static_cast<double>(current.under)) != scale) {
    const auto term = static_cast<int64_t>(1 / rest);
    rest = 1 / rest - static_cast<double>(term);
    previous = std::exchange(current, {term * current.over + previous.over, term * current.under + previous.under});
  }
  return {current.over, current.under};
}

std::vector<Scaling> scalingsFromScales(Value x, const Axes& axes, Value scales) {
  Scope& scope = x.scope();
  scales = conform(cast(scales, DataType::Float32), {static_cast<int64_t>(axes.size())}, "the scales");
  std::vector<Scaling> scalings;
  if (const std::optional<Tensor> known = scope.constantOf(scales.node())) {
    for (const size_t axis : axes) {
      const Ratio<Expr> ratio = fractionOf(known->values<float>()[scalings.size()]);
      scalings.push_back({axis, floorDiv(x.size(axis) * ratio.over, ratio.under), ratio});
    }
    return scalings;
  }

  const Value before(scope,
                     x.builder().literal(DataType::Int64, {static_cast<int64_t>(axes.size())}, sizesOf(x, axes)));
  const Dims sizes = scope.integersOf(cast(floor(scales * cast(before, scales.type())), DataType::Int64).node());
  for (const size_t axis : axes) {
    const Expr size = scope.nonNegative(sizes[scalings.size()], "the scales must be positive");
    scalings.push_back({axis, size, {size, x.size(axis)}, pick(scales, 0, static_cast<int64_t>(scalings.size()))});
  }
  return scalings;
}

std::vector<Scaling> scalingsFromSizes(const Node& node, const Axes& axes) {
  const Value x = node.input(0);
  const Dims sizes = node.integers(3, axes.size());
  std::vector<Scaling> scalings;
  for (const size_t axis : axes) {
    const Expr size = node.scope().nonNegative(sizes[scalings.size()], {"the sizes {} must not be negative", sizes});
    scalings.push_back({axis, size, {size, x.size(axis)}});
  }

  const std::string_view policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || scalings.empty()) return scalings;
  Ratio<Expr> common = scalings.front().ratio;
  for (const auto& [axis, size, ratio, computed] : scalings) {
    const Expr excess = ratio.over * common.under - common.over * ratio.under;
    const Expr wins = policy == "not_larger" ? less(excess, 0) : less(0, excess);
    common = {select(wins, ratio.over, common.over), select(wins, ratio.under, common.under)};
  }
  for (Scaling& scaling : scalings) {
    scaling.size = floorDiv(2 * common.over * x.size(scaling.axis) + common.under, 2 * common.under);
    scaling.ratio = common;
  }
  return scalings;
}

/// Where in the input the output at `index` lies. It is written for formulas and for tensors alike, and leaves the
/// division to the caller, so that a coordinate that is a whole number comes out as one.
template <typename Number>
Ratio<Number> sourceOf(std::string_view mode, const Number& index, const Number& from, const Number& to,
                       const Ratio<Number>& scale) {
  if (mode == "asymmetric") return {index * scale.under, scale.over};
  if (mode == "align_corners") return {index * (from - 1), max(to - 1, 1)};
  Number doubled = (2 * index + 1) * scale.under;
  if (mode != "tf_half_pixel_for_nn") doubled = doubled - scale.over;
  if (mode == "half_pixel_symmetric") doubled = doubled + from * scale.over - to * scale.under;
  if (mode == "pytorch_half_pixel") doubled = select(less(1, to), doubled, 0);
  return {doubled, 2 * scale.over};
}

class Resizer {
 public:
  /// Before opset 11 there was one way to place the samples, and "nearest" rounded up if it shrank, else down.
  Resizer(const Node& node, bool isOld)
      : node_(node),
        filter_(node.choice("mode", {"nearest", "linear", "cubic"})),
        mapping_(isOld ? "asymmetric"
                       : node.choice("coordinate_transformation_mode",
                                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(isOld ? ""
                        : node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        real_(node.input(0).type() == DataType::Float64 ? DataType::Float64 : DataType::Float32) {}

  Value resize(const std::vector<Scaling>& scalings) const {
    const Value input = node_.input(0);
    const bool crops = mapping_ == "tf_crop_and_resize";
    Value x = filter_ == "nearest" ? input : cast(input, real_);
    std::vector<std::pair<size_t, Value>> insides;
    for (size_t entry = 0; entry < scalings.size(); ++entry) {
      const Scaling& scaling = scalings[entry];
      const Expr from = x.size(scaling.axis);
      if (!crops && !scaling.computed && scaling.ratio.over == scaling.ratio.under) continue;
      node_.require(max(less(0, from), equal(scaling.size, 0)), {"cannot resize the empty shape {}", input.shape()});
      if (filter_ == "nearest" && !crops && !scaling.computed) {
        x = remap(x, scaling.axis, scaling.size,
                  [&](const Expr& at) { return clamp(nearest(at, from, scaling), 0, from - 1); });
        continue;
      }
      const Value source =
          crops ? cropCoordinates(from, scaling.size, entry, scalings.size()) : coordinates(from, scaling);
      if (crops) insides.emplace_back(scaling.axis, isWithin(source, 0, from - 1));
      x = filter_ == "nearest" ? take(x, scaling.axis, clampedIndex(nearest(source, scaling), from))
                               : interpolate(x, source, scaling);
    }
    for (const auto& [axis, inside] : insides) {
      x = select(spread(inside, x.shape(), axis), x, node_.real("extrapolation_value", 0));
    }
    return isFloat(x.type()) && isInteger(input.type()) ? roundTo(x, input.type()) : cast(x, input.type());
  }

 private:
  Value number(const Expr& value) const { return iota(node_.scope(), real_, {}, value); }
  Value count(const Expr& size) const { return iota(node_.scope(), real_, {size}, Expr::index(0, size)); }

  Ratio<Value> scaleOf(const Scaling& scaling) const {
    if (scaling.computed) return {cast(*scaling.computed, real_), number(1)};
    return {number(scaling.ratio.over), number(scaling.ratio.under)};
  }

  Value coordinates(const Expr& from, const Scaling& scaling) const {
    const auto [over, under] =
        sourceOf(mapping_, count(scaling.size), number(from), number(scaling.size), scaleOf(scaling));
    return over / under;
  }

  Value cropCoordinates(const Expr& from, const Expr& to, size_t entry, size_t axes) const {
    const Value region = conform(cast(node_.input(1), real_), {static_cast<int64_t>(2 * axes)}, "the region");
    const Value start = pick(region, 0, static_cast<int64_t>(entry)) * (from - 1);
    const Value end = pick(region, 0, static_cast<int64_t>(axes + entry)) * (from - 1);
    return select(less(1, number(to)), start + count(to) * (end - start) / (to - 1), (start + end) / 2);
  }

  Expr nearest(const Expr& index, const Expr& from, const Scaling& scaling) const {
    const auto [over, under] = sourceOf(mapping_, index, from, scaling.size, scaling.ratio);
    if (rounding_.empty()) return select(shrinks(scaling), ceilDiv(over, under), floorDiv(over, under));
    if (rounding_ == "floor") return floorDiv(over, under);
    if (rounding_ == "ceil") return ceilDiv(over, under);
    return rounding_ == "round_prefer_ceil" ? floorDiv(2 * over + under, 2 * under)
                                            : ceilDiv(2 * over - under, 2 * under);
  }

  Value nearest(Value source, const Scaling& scaling) const {
    if (rounding_.empty())
      return select(iota(node_.scope(), DataType::Bool, {}, shrinks(scaling)), ceil(source), floor(source));
    if (rounding_ == "floor") return floor(source);
    if (rounding_ == "ceil") return ceil(source);
    return rounding_ == "round_prefer_ceil" ? floor(source + 0.5) : ceil(source - 0.5);
  }

  /// A weighted sum of the samples around each of the coordinates.
  Value interpolate(Value x, Value source, const Scaling& scaling) const {
    const size_t axis = scaling.axis;
    const bool antialiases = node_.flag("antialias");
    Expr reach = filter_ == "cubic" ? 2 : 1;
    if (antialiases) reach = max(ceilDiv(reach * scaling.ratio.under, max(scaling.ratio.over, 1)), reach);

    // These have the shape [outputs, taps].
    const Value center = insertAxis(source, 1);
    const Value taps = floor(center) + (count(2 * reach) - (reach - 1));
    Value distance = taps - center;
    if (antialiases) distance = distance * min(scaleOf(scaling).over / scaleOf(scaling).under, 1);
    Value weights =
        filter_ == "cubic" ? cubicWeight(distance, node_.real("cubic_coeff_a", -0.75)) : relu(1 - abs(distance));
    if (node_.flag("exclude_outside")) weights = select(isWithin(taps, 0, x.size(axis) - 1), weights, 0);
    if (antialiases || node_.flag("exclude_outside")) weights = weights / sum(weights, {1});

    const Value indices = clampedIndex(taps, x.size(axis));
    const auto weighted = [&](Value where, Value weight) {
      const Value samples = take(x, axis, where);
      return samples * spread(weight, samples.shape(), axis);
    };
    if (antialiases) return pick(sum(weighted(indices, weights), {axis + 1}), axis + 1, 0);
    // A few taps are better added in place than by a reduction, which would end the fused region.
    Value total = fill(x.scope(), real_, 0);
    for (int64_t tap = 0; tap < 2 * reach.offset(); ++tap) {
      total = total + weighted(pick(indices, 1, tap), pick(weights, 1, tap));
    }
    return total;
  }

  const Node& node_;
  std::string_view filter_;
  std::string_view mapping_;
  std::string_view rounding_;
  DataType real_;
};

}  // namespace

Value upsample(Node& node) {
  const Value x = node.input(0);
  const auto attribute = [&] {
    const std::vector<float>& scales = node.reals("scales");
    return Value(node.scope(), x.builder().constant(Tensor({static_cast<int64_t>(scales.size())}, scales)));
  };
  const Value scales = node.hasInput(1) ? node.input(1) : attribute();
  return Resizer(node, true).resize(scalingsFromScales(x, axesBetween(0, x.rank()), scales));
}

Value resize(Node& node) {
  if (node.opset() < 11) return upsample(node);
  const Value x = node.input(0);
  const Axes axes = node.axes(x.rank());
  const auto isGiven = [&](size_t index) { return node.hasInput(index) && node.input(index).count() != 0; };
  if (!isGiven(2) && !isGiven(3)) fail("it needs either scales or sizes");
  if (isGiven(2) && isGiven(3)) node.requireEqual(node.input(2).count(), 0, "it must not have both scales and sizes");
  return Resizer(node, false)
      .resize(isGiven(3) ? scalingsFromSizes(node, axes) : scalingsFromScales(x, axes, node.input(2)));
}

}  // namespace tenon::lower
