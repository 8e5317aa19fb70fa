// Linear quantization to integers, and the products of quantized tensors.
#include "lower/convolution.h"
#include "lower/matrix.h"
#include "lower/operators.h"

namespace tenon::lower {
namespace {

/// A scale or zero point for the whole of `x`, for each position along `axis`, or for each block along it.
Value spreadParameter(Value parameter, Value x, int64_t givenAxis, int64_t block = 0) {
  if (block < 0) fail("the attribute 'block_size' must not be negative");
  if (parameter.count() == 1 && block == 0) return reshape(parameter, {});
  const size_t axis = normalizeAxis(givenAxis, x.rank());
  if (block == 0) return spread(broadcastTo(parameter, {x.size(axis)}), x.shape(), axis);
  const Value blocks =
      conform(parameter, replaced(x.shape(), axis, ceilDiv(x.size(axis), block)), "a blocked parameter");
  return remap(blocks, axis, x.size(axis), [&](const Expr& at) { return floorDiv(at, block); });
}

Value parameterOf(const Node& node, size_t index, DataType type) {
  if (!node.hasInput(index)) return fill(node.scope(), type, 0);
  return spreadParameter(cast(node.input(index), type), node.input(0), node.integer("axis", 1),
                         node.integer("block_size", 0));
}

/// `scaled` and `zeroPoint` are floats.
Value quantize(Value scaled, Value zeroPoint, DataType type) {
  if (!isInteger(type)) fail("Tenon quantizes only to integers, not to {}", tenon::nameOf(type));
  return roundTo(round(scaled) + zeroPoint, type);
}

Value quantizeLinear(Node& node) {
  const DataType type = node.hasInput(2) ? node.input(2).type() : node.type("output_dtype", DataType::UInt8);
  const DataType precision = node.type("precision", node.input(1).type());
  if (!isFloat(precision)) fail("the scale must be a float, but is {}", tenon::nameOf(precision));
  const Value scaled = widen(cast(node.input(0), precision) / parameterOf(node, 1, precision));
  return quantize(scaled, parameterOf(node, 2, scaled.type()), type);
}

Value dequantizeLinear(Node& node) {
  const DataType type = node.type("output_dtype", node.input(1).type());
  const DataType real = type == DataType::Float64 ? type : DataType::Float32;
  return cast((cast(node.input(0), real) - parameterOf(node, 2, real)) * parameterOf(node, 1, real), type);
}

Values dynamicQuantizeLinear(Node& node) {
  const Value x = widen(node.input(0));
  const Axes axes = axesBetween(0, x.rank());
  const Value low = reshape(min(minimum(x, axes), 0), {});
  const Value high = reshape(max(maximum(x, axes), 0), {});
  const Value scale = select(equal(high, low), 1, (high - low) / 255);
  const Value zeroPoint = roundTo(-low / scale, DataType::UInt8);
  return {quantize(x / scale, cast(zeroPoint, x.type()), DataType::UInt8), scale, zeroPoint};
}

/// A scale or zero point of `x`. One of rank 1 lies along `axis`; one of higher rank broadcasts.
Value productParameter(const Node& node, size_t index, Value x, int64_t axis, DataType type) {
  const Value parameter = cast(node.input(index), type);
  return parameter.rank() > 1 ? broadcastTo(parameter, x.shape()) : spreadParameter(parameter, x, axis);
}

/// The input at `index` as int32, less its zero point.
Value centered(const Node& node, size_t index, size_t zeroPointIndex, int64_t axis) {
  const Value x = cast(node.input(index, 1), DataType::Int32);
  return node.hasInput(zeroPointIndex) ? x - productParameter(node, zeroPointIndex, x, axis, x.type()) : x;
}

Value matMulInteger(Node& node) { return matMul(centered(node, 0, 2, -2), centered(node, 1, 3, -1)); }

Value convInteger(Node& node) {
  return convolve(node, centered(node, 0, 2, 1), centered(node, 1, 3, 0), DataType::Int32);
}

/// Quantizes a product of the inputs 0 and 3, whose scales are the inputs 1 and 4, by the inputs 6 and 7.
Value requantize(const Node& node, Value product, int64_t leftAxis, int64_t rightAxis) {
  const auto parameter = [&](size_t index, int64_t axis) {
    return productParameter(node, index, product, axis, DataType::Float32);
  };
  const Value scale = parameter(1, leftAxis) * parameter(4, rightAxis) / parameter(6, leftAxis);
  return quantize(cast(product, DataType::Float32) * scale, parameter(7, leftAxis), node.input(7).type());
}

Value quantizedMatMul(Node& node) {
  return requantize(node, matMul(centered(node, 0, 2, -2), centered(node, 3, 5, -1)), -2, -1);
}

Value quantizedConv(Node& node) {
  Value product = convolve(node, centered(node, 0, 2, 1), centered(node, 3, 5, 0), DataType::Int32);
  if (node.hasInput(8)) product = product + productParameter(node, 8, product, 1, DataType::Int32);
  return requantize(node, product, 1, 1);
}

}  // namespace

Operators quantizationOperators() {
  using enum Precision;
  constexpr std::string_view inInt32 = "Multiplies in int32, so it is slower than the float operator";
  return {
      {"ConvInteger", "integer integer integer? integer?", convInteger, AsGiven, inInt32},
      {"DequantizeLinear", "integer float same?", dequantizeLinear},
      {"DynamicQuantizeLinear", "float", dynamicQuantizeLinear},
      {"MatMulInteger", "integer integer integer? integer?", matMulInteger, AsGiven, inInt32},
      {"QLinearConv", "integer float same integer float integer float integer integer?", quantizedConv, AsGiven,
       inInt32},
      {"QLinearMatMul", "integer float same integer float integer float integer", quantizedMatMul, AsGiven, inInt32},
      {"QuantizeLinear", "number number integer?", quantizeLinear},
  };
}

}  // namespace tenon::lower
