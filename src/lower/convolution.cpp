// Conv and its relatives, as channels-last convolutions between views.
#include "lower/convolution.h"

#include <utility>

#include "lower/operators.h"

namespace tenon::lower {
namespace {

/// The filters, once their rank is checked and their kernel is the one that the node declares.
Value checkedFilters(const Node& node, Value image, Value filters) {
  if (image.rank() < 3 || filters.rank() != image.rank()) {
    fail("the input {} and the filters {} must have one rank, of 3 or more", sym::toString(image.shape()),
         sym::toString(filters.shape()));
  }
  if (!node.has("kernel_shape")) return filters;
  const Dims kernel = sym::toDims(boundedList(node, "kernel_shape", image.rank() - 2, 1));
  return conform(filters, join({part(filters.shape(), 0, 2), kernel}), "the filters");
}

/// The image is channels first; the filters and the result are channels last.
Value slide(Value image, Value filters, const Window& window, DataType result) {
  const Value input = channelsLast(image);
  return {image.scope(), image.builder().conv(input.node(), filters.node(), window.geometry, window.positions, result)};
}

Value conv(Node& node) { return addBias(node, 2, convolve(node, node.input(0), node.input(1), node.input(0).type())); }

/// The result's spatial shape. Settles the window's pads, which here crop.
Dims transposedShape(const Node& node, Window& window, const Dims& input) {
  const std::string_view autoPad = autoPadOf(node);
  const Shape extra = boundedList(node, "output_padding", window.rank(), 0);
  // Some exporters put the batch and the channels in 'output_shape' too.
  const size_t skipped = node.list("output_shape", Shape()).size() == window.rank() + 2 ? 2 : 0;
  const Shape wanted = boundedList(node, "output_shape", skipped + window.rank(), 0);

  Dims shape;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.geometry.strides[axis];
    const Expr full = (input[axis] - 1) * stride + window.extent(axis) + extra[axis];
    Expr size = full - window.geometry.padsBefore[axis] - window.padsAfter[axis];
    if (node.has("output_shape") || autoPad.starts_with("SAME")) {
      size = node.has("output_shape") ? wanted[skipped + axis] : input[axis] * stride;
      window.sharePadding(axis, max(full - size, 0), autoPad == "SAME_UPPER");
    }
    node.require(less(0, input[axis]) * less(0, size), {"the input {} gives an empty result", input});
    shape.push_back(max(size, 1));
  }
  return shape;
}

/// Splits the kernel's `axis` into a phase of the stride, which stays there, and its taps in reverse, which go last.
Value splitPhases(Value filters, size_t axis, int64_t stride, int64_t dilation, const Expr& taps) {
  const Dims shape = join({replaced(filters.shape(), axis, stride), {taps}});
  const Dims at = sym::indicesOf(shape);
  const Expr offset = (taps - 1 - at.back()) * stride + at[axis];
  const Expr tap = floorDiv(offset, dilation);
  const Expr exists = equal(mod(offset, dilation), 0) * less(tap, filters.size(axis));
  const Value weights =
      view(filters, shape, replaced(part(at, 0, filters.rank()), axis, min(tap, filters.size(axis) - 1)));
  return select(iota(filters.scope(), DataType::Bool, shape, exists), weights, 0);
}

/// The outputs at each phase of the stride are an ordinary convolution with their own taps. All phases are computed
/// as channels of one convolution and then interleaved, which spares the products with inserted zeros.
Value convTranspose(Node& node) {
  Value filters = checkedFilters(node, node.input(0), node.input(1));
  const Value image = conform(node.input(0), replaced(node.input(0).shape(), 1, filters.size(0)), "the input");
  const int64_t groups = node.positive("group", 1);
  const Expr inputsPerGroup = node.divide(filters.size(0), groups, "the channel count");
  const Expr outputsPerGroup = filters.size(1);
  Window window(node, part(filters.shape(), 2));
  const size_t rank = window.rank();
  const Dims spatial = transposedShape(node, window, part(image.shape(), 2));
  const ir::Conv given = std::exchange(window.geometry, {Shape(rank, 1), Shape(rank, 1), {}, groups});

  const Dims shape = join({{image.size(0), groups * outputsPerGroup}, spatial});
  const Dims at = sym::indicesOf(shape);
  Expr channel = at[1];
  Dims taps;
  Dims cell;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = given.strides[axis];
    taps.push_back(ceilDiv((window.kernel[axis] - 1) * given.dilations[axis] + 1, stride));
    filters = splitPhases(filters, 2 + axis, stride, given.dilations[axis], taps[axis]);
    window.geometry.padsBefore.push_back(taps[axis] - 1);
    window.positions.push_back(ceilDiv(spatial[axis] + given.padsBefore[axis], stride));
    cell.push_back(floorDiv(at[2 + axis] + given.padsBefore[axis], stride));
    channel = channel * stride + mod(at[2 + axis] + given.padsBefore[axis], stride);
  }

  // From [inputs, outputs, phases..., taps...] to [groups * outputs * phases, taps..., inputs / groups].
  filters = reshape(filters, join({{groups, inputsPerGroup}, part(filters.shape(), 1)}));
  const Expr channels = shape[1] * sym::product(sym::toDims(given.strides));
  filters = reshape(channelsLast(filters), join({{channels}, taps, {inputsPerGroup}}));
  return addBias(node, 2, view(slide(image, filters, window, image.type()), shape, join({{at[0]}, cell, {channel}})));
}

/// Each pixel sums the taps that cover it, at most one for each position in the block.
Value columnsToImage(Node& node) {
  const Value input = node.input(0, 3, 3);
  const Dims image = node.shapeFrom(1);
  Window window(node, node.integers(2, image.size()));
  window.slideOver(node, image);
  const Expr tapCount = sym::product(window.kernel);
  const Expr channels = node.divide(input.size(1), tapCount, "the size of axis 1");
  const Value columns = conform(input, replaced(input.shape(), 2, sym::product(window.positions)), "the input");

  const Dims shape = join({{input.size(0), channels}, image, {tapCount}});
  const Dims at = sym::indicesOf(shape);
  const Dims inBlock = sym::positionOf(at.back(), window.kernel);
  Expr block = 0;
  Expr covers = 1;
  for (size_t axis = 0; axis < image.size(); ++axis) {
    const ir::Conv& geometry = window.geometry;
    const Expr start = at[2 + axis] + geometry.padsBefore[axis] - inBlock[axis] * geometry.dilations[axis];
    const Expr nearest = clamp(floorDiv(start, geometry.strides[axis]), 0, window.positions[axis] - 1);
    covers = min(covers, equal(nearest * geometry.strides[axis], start));
    block = block * window.positions[axis] + nearest;
  }
  const Value taps = view(columns, shape, {at[0], at[1] * tapCount + at.back(), block});
  const size_t last = shape.size() - 1;
  return pick(sum(select(iota(node.scope(), DataType::Bool, shape, covers), taps, 0), {last}), last, 0);
}

Values causalConv(Node& node) {
  const Value x = node.input(0, 3, 3);
  const Expr tapCount = node.input(1, 3, 3).size(2);
  node.require(less(0, tapCount), "the kernel is empty");
  const Value filters = conform(node.input(1), {x.size(1), 1, tapCount}, "the filters");
  const int64_t dilation = node.positive("dilation", 1);
  const Dims stateShape = replaced(x.shape(), 2, max(tapCount - 1, 0) * dilation);
  const Value past = node.hasInput(3) ? conform(node.input(3), stateShape, "the past state")
                                      : fill(node.scope(), x.type(), 0, stateShape);
  const Value history = concat({past, x}, 2);

  const Dims shape = join({x.shape(), {tapCount}});
  const Dims at = sym::indicesOf(shape);
  const Value products = widen(view(history, shape, {at[0], at[1], at[2] + at[3] * dilation})) * widen(filters);
  Value y = addBias(node, 2, cast(pick(sum(products, {3}), 3, 0), x.type()));
  if (node.choice("activation", {"none", "silu", "swish"}) != "none") y = y * sigmoid(y);
  return {y, slice(history, 2, x.size(2), stateShape[2])};
}

}  // namespace

Convolution convolutionOf(const Node& node, Value image, Value filters) {
  filters = checkedFilters(node, image, filters);
  Window window(node, part(filters.shape(), 2));
  window.geometry.groups = node.positive("group", 1);
  const Expr channels = filters.size(1) * window.geometry.groups;
  node.requireEqual(
      image.size(1), channels,
      {"the input {} must have {} channels for the filters {}", image.shape(), channels, filters.shape()});
  node.divide(filters.size(0), window.geometry.groups, "the filter count");
  window.slideOver(node, part(image.shape(), 2));
  return {filters, window};
}

Value convolve(const Node& node, Value image, Value filters, DataType result) {
  const auto [checked, window] = convolutionOf(node, image, filters);
  image = remap(image, 1, checked.size(1) * window.geometry.groups, std::identity());
  return channelsFirst(slide(image, channelsLast(checked), window, result));
}

Value addBias(const Node& node, size_t index, Value y) {
  if (!node.hasInput(index)) return y;
  return y + spread(conform(node.input(index), {y.size(1)}, "the bias"), y.shape(), 1);
}

Operators convolutionOperators() {
  return {
      {"CausalConvWithState", "float same same? same?", causalConv},
      {"Col2Im", "number index index", columnsToImage, Precision::Widened},
      {"Conv", "float same same?", conv},
      {"ConvTranspose", "float same same?", convTranspose},
  };
}

}  // namespace tenon::lower
