// Operators that read a shape, or rearrange elements by a rule that does not depend on them.
#include <algorithm>

#include "lower/operators.h"

namespace tenon::lower {
namespace {

Value shapeOf(Node& node) {
  const Dims& shape = node.input(0).shape();
  const auto rank = static_cast<int64_t>(shape.size());
  const auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = bound(node.integer("start", 0));
  const int64_t end = std::max(start, bound(node.integer("end", rank)));
  return {node.scope(), node.scope().builder().literal(DataType::Int64, {end - start}, part(shape, start, end))};
}

/// Whether `b` is known to be zero whenever `a` is.
bool impliesZero(const Expr& a, const Expr& b) {
  return divideExactly(b, a) || divideExactly(a, b).value_or(0).range().min > 0;
}

/// One entry of Reshape's target.
struct TargetSize {
  /// One, if it is to be inferred.
  Expr size;
  Expr isInferred;
};

/// Applies the rules that zero copies the input's size and that -1 takes what is left.
TargetSize readTarget(Node& node, const Dims& target, size_t axis) {
  const Dims& shape = node.input(0).shape();
  const Expr& entry = target[axis];
  // An entry computed from sizes is taken at its word, which keeps the result's shape simple.
  const bool isLiteral =
      !entry.constant() && (entry.range().min >= 0 || entry.symbolCount() <= node.scope().symbols().inputCount());
  node.require(lessEqual(isLiteral ? 0 : -1, entry), {"cannot reshape {} to {}", shape, target});
  const bool copies = !node.flag("allowzero") && axis < shape.size();
  if (!node.flag("allowzero") && !copies) {
    node.require(1 - equal(entry, 0), {"a zero in {} has no size in {} to copy", target, shape});
  }
  if (!isLiteral) {
    const Expr size = max(entry, -entry);
    return {copies ? select(equal(entry, 0), shape[axis], size) : size, less(entry, 0)};
  }
  if (copies && !impliesZero(entry, shape[axis])) {
    node.require(
        max(less(0, entry), equal(shape[axis], 0)),
        {"a computed size in {} is zero, which would copy the one in {}; export with allowzero=1", target, shape});
  }
  return {entry, 0};
}

Value reshapeTo(Node& node) {
  const Value x = node.input(0);
  const Dims target = node.integers(1);
  expectSupportedRank(target.size());

  std::vector<TargetSize> entries;
  Expr known = 1;
  Expr unknowns = 0;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    entries.push_back(readTarget(node, target, axis));
    known = known * entries.back().size;
    unknowns = unknowns + entries.back().isInferred;
  }
  node.require(lessEqual(unknowns, 1), {"only one size in {} may be -1", target});
  if (known == 0) node.require(equal(unknowns, 0), {"the -1 in {} could be any size", target});

  const std::optional<Expr> exact = divideExactly(x.count(), known);
  const Expr inferred = exact ? *exact : floorDiv(x.count(), known);
  node.requireEqual(x.count(), known * select(min(unknowns, 1), inferred, 1),
                    {"cannot reshape {} to {}", x.shape(), target});
  Dims shape;
  for (const TargetSize& entry : entries) shape.push_back(select(entry.isInferred, inferred, entry.size));
  return reshape(x, shape);
}

Value flattenAt(Node& node) {
  const Value x = node.input(0);
  const bool isLast = node.integer("axis", 1) == static_cast<int64_t>(x.rank());
  const size_t axis = isLast ? x.rank() : node.axis(x.rank(), 1);
  return reshape(x, {sym::product(part(x.shape(), 0, axis)), sym::product(part(x.shape(), axis))});
}

Value squeeze(Node& node) {
  const Value x = node.input(0);
  Dims listed = node.integersOr(1, "axes").value_or(Dims());
  const bool takesAll = listed.empty();
  for (size_t axis = 0; takesAll && axis < x.rank(); ++axis) {
    if (x.size(axis) == 1) {
      listed.emplace_back(static_cast<int64_t>(axis));
    } else {
      node.require(1 - equal(x.size(axis), 1),
                   {"without 'axes', a dynamic size of 1 in {} would change the result's rank", x.shape()});
    }
  }

  const AxisList axes(node.scope(), listed, x.rank());
  Dims shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(select(axes.contains(axis), 1, x.size(axis)));
    node.requireEqual(x.size(axis), shape.back(), {"the axes {} of {} must have size 1", listed, x.shape()});
  }
  return reshape(x, axes.removeFrom(shape));
}

Value unsqueeze(Node& node) {
  const Value x = node.input(0);
  const std::optional<Dims> listed = node.integersOr(1, "axes");
  if (!listed) fail("the axes are missing");
  expectSupportedRank(x.rank() + listed->size());
  return reshape(x, AxisList(node.scope(), *listed, x.rank() + listed->size()).insertInto(x.shape()));
}

Value transposeBy(Node& node) {
  const Value x = node.input(0);
  Axes order = axesBetween(0, x.rank());
  std::ranges::reverse(order);
  if (const std::optional<Dims> given = node.integersOr(1, "perm", x.rank())) {
    order = AxisList(node.scope(), *given, x.rank()).constants().value();
  }
  return transpose(x, order);
}

Value expand(Node& node) {
  const Value x = node.input(0);
  const Dims shape = commonShape(node.scope(), x.shape(), node.shapeFrom(1));
  return {node.scope(), x.builder().broadcast(x.node(), shape)};
}

Value tile(Node& node) {
  Value x = node.input(0);
  const Dims repeats = node.integers(1, x.rank());
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const Expr size = x.size(axis);
    const Expr count = node.scope().nonNegative(repeats[axis], {"the repeats {} must not be negative", repeats});
    x = remap(x, axis, size * count, [&](const Expr& at) { return mod(at, size); });
  }
  return x;
}

/// One of Slice's starts or ends, counted from the front and clamped.
Expr slicePosition(const Expr& given, const Expr& size, const Expr& low, const Expr& high) {
  if (given == saturation) return high;
  if (given == -saturation) return min(low, high);
  return min(max(select(less(given, 0), given + size, given), low), high);
}

Value sliceAxes(Node& node) {
  Value x = node.input(0);
  const std::optional<Dims> starts = node.integersOr(1, "starts");
  const std::optional<Dims> ends = starts ? node.integersOr(2, "ends", starts->size()) : std::nullopt;
  if (!starts || !ends) fail("the starts or the ends are missing");
  const size_t count = starts->size();
  const AxisList axes(node.scope(), node.integersOr(3, "axes", count).value_or(firstAxes(count)), x.rank());
  const Dims steps = node.hasInput(4) ? node.integers(4, count) : Dims(count, 1);

  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (axes.contains(axis) == 0) continue;
    const Expr size = x.size(axis);
    const Expr step = axes.valueFor(axis, steps, 1);
    node.require(1 - equal(step, 0), {"the steps {} must not be zero", steps});
    const Expr backward = less(step, 0);
    // Going forward from past the end gives nothing anyway. Unclamped, a chain of crops keeps short formulas.
    const Expr given = axes.valueFor(axis, *starts, 0);
    const bool isPlain = backward == 0 && given.constant() && given.offset() >= 0 && given.offset() <= INT32_MAX;
    const Expr start = isPlain ? given : slicePosition(given, size, 0, size - backward);
    const Expr end = slicePosition(axes.valueFor(axis, *ends, saturation), size, -backward, size - backward);
    x = slice(x, axis, start, stepsBetween(start, end, step), step);
  }
  return x;
}

Values split(Node& node) {
  const Value x = node.input(0);
  const size_t axis = node.axis(x.rank(), 0);
  const Expr& size = x.size(axis);
  const auto count = static_cast<int64_t>(node.outputCount());
  if (node.integer("num_outputs", count) != count) fail("it has {} outputs, which 'num_outputs' contradicts", count);

  Dims lengths = node.integersOr(1, "split", count).value_or(Dims());
  if (lengths.empty()) {
    const Expr length = node.has("num_outputs") ? ceilDiv(size, count) : node.divide(size, count, "the size to split");
    for (int64_t piece = 0; piece < count; ++piece) lengths.push_back(clamp(size - piece * length, 0, length));
  }

  const Rule rule("cannot split a size of {} into {}", size, lengths);
  Values pieces;
  Expr start = 0;
  for (const Expr& length : lengths) {
    pieces.push_back(slice(x, axis, start, node.scope().nonNegative(length, rule)));
    start = start + length;
  }
  node.requireEqual(size, start, rule);
  return pieces;
}

/// A negative amount crops.
Value padWithConstant(Value x, size_t axis, const Expr& before, const Expr& after, Value filler) {
  const Expr size = x.scope().nonNegative(before + x.size(axis) + after,
                                          {"cannot pad a size of {} by {} and {}", x.size(axis), before, after});
  return slice(pad(x, axis, max(before, 0), max(after, 0), filler), axis, max(-before, 0), size);
}

/// Crops first, and then repeats what is left.
Value padWithItself(Value x, size_t axis, const Expr& before, const Expr& after, std::string_view mode) {
  x = padWithConstant(x, axis, min(before, 0), min(after, 0), fill(x.scope(), x.type(), 0));
  const Expr size = x.size(axis);
  const Expr front = max(before, 0);
  const Expr back = max(after, 0);
  if (front + back == 0) return x;

  x.scope().require(max(less(0, size), equal(front + back, 0)), "an empty axis can be padded only with a constant");
  return remap(x, axis, front + size + back, [&](const Expr& at) {
    if (mode == "edge") return clamp(at - front, 0, size - 1);
    if (mode == "wrap") return mod(at - front, max(size, 1));
    const Expr period = max(2 * size - 2, 1);
    return min(mod(at - front, period), period - mod(at - front, period));
  });
}

Value padAxes(Node& node) {
  Value x = node.input(0);
  const std::string_view mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const AxisList axes(node.scope(), node.hasInput(3) ? node.integers(3) : firstAxes(x.rank()), x.rank());
  const std::optional<Dims> pads = node.integersOr(1, "pads", 2 * axes.size());
  if (!pads) fail("the pads are missing");
  const Value filler = node.hasInput(2) && node.input(2).count() != 0
                           ? scalarOf(node.input(2), "the constant")
                           : fill(node.scope(), x.type(), node.real("value", 0));
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const Expr before = axes.valueFor(axis, *pads, 0);
    const Expr after = axes.valueFor(axis, part(*pads, axes.size()), 0);
    x = mode == "constant" ? padWithConstant(x, axis, before, after, filler)
                           : padWithItself(x, axis, before, after, mode);
  }
  return x;
}

Value centerCropPad(Node& node) {
  Value x = node.input(0);
  const Axes axes = node.axes(x.rank());
  const Dims sizes = node.integers(1, axes.size());
  for (size_t entry = 0; entry < axes.size(); ++entry) {
    const Expr growth = sizes[entry] - x.size(axes[entry]);
    const Expr before = select(less(growth, 0), -floorDiv(-growth, 2), floorDiv(growth, 2));
    x = padWithConstant(x, axes[entry], before, growth - before, fill(node.scope(), x.type(), 0));
  }
  return x;
}

bool keepsChannelsTogether(const Node& node) { return node.choice("mode", {"DCR", "CRD"}) == "DCR"; }

Value depthToSpace(Node& node) {
  const Value x = node.input(0, 4, 4);
  const Expr block = node.positive("blocksize");
  const Expr channels = node.divide(x.size(1), block * block, "the channel count");
  const Dims shape{x.size(0), channels, x.size(2) * block, x.size(3) * block};
  const Dims at = sym::indicesOf(shape);
  const Expr cell = mod(at[2], block) * block + mod(at[3], block);
  const Expr channel = keepsChannelsTogether(node) ? cell * channels + at[1] : at[1] * block * block + cell;
  return view(x, shape, {at[0], channel, floorDiv(at[2], block), floorDiv(at[3], block)});
}

Value spaceToDepth(Node& node) {
  const Value x = node.input(0, 4, 4);
  const Expr block = node.positive("blocksize");
  const Expr height = node.divide(x.size(2), block, "the height");
  const Expr width = node.divide(x.size(3), block, "the width");
  const Dims shape{x.size(0), x.size(1) * block * block, height, width};
  const Dims at = sym::indicesOf(shape);
  const bool together = keepsChannelsTogether(node);
  const Expr cell = together ? floorDiv(at[1], x.size(1)) : mod(at[1], block * block);
  const Expr channel = together ? mod(at[1], x.size(1)) : floorDiv(at[1], block * block);
  return view(x, shape, {at[0], channel, at[2] * block + floorDiv(cell, block), at[3] * block + mod(cell, block)});
}

}  // namespace

Operators shapeOperators() {
  using enum Precision;
  return {
      {"CenterCropPad", "any index", centerCropPad},
      {"Concat", "any same*", [](Node& node) { return concat(node.inputs(), node.axis(node.input(0).rank())); }},
      {"DepthToSpace", "any", depthToSpace},
      {"Expand", "any index", expand},
      {"Flatten", "any", flattenAt},
      {"Pad", "any index? same? index?", padAxes},
      {"Reshape", "any index", reshapeTo, AsGiven,
       "A size computed from shapes never means \"copy\" or \"infer\"; a run in which it would is refused"},
      {"Shape", "any", shapeOf},
      {"Size", "any", [](Node& node) { return iota(node.scope(), DataType::Int64, {}, node.input(0).count()); }},
      {"Slice", "any index? index? index? index?", sliceAxes},
      {"SpaceToDepth", "any", spaceToDepth},
      {"Split", "any index?", split},
      {"Squeeze", "any index?", squeeze, AsGiven, "Without `axes`, a dynamic size must not be 1"},
      {"Tile", "any index", tile},
      {"Transpose", "any", transposeBy},
      {"Unsqueeze", "any index?", unsqueeze},
  };
}

}  // namespace tenon::lower
