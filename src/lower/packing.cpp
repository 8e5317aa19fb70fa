// Pack and Unpack, between small codes and streams of bits.
#include <bit>

#include "lower/operators.h"

namespace tenon::lower {
namespace {

/// Groups of codes are the digits of numbers, which follow each other in the stream.
struct Packing {
  explicit Packing(const Node& node) {
    if (node.has("bits") == node.has("radix")) fail("it needs either 'bits' or 'radix'");
    radix = node.has("bits") ? int64_t{1} << std::min<int64_t>(node.positive("bits"), 9) : node.positive("radix");
    digits = node.has("bits") ? 1 : node.positive("group_size");
    if (radix < 2 || radix > 256) fail("a code must have from 2 to 256 values");
    int64_t values = 1;
    for (int64_t k = 0; k < digits; ++k) {
      if (__builtin_mul_overflow(values, radix, &values)) fail("a group of {} codes does not fit in 63 bits", digits);
    }
    bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(values - 1)));
  }

  /// What each position along the last axis of `shape` is worth.
  Value placeValues(Scope& scope, const Dims& shape) const {
    return map(ScalarOp::Pow, {Expr(radix), mod(positions(scope, shape, shape.size() - 1), Expr(digits))});
  }

  int64_t radix;
  int64_t digits;
  int64_t bits;
};

/// Splits the last axis into `count` runs of `length`, after padding it with zeros or cutting it, and sums them with
/// these weights.
Value sumRuns(Value x, const Expr& count, int64_t length, const std::function<Value(const Dims&)>& weights) {
  const size_t last = x.rank() - 1;
  const Value padded = pad(x, last, 0, max(count * length - x.size(last), 0), fill(x.scope(), x.type(), 0));
  const Dims shape = join({part(x.shape(), 0, last), {count, length}});
  const Value runs = reshape(slice(padded, last, 0, count * length), shape);
  return reshape(sum(runs * weights(shape), {last + 1}), part(shape, 0, last + 1));
}

/// Reads the last axis as a stream of int64 numbers of `from` bits, and cuts it into `count` of `to` bits.
Value regroup(Value numbers, int64_t from, int64_t to, const Expr& count) {
  Scope& scope = numbers.scope();
  const size_t last = numbers.rank() - 1;
  const Value repeated =
      remap(numbers, last, numbers.size(last) * from, [&](const Expr& bit) { return floorDiv(bit, from); });
  const Value shifted =
      map(ScalarOp::ShiftRight, {repeated, mod(positions(scope, repeated.shape(), last), Expr(from))});
  return sumRuns(map(ScalarOp::And, {shifted, 1}), count, to, [&](const Dims& shape) {
    return map(ScalarOp::ShiftLeft, {1, positions(scope, shape, last + 1)});
  });
}

int64_t bitsOfWord(DataType type) {
  if (type != DataType::UInt8 && type != DataType::UInt32)
    fail("words must be uint8 or uint32, not {}", tenon::nameOf(type));
  return type == DataType::UInt8 ? 8 : 32;
}

Value pack(Node& node) {
  const Packing packing(node);
  const size_t last = node.input(0, 1).rank() - 1;
  const size_t axis = node.axis(last + 1, -1);
  const DataType type = node.type("output_type", DataType::UInt8);
  const Value codes = moveAxis(cast(node.input(0), DataType::Int64), axis, last);
  const Expr groups = ceilDiv(codes.size(last), packing.digits);
  const Value numbers = sumRuns(codes, groups, packing.digits,
                                [&](const Dims& shape) { return packing.placeValues(node.scope(), shape); });
  const Value words =
      regroup(numbers, packing.bits, bitsOfWord(type), ceilDiv(groups * packing.bits, bitsOfWord(type)));
  return moveAxis(cast(words, type), last, axis);
}

Value unpack(Node& node) {
  const Packing packing(node);
  const size_t last = node.input(0, 1).rank() - 1;
  const size_t axis = node.axis(last + 1, -1);
  const int64_t wordBits = bitsOfWord(node.input(0).type());
  const Value words = moveAxis(cast(node.input(0), DataType::Int64), axis, last);
  const Expr count = node.scope().nonNegative(node.integers(1, 1).front(), "the count must not be negative");
  const Expr groups = ceilDiv(count, packing.digits);
  node.requireEqual(words.size(last), ceilDiv(groups * packing.bits, wordBits),
                    {"{} codes do not fill {} words", count, words.size(last)});
  const Value numbers = remap(regroup(words, wordBits, packing.bits, groups), last, count,
                              [&](const Expr& code) { return floorDiv(code, packing.digits); });
  const Value codes = mod(numbers / packing.placeValues(node.scope(), numbers.shape()), Expr(packing.radix));
  return moveAxis(cast(codes, DataType::UInt8), last, axis);
}

}  // namespace

Operators packingOperators() { return {{"Pack", "integer", pack}, {"Unpack", "integer index", unpack}}; }

}  // namespace tenon::lower
