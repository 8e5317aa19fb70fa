// The FP32 loops in SIMD form. Highway compiles this file once for each instruction set, and picks one at run time.
#include <algorithm>
#include <numeric>
#include <utility>

#include "cpu/loops.h"

// SSE alone is too old, and the extensions of AVX-512 add too little here, to be worth their compile time. Vectors
// whose size is unknown when compiling can't be kept in arrays.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX3 - 1) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using Bytes = hn::Rebind<uint8_t, Floats>;

constexpr int64_t lanes = hn::MaxLanes(Floats());

// A vector holds elements of any of these types as floats, and a bool as a lane of all ones or all zeros.

HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }

HWY_INLINE Vector load(const bool* from) {
  const auto truth = hn::PromoteTo(Integers(), hn::LoadU(Bytes(), reinterpret_cast<const uint8_t*>(from)));
  return hn::BitCast(Floats(), hn::Neg(truth));
}
HWY_INLINE void store(Vector value, bool* to) {
  hn::StoreU(hn::DemoteTo(Bytes(), hn::Neg(hn::BitCast(Integers(), value))), Bytes(), reinterpret_cast<uint8_t*>(to));
}

/// The first `count` lanes, touching no memory past them.
template <typename T>
HWY_INLINE Vector loadPart(const T* from, int64_t count) {
  if constexpr (!HWY_MEM_OPS_MIGHT_FAULT && std::is_same_v<T, float>) {
    return hn::MaskedLoad(hn::FirstN(Floats(), static_cast<size_t>(count)), Floats(), from);
  } else {
    T padded[lanes] = {};
    for (int64_t lane = 0; lane < lanes; ++lane) {
      if (lane < count) padded[lane] = from[lane];
    }
    return load(padded);
  }
}

template <typename T>
HWY_INLINE void storePart(Vector value, T* to, int64_t count) {
  if constexpr (!HWY_MEM_OPS_MIGHT_FAULT && std::is_same_v<T, float>) {
    hn::BlendedStore(value, hn::FirstN(Floats(), static_cast<size_t>(count)), Floats(), to);
  } else {
    T padded[lanes];
    store(value, padded);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      if (lane < count) to[lane] = padded[lane];
    }
  }
}

/// One row of an operand. A repeated element is read from a vector of copies, so one loop serves both kinds.
template <typename T>
class Cursor {
 public:
  HWY_INLINE Cursor(const View& view, int64_t row, void* copies)
      : data_(view.at<T>(row)), mask_(view.columnStride == 0 ? 0 : -1) {
    if (view.columnStride == 0) {
      std::fill_n(static_cast<T*>(copies), lanes, *data_);
      data_ = static_cast<T*>(copies);
    }
  }

  HWY_INLINE Vector whole(int64_t column) const { return load(data_ + (column & mask_)); }
  HWY_INLINE Vector part(int64_t count) const { return loadPart(data_, count); }

 private:
  const T* data_;
  int64_t mask_;
};

template <auto function, typename Result, typename... Operand>
HWY_INLINE void mapRow(Result* result, int64_t columns, Cursor<Operand>... operands) {
  if (columns < lanes) return storePart(function(operands.part(columns)...), result, columns);
  // The last vector may overlap the one before it. It is computed first, in case the result replaces an operand.
  const int64_t end = columns - lanes;
  const Vector last = function(operands.whole(end)...);
  int64_t column = 0;
  for (; column + lanes < end; column += 2 * lanes) {
    const Vector first = function(operands.whole(column)...);
    const Vector second = function(operands.whole(column + lanes)...);
    store(first, result + column);
    store(second, result + column + lanes);
  }
  if (column < end) store(function(operands.whole(column)...), result + column);
  store(last, result + end);
}

template <auto function, typename Result, typename... Operand, size_t... k>
HWY_INLINE void mapRows(const View& result, const View* operands, int64_t rows, int64_t columns,
                        std::index_sequence<k...>) {
  HWY_ALIGN float copies[sizeof...(k)][lanes];
  for (int64_t row = 0; row < rows; ++row) {
    mapRow<function>(result.at<Result>(row), columns, Cursor<Operand>(operands[k], row, copies[k])...);
  }
}

template <auto function, typename Result, typename... Operand>
void map(const View& result, const View* operands, int64_t rows, int64_t columns) {
  mapRows<function, Result, Operand...>(result, operands, rows, columns, std::index_sequence_for<Operand...>());
}

/// An operation that can also reduce each row to one element. `across` combines the lanes of a vector.
template <auto function, auto across, auto scalarFunction>
void mapOrFold(const View& result, const View* operands, int64_t rows, int64_t columns) {
  const bool folds = result.columnStride == 0;
  if (!folds && (columns >= lanes || !HWY_MEM_OPS_MIGHT_FAULT)) {
    return map<function, float, float, float>(result, operands, rows, columns);
  }
  if (columns < lanes || operands[1].columnStride == 0)
    return scalarLoop<scalarFunction, 2>(result, operands, rows, columns);
  for (int64_t row = 0; row < rows; ++row) {
    const float* values = operands[1].at<float>(row);
    const auto pairAt = [&](int64_t column)
                            HWY_ATTR { return function(load(values + column), load(values + column + lanes)); };
    Vector totals = load(values);
    int64_t column = lanes;
    for (; column + 8 * lanes <= columns; column += 8 * lanes) {
      totals = function(totals, function(function(pairAt(column), pairAt(column + 2 * lanes)),
                                         function(pairAt(column + 4 * lanes), pairAt(column + 6 * lanes))));
    }
    for (; column + lanes <= columns; column += lanes) totals = function(totals, load(values + column));
    float total = across(totals);
    for (; column < columns; ++column) total = scalarFunction(total, values[column]);
    *result.at<float>(row) = scalarFunction(*operands[0].at<float>(row), total);
  }
}

HWY_INLINE float productOf(Vector x) {
  float values[lanes];
  store(x, values);
  return std::accumulate(values + 1, values + lanes, values[0], scalar::mul<float>);
}

HWY_INLINE bool hasNan(Vector x) { return !hn::AllFalse(Floats(), hn::IsNaN(x)); }
HWY_INLINE float sumOf(Vector x) { return hn::GetLane(hn::SumOfLanes(Floats(), x)); }
HWY_INLINE float minOf(Vector x) { return hasNan(x) ? NAN : hn::GetLane(hn::MinOfLanes(Floats(), x)); }
HWY_INLINE float maxOf(Vector x) { return hasNan(x) ? NAN : hn::GetLane(hn::MaxOfLanes(Floats(), x)); }

/// One of Highway's functions, which hold only from `low` to `high`. Other lanes get the scalar function.
template <auto function, auto scalarFunction>
HWY_INLINE Vector within(float low, float high, Vector x) {
  const auto holds = hn::And(hn::Ge(x, splat(low)), hn::Le(x, splat(high)));
  const Vector result = function(Floats(), hn::IfThenElse(holds, x, splat(1)));
  if (HWY_LIKELY(hn::AllTrue(Floats(), holds))) return result;
  float values[lanes];
  store(x, values);
  for (float& value : values) value = scalarFunction(value);
  return hn::IfThenElse(holds, result, load(values));
}

HWY_INLINE Vector log(Vector x) { return within<hn::Log<Floats, Vector>, scalar::log<float>>(1e-37F, 1e38F, x); }
HWY_INLINE Vector log1p(Vector x) { return within<hn::Log1p<Floats, Vector>, scalar::log1p<float>>(0, 1e37F, x); }
HWY_INLINE Vector expm1(Vector x) { return within<hn::Expm1<Floats, Vector>, scalar::expm1<float>>(-80, 80, x); }
HWY_INLINE Vector sin(Vector x) { return within<hn::Sin<Floats, Vector>, scalar::sin<float>>(-8192, 8192, x); }
HWY_INLINE Vector cos(Vector x) { return within<hn::Cos<Floats, Vector>, scalar::cos<float>>(-8192, 8192, x); }

HWY_INLINE Vector same(Vector x) { return x; }
HWY_INLINE Vector second(Vector /*a*/, Vector b) { return b; }
HWY_INLINE Vector add(Vector a, Vector b) { return hn::Add(a, b); }
HWY_INLINE Vector sub(Vector a, Vector b) { return hn::Sub(a, b); }
HWY_INLINE Vector mul(Vector a, Vector b) { return hn::Mul(a, b); }
HWY_INLINE Vector div(Vector a, Vector b) { return hn::Div(a, b); }
HWY_INLINE Vector min(Vector a, Vector b) { return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b); }
HWY_INLINE Vector max(Vector a, Vector b) { return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b); }
HWY_INLINE Vector neg(Vector x) { return hn::Neg(x); }
HWY_INLINE Vector abs(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector sqrt(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector floor(Vector x) { return hn::Floor(x); }
HWY_INLINE Vector ceil(Vector x) { return hn::Ceil(x); }
HWY_INLINE Vector round(Vector x) { return hn::Round(x); }
HWY_INLINE Vector equal(Vector a, Vector b) { return hn::VecFromMask(Floats(), hn::Eq(a, b)); }
HWY_INLINE Vector less(Vector a, Vector b) { return hn::VecFromMask(Floats(), hn::Lt(a, b)); }
HWY_INLINE Vector lessEqual(Vector a, Vector b) { return hn::VecFromMask(Floats(), hn::Le(a, b)); }
HWY_INLINE Vector select(Vector truth, Vector a, Vector b) { return hn::IfThenElse(hn::MaskFromVec(truth), a, b); }

Loop apply(ir::ScalarOp op) {
  using enum ir::ScalarOp;
  switch (op) {
    case Add: return mapOrFold<add, sumOf, scalar::add<float>>;
    case Mul: return mapOrFold<mul, productOf, scalar::mul<float>>;
    case Min: return mapOrFold<min, minOf, scalar::min<float>>;
    case Max: return mapOrFold<max, maxOf, scalar::max<float>>;
    case Sub: return map<sub, float, float, float>;
    case Div: return map<div, float, float, float>;
    case Neg: return map<neg, float, float>;
    case Abs: return map<abs, float, float>;
    case Sqrt: return map<sqrt, float, float>;
    case Exp: return map<exp, float, float>;
    case Expm1: return map<expm1, float, float>;
    case Log: return map<log, float, float>;
    case Log1p: return map<log1p, float, float>;
    case Sin: return map<sin, float, float>;
    case Cos: return map<cos, float, float>;
    case Erf: return map<erf, float, float>;
    case Tanh: return map<tanh, float, float>;
    case Sigmoid: return map<sigmoid, float, float>;
    case Floor: return map<floor, float, float>;
    case Ceil: return map<ceil, float, float>;
    case Round: return map<round, float, float>;
    case Equal: return map<equal, bool, float, float>;
    case Less: return map<less, bool, float, float>;
    case LessEqual: return map<lessEqual, bool, float, float>;
    case Select: return map<select, float, bool, float, float>;
    default: return nullptr;
  }
}

/// Takes `count` vectors of one row through all the links, in registers. If `part` is not zero, the one vector has only
/// so many elements.
template <int count>
HWY_INLINE void chainVectors(const View& result, const View* operands, std::span<const ir::ScalarOp> links, int64_t row,
                             int64_t column, int64_t part = 0) {
  Vector values[count];
  const auto combine = [&]<auto function>(const View& operand) HWY_ATTR __attribute__((always_inline)) {
    const float* from = operand.at<float>(row, column);
    if (operand.columnStride == 0) {
#pragma GCC unroll 8
      for (int k = 0; k < count; ++k) values[k] = function(values[k], splat(*from));
    } else {
#pragma GCC unroll 8
      for (int k = 0; k < count; ++k) {
        values[k] = function(values[k], part != 0 ? loadPart(from, part) : load(from + k * lanes));
      }
    }
  };
#pragma GCC unroll 8
  for (int k = 0; k < count; ++k) values[k] = splat(0);
  combine.template operator()<second>(*operands);
  for (const ir::ScalarOp link : links) {
    switch (++operands; link) {
      case ir::ScalarOp::Add: combine.template operator()<add>(*operands); break;
      case ir::ScalarOp::Sub: combine.template operator()<sub>(*operands); break;
      case ir::ScalarOp::Mul: combine.template operator()<mul>(*operands); break;
      case ir::ScalarOp::Div: combine.template operator()<div>(*operands); break;
      case ir::ScalarOp::Min: combine.template operator()<min>(*operands); break;
      default: combine.template operator()<max>(*operands); break;
    }
  }
  float* to = result.at<float>(row, column);
  if (part != 0) return storePart(values[0], to, part);
#pragma GCC unroll 8
  for (int k = 0; k < count; ++k) store(values[k], to + k * lanes);
}

template <int count>
void chainFrom(const View& result, const View* operands, std::span<const ir::ScalarOp> links, int64_t rows,
               int64_t columns, int64_t first) {
  const int64_t end = columns - (columns - first) % (count * lanes);
  for (int64_t row = 0; row < rows && first < end; ++row) {
    for (int64_t column = first; column < end; column += count * lanes) {
      chainVectors<count>(result, operands, links, row, column);
    }
  }
  if (end == columns) return;
  if constexpr (count > 1) {
    chainFrom<count / 2>(result, operands, links, rows, columns, end);
  } else if (columns > lanes) {
    chainFrom<1>(result, operands, links, rows, columns, columns - lanes);
  } else {
    for (int64_t row = 0; row < rows; ++row) chainVectors<1>(result, operands, links, row, 0, columns);
  }
}

void chain(const View& result, const View* operands, std::span<const ir::ScalarOp> links, int64_t rows,
           int64_t columns) {
  chainFrom<8>(result, operands, links, rows, columns, 0);
}

/// The scalar conversion, in a loop that the compiler vectorizes for this instruction set.
template <typename To, typename From>
void convertRows(const View& result, const View* operands, int64_t rows, int64_t columns) {
  if (result.columnStride != 1 || operands[0].columnStride != 1) {
    return scalarLoop<convert<To, From>, 1>(result, operands, rows, columns);
  }
  for (int64_t row = 0; row < rows; ++row) {
    To* to = result.at<To>(row);
    const From* from = operands[0].at<From>(row);
    int64_t column = 0;
#if HWY_TARGET <= HWY_AVX2
    // These instruction sets convert binary16 in hardware.
    const hn::Rebind<hwy::float16_t, Floats> halves;
    if constexpr (std::is_same_v<To, Float16>) {
      for (; column + lanes <= columns; column += lanes) {
        hn::StoreU(hn::DemoteTo(halves, load(from + column)), halves, reinterpret_cast<hwy::float16_t*>(to + column));
      }
    } else if constexpr (std::is_same_v<From, Float16>) {
      for (; column + lanes <= columns; column += lanes) {
        store(hn::PromoteTo(Floats(), hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from + column))),
              to + column);
      }
    }
#endif
    for (; column < columns; ++column) to[column] = convert<To>(from[column]);
  }
}

#if HWY_TARGET != HWY_SCALAR
/// From contiguous columns to contiguous rows, in squares of four. The last of them may overlap the others.
void transpose(View result, View source, int64_t rows, int64_t columns) {
  const hn::Full128<float> four;
  for (int64_t nextColumn = 0; nextColumn < columns; nextColumn += 4) {
    const int64_t column = std::min(nextColumn, columns - 4);
    for (int64_t nextRow = 0; nextRow < rows; nextRow += 4) {
      const int64_t row = std::min(nextRow, rows - 4);
      const float* from = source.at<float>(0, column) + row;
      float* to = result.at<float>(row) + column;
      const auto a = hn::LoadU(four, from);
      const auto b = hn::LoadU(four, from + source.columnStride);
      const auto c = hn::LoadU(four, from + 2 * source.columnStride);
      const auto d = hn::LoadU(four, from + 3 * source.columnStride);
      const auto lowEven = hn::InterleaveLower(four, a, c);
      const auto lowOdd = hn::InterleaveLower(four, b, d);
      const auto highEven = hn::InterleaveUpper(four, a, c);
      const auto highOdd = hn::InterleaveUpper(four, b, d);
      hn::StoreU(hn::InterleaveLower(four, lowEven, lowOdd), four, to);
      hn::StoreU(hn::InterleaveUpper(four, lowEven, lowOdd), four, to + result.rowStride);
      hn::StoreU(hn::InterleaveLower(four, highEven, highOdd), four, to + 2 * result.rowStride);
      hn::StoreU(hn::InterleaveUpper(four, highEven, highOdd), four, to + 3 * result.rowStride);
    }
  }
}
#endif

void copy(const View& result, const View* operands, int64_t rows, int64_t columns) {
  const View& source = operands[0];
  if (result.columnStride == 1 && (source.columnStride == 0 || source.columnStride == 1) && columns >= lanes) {
    return map<same, float, float>(result, operands, rows, columns);
  }
#if HWY_TARGET != HWY_SCALAR
  if (rows >= 4 && columns >= 4) {
    if (result.columnStride == 1 && source.rowStride == 1) return transpose(result, source, rows, columns);
    if (result.rowStride == 1 && source.columnStride == 1) {
      return transpose(result.transposed(), source.transposed(), columns, rows);
    }
  }
#endif
  scalarLoop<convert<float, float>, 1>(result, operands, rows, columns);
}

template <typename T>
Loop castOf(DataType to) {
  return to == DataType::Float32 ? convertRows<float, T> : convertRows<T, float>;
}

Loop cast(DataType to, DataType from) {
  if (to != DataType::Float32 && from != DataType::Float32) return nullptr;
  switch (to == DataType::Float32 ? from : to) {
    case DataType::Float32: return copy;
    case DataType::Float16: return castOf<Float16>(to);
    case DataType::BFloat16: return castOf<BFloat16>(to);
    case DataType::Int32: return castOf<int32_t>(to);
    case DataType::UInt8: return castOf<uint8_t>(to);
    default: return nullptr;
  }
}

/// Terms this small can't matter beside the row's largest, which is 1, and subnormal ones would slow the product.
HWY_INLINE Vector softmaxTerm(Vector value, float shift) {
  const Vector power = hn::Mul(hn::Sub(value, splat(shift)), splat(log2OfE));
  const auto vanishes = hn::Lt(power, splat(-90.0F));
  return hn::IfThenZeroElse(vanishes, exp2(hn::IfThenZeroElse(vanishes, power)));
}

float exponentiate(float* values, int64_t count, float shift) {
  Vector sum = splat(0);
  for (int64_t column = 0; column < count; column += lanes) {
    const Vector term = softmaxTerm(load(values + column), shift);
    store(term, values + column);
    sum = hn::Add(sum, term);
  }
  return sumOf(sum);
}

/// Several sums at a time hide the latency of the additions. They are a step apart in the result, input and filter.
template <int count>
HWY_INLINE void sumTaps(float* result, int64_t resultStep, const float* input, int64_t inputStep, const float* filter,
                        int64_t filterStep, std::span<const Tap> taps) {
  Vector sums[count];
#pragma GCC unroll 8
  for (Vector& sum : sums) sum = splat(0);
  for (const Tap& tap : taps) {
#pragma GCC unroll 8
    for (int k = 0; k < count; ++k) {
      sums[k] =
          hn::MulAdd(load(input + tap.input + k * inputStep), load(filter + tap.filter + k * filterStep), sums[k]);
    }
  }
#pragma GCC unroll 8
  for (int k = 0; k < count; ++k) store(sums[k], result + k * resultStep);
}

/// Groups positions if there are enough, and otherwise channels. A last group may overlap the one before it.
template <int count>
void depthwise(float* result, const float* input, int64_t step, int64_t positions, const float* filter,
               std::span<const Tap> taps, int64_t channels) {
  if (channels >= lanes && positions >= count) {
    const int64_t grouped = positions % count > count / 2 ? positions : positions / count * count;
    for (int64_t next = 0; next < grouped; next += count) {
      const int64_t position = std::min(next, positions - count);
      for (int64_t nextChannel = 0; nextChannel < channels; nextChannel += lanes) {
        const int64_t channel = std::min(nextChannel, channels - lanes);
        sumTaps<count>(result + position * channels + channel, channels, input + position * step + channel, step,
                       filter + channel, 0, taps);
      }
    }
    result += grouped * channels;
    input += grouped * step;
    positions -= grouped;
  }
  if constexpr (count > 1) {
    if (channels < count * lanes || positions >= 4)
      return depthwise<count / 2>(result, input, step, positions, filter, taps, channels);
  }
  for (; positions-- > 0; result += channels, input += step) {
    for (int64_t next = 0; next < channels && channels >= lanes; next += count * lanes) {
      const int64_t channel = std::min(next, channels - count * lanes);
      sumTaps<count>(result + channel, lanes, input + channel, lanes, filter + channel, lanes, taps);
    }
    for (int64_t channel = 0; channel < channels && channels < lanes; ++channel) {
      result[channel] = 0;
      for (const Tap& tap : taps) result[channel] += input[tap.input + channel] * filter[tap.filter + channel];
    }
  }
}

VectorLoops table() { return {apply, cast, chain, exponentiate, depthwise<8>}; }

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(table);

const VectorLoops& vectorLoops() {
  static const VectorLoops loops = HWY_DYNAMIC_DISPATCH(table)();
  return loops;
}

}  // namespace tenon::cpu
#endif
