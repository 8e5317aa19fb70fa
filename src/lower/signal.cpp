// Fourier transforms, as products with a matrix of cosines and sines, and the mel filter bank.
#include <numbers>

#include "lower/matrix.h"
#include "lower/operators.h"

namespace tenon::lower {
namespace {

struct Transform {
  /// The signal is cut, or padded with zeros, to this length.
  Expr length;
  bool inverse;
  /// Whether the spectrum, which is the input of an inverse transform, has only its first half.
  bool oneSided;
};

/// From [..., samples, 1 or 2] to [..., results, 2], or to [..., results, 1] for a real signal from half a spectrum.
Value transform(Value x, const Transform& options) {
  Scope& scope = x.scope();
  const Expr& length = options.length;
  const size_t axis = x.rank() - 2;
  const Expr& parts = x.shape().back();
  scope.require(lessEqual(1, parts) * lessEqual(parts, 2), {"the last size must be 1 or 2, not {}", parts});
  scope.require(less(0, length), {"the length must be positive, not {}", length});
  const Expr half = floorDiv(max(length, 1), 2) + 1;
  const bool toReal = options.inverse && options.oneSided;
  const Expr samples = min(x.size(axis), toReal ? half : max(length, 1));
  const Dims shape{samples, parts, options.oneSided && !toReal ? half : max(length, 1), toReal ? 1 : 2};

  const Value sample = positions(scope, shape, 0);
  const Value turn = mod(sample * positions(scope, shape, 2), length) * (options.inverse ? 1 : -1);
  // In quarters of a step, so that the imaginary parts' shifts by a right angle are whole numbers too.
  const Value quarters = 4 * turn + (positions(scope, shape, 1) - positions(scope, shape, 3)) * length;
  Value weights = cos(cast(quarters, DataType::Float64) * (std::numbers::pi / 2) / length);
  if (toReal) weights = select(equal(mod(2 * sample, length), 0), weights, 2 * weights);
  if (options.inverse) weights = weights / length;

  const Dims leading = part(x.shape(), 0, axis);
  const Value rows = reshape(slice(x, axis, 0, samples), {sym::product(leading), samples * parts});
  const Value matrix = reshape(cast(weights, x.type()), {samples * parts, shape[2] * shape[3]});
  return reshape(matMul(rows, matrix), join({leading, part(shape, 2)}));
}

Value dft(Node& node) {
  const Value x = node.input(0, 2);
  const Expr given = node.hasInput(2) ? node.integers(2, 1).front() : node.integer("axis", node.opset() < 20 ? 1 : -2);
  const AxisList axes(node.scope(), {given}, x.rank());
  node.require(1 - axes.contains(x.rank() - 1), "the last axis holds the real and imaginary parts");

  // Swaps the axis with the last but one, in a way that serves for an axis that is known only in a run.
  const size_t last = x.rank() - 2;
  const auto swapped = [&](Value value) {
    const auto swap = [&](const Dims& dims) {
      Dims result = dims;
      for (size_t axis = 0; axis < last; ++axis) {
        result[axis] = select(axes.contains(axis), dims[last], dims[axis]);
        result[last] = select(axes.contains(axis), dims[axis], result[last]);
      }
      return result;
    };
    const Dims shape = swap(value.shape());
    return view(value, shape, swap(sym::indicesOf(shape)));
  };
  const Value signal = swapped(x);
  Transform options{signal.size(last), node.flag("inverse"), node.flag("onesided")};
  if (options.inverse && options.oneSided) options.length = 2 * (options.length - 1);
  if (node.hasInput(1)) options.length = node.integers(1, 1).front();
  return swapped(transform(signal, options));
}

Value stft(Node& node) {
  const Value signal = node.input(0, 2, 3).rank() == 2 ? insertAxis(node.input(0), 2) : node.input(0);
  const Expr step = node.integers(1, 1).front();
  const Expr given = node.hasInput(2)   ? node.input(2, 1, 1).size(0)
                     : node.hasInput(3) ? node.integers(3, 1).front()
                                        : signal.size(1);
  if (node.hasInput(3)) node.requireEqual(node.integers(3, 1).front(), given, "the window must be as long as a frame");
  node.require(less(0, step) * lessEqual(given, signal.size(1)),
               {"cannot cut frames of {} in steps of {} from {} samples", given, step, signal.size(1)});
  const Expr length = max(given, 0);
  const Dims shape{signal.size(0), floorDiv(max(signal.size(1) - length, 0), max(step, 1)) + 1, length, signal.size(2)};
  const Dims at = sym::indicesOf(shape);
  Value frames = view(signal, shape, {at[0], at[1] * step + at[2], at[3]});
  if (node.hasInput(2)) frames = frames * spread(node.input(2), shape, 2);
  return transform(frames, {length, false, node.flag("onesided", true)});
}

Value melWeights(Node& node) {
  Scope& scope = node.scope();
  const Expr bands = scope.nonNegative(node.integers(0, 1).front(), "the number of bands must not be negative");
  const Expr length = scope.nonNegative(node.integers(1, 1).front(), "the length must not be negative");
  const auto number = [&](size_t index) { return cast(scalarOf(node.input(index), "each input"), DataType::Float64); };
  const Dims shape{floorDiv(length, 2) + 1, bands};
  const Value low = log1p(number(3) / 700);
  const Value step = (log1p(number(4) / 700) - low) / (bands + 2);
  const auto edge = [&](int shift) {
    const Value hertz = 700 * expm1(low + step * cast(positions(scope, shape, 1) + shift, DataType::Float64));
    return floor(hertz * (length + 1) / number(2));
  };
  const Value bin = cast(positions(scope, shape, 0), DataType::Float64);
  const Value slope =
      select(less(bin, edge(1)), (bin - edge(0)) / (edge(1) - edge(0)), (edge(2) - bin) / (edge(2) - edge(1)));
  return cast(select(equal(bin, edge(1)), 1, relu(slope)), node.type("output_datatype", DataType::Float32));
}

}  // namespace

Operators signalOperators() {
  using enum Precision;
  return {
      {"DFT", "float index? index?", dft, Widened, "A matrix product, so its cost grows with the square of the length"},
      {"MelWeightMatrix", "index index index float float", melWeights},
      {"STFT", "float index same? index?", stft, Widened, "As DFT"},
  };
}

}  // namespace tenon::lower
