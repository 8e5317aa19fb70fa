#include "cuda/kernel_cases.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "ir/builder.h"

namespace tenon::cuda {
namespace {

using ir::Dims;
using ir::Expr;
using ir::ScalarOp;
using ir::Value;

/// A value of the graph, and its elements.
struct Data {
  Value value;
  std::vector<double> at;
};

class CaseBuilder : public ir::Builder {
 public:
  Expr size(int64_t value) {
    sizes_.push_back(value);
    return Expr::symbol(static_cast<int>(sizes_.size()) - 1, fmt::format("n{}", sizes_.size()), {1, INT32_MAX});
  }

  Data given(const Tensor& tensor, const Dims& shape) {
    inputs_.push_back(tensor);
    return {input(tensor.type(), shape), elementsOf(tensor)};
  }

  Data randomInput(DataType type, const Dims& shape, double spread = 1) {
    return given(random(type, sym::evaluate(shape, sizes_), spread), shape);
  }

  Data randomWeight(DataType type, const Shape& shape, double spread = 1) {
    const Tensor tensor = random(type, shape, spread);
    return {constant(tensor), elementsOf(tensor)};
  }

  Value plus(Value value, Value smaller) { return map(ScalarOp::Add, {value, broadcast(smaller, value->shape)}); }

  KernelCase done(std::string name, Value result, std::vector<double> expected, double tolerance) && {
    return {std::move(name), std::move(*this).finish({result}), sizes_, inputs_, std::move(expected), tolerance};
  }

 private:
  static std::vector<double> elementsOf(const Tensor& tensor) {
    const Tensor wide = tensor.converted(DataType::Float64);
    return {wide.values<double>().begin(), wide.values<double>().end()};
  }

  Tensor random(DataType type, const Shape& shape, double spread) {
    Tensor tensor(DataType::Float64, shape);
    std::normal_distribution<double> normal(0, spread);
    for (double& element : tensor.mutableValues<double>()) element = normal(random_);
    return tensor.converted(type);
  }

  std::mt19937 random_{7};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  sym::Bindings sizes_;
  std::vector<Tensor> inputs_;
};

double toleranceOf(DataType type) {
  return type == DataType::BFloat16 ? 2e-2 : type == DataType::Float64 ? 1e-12 : 3e-3;
}

struct Product {
  DataType type;
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  /// Otherwise the result is a wide residual stream.
  bool narrowErf;
};

KernelCase productCase(const Product& product) {
  const auto [type, batch, rows, columns, depth, narrowErf] = product;
  const DataType wide = computedType(type);
  const double spread = 1 / std::sqrt(static_cast<double>(depth));
  CaseBuilder builder;
  const Expr m = builder.size(rows);
  const Expr k = batch > 1 ? builder.size(depth) : depth;
  const Data a = builder.randomInput(type, {batch, m, k});
  const Data b = batch > 1 ? builder.randomInput(type, {batch, columns, k}, spread)
                           : builder.randomWeight(type, {1, columns, depth}, spread);
  const Data bias = builder.randomWeight(wide, {columns});
  const Data residual = builder.randomInput(wide, {batch, m, columns});
  Value result = builder.plus(builder.matMul(a.value, b.value, wide), bias.value);
  result = narrowErf ? builder.cast(builder.map(ScalarOp::Erf, {result}), type) : builder.plus(result, residual.value);
  std::vector<double> expected;
  for (int64_t row = 0; row < batch * rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      double sum = bias.at[column];
      const double* left = &a.at[row * depth];
      const double* right = &b.at[(row / rows * columns + column) * depth];
      for (int64_t d = 0; d < depth; ++d) sum += left[d] * right[d];
      expected.push_back(narrowErf ? std::erf(sum) : sum + residual.at[expected.size()]);
    }
  }
  return std::move(builder).done(fmt::format("{}_{}x{}x{}x{}", nameOf(type), batch, rows, columns, depth), result,
                                 expected, toleranceOf(type));
}

struct Convolution {
  DataType type;
  int64_t channels;
  /// All of these are along y and then x.
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads;
};

KernelCase convolutionCase(const Convolution& conv) {
  const int64_t batch = 3;
  const int64_t filters = 96;
  const Shape image{13, 18};
  CaseBuilder builder;
  const Dims sizes{builder.size(batch), builder.size(image[0]), builder.size(image[1]), conv.channels};
  Dims positions;
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t reach = (conv.kernel[axis] - 1) * conv.dilations[axis] + 1;
    positions.push_back(sym::floorDiv(sizes[1 + axis] + 2 * conv.pads[axis] - reach, conv.strides[axis]) + 1);
  }
  const Data x = builder.randomInput(conv.type, sizes);
  const Data w = builder.randomWeight(conv.type, {filters, conv.kernel[0], conv.kernel[1], conv.channels}, 0.05);
  Value result = builder.conv(x.value, w.value, {conv.strides, conv.dilations, sym::toDims(conv.pads)}, positions,
                              DataType::Float32);
  const Shape out = sym::evaluate(positions, Shape{batch, image[0], image[1]});
  const int64_t taps = conv.kernel[0] * conv.kernel[1];
  std::vector<double> expected(batch * out[0] * out[1] * filters);
  for (int64_t cell = 0; cell < std::ssize(expected); ++cell) {
    const int64_t pixel = cell / filters;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t y =
          pixel / out[1] % out[0] * conv.strides[0] + tap / conv.kernel[1] * conv.dilations[0] - conv.pads[0];
      const int64_t at = pixel % out[1] * conv.strides[1] + tap % conv.kernel[1] * conv.dilations[1] - conv.pads[1];
      if (y < 0 || y >= image[0] || at < 0 || at >= image[1]) continue;
      const double* source = &x.at[((pixel / out[1] / out[0] * image[0] + y) * image[1] + at) * conv.channels];
      for (int64_t c = 0; c < conv.channels; ++c)
        expected[cell] += source[c] * w.at[(cell % filters * taps + tap) * conv.channels + c];
    }
  }
  return std::move(builder).done(
      fmt::format("{}_{}x{}x{}", nameOf(conv.type), conv.kernel[0], conv.kernel[1], conv.channels), result, expected,
      toleranceOf(conv.type));
}

struct Attention {
  std::string name;
  DataType type;
  int64_t queries;
  int64_t keys;
  int64_t depth;
  bool biased = false;
  bool causal = false;
  std::vector<int32_t> offsets = {};
};

/// The weight of each key for one query, up to a factor.
std::vector<double> weightsOf(const Attention& options, int64_t query,
                              const std::function<double(int64_t key)>& score) {
  const auto segmentOf = [&](int64_t token) {
    return std::ranges::upper_bound(options.offsets, token) - options.offsets.begin();
  };
  const bool outside =
      !options.offsets.empty() && (segmentOf(query) == 0 || segmentOf(query) == std::ssize(options.offsets));
  std::vector<double> weights;
  for (int64_t key = 0; key < options.keys; ++key) {
    const bool hidden = outside || segmentOf(key) != segmentOf(query) || (options.causal && key > query);
    weights.push_back(hidden ? -HUGE_VAL : score(key));
  }
  const double peak = std::max(*std::ranges::max_element(weights), -1e300);
  for (double& weight : weights) weight = std::exp(weight - peak);
  return weights;
}

KernelCase attentionCase(const Attention& options) {
  // More tasks than multiprocessors, so that persistent blocks take several.
  const int64_t batch = options.depth == 8 ? 60 : 2;
  const int64_t heads = 3;
  const int64_t depth = options.depth;
  CaseBuilder builder;
  const Expr n = builder.size(batch);
  const Expr queries = options.name == "fixed" ? options.queries : builder.size(options.queries);
  const Expr keys = options.keys == options.queries ? queries : builder.size(options.keys);
  const Data q = builder.randomInput(options.type, {n, queries, heads, depth}, 2);
  const Data kv = builder.randomInput(options.type, {n, keys, 2 * heads, depth});
  Data bias{};
  if (options.biased) {
    Tensor table(DataType::Float32, {options.queries, options.keys});
    for (int64_t k = 0; float& element : table.mutableValues<float>()) {
      const int64_t row = k / options.keys;
      element = row == 1 ? -HUGE_VALF : row == 2 ? -3.4e38F : k % 5 == 0 ? -HUGE_VALF : std::sin(static_cast<float>(k));
      ++k;
    }
    bias = builder.given(table, {queries, keys});
    bias.value = builder.broadcast(bias.value, {n, heads, queries, keys});
  }
  const Shape offsetShape{std::ssize(options.offsets)};
  Value offsets = options.offsets.empty()
                      ? nullptr
                      : builder.given(Tensor(offsetShape, options.offsets), {builder.size(offsetShape[0])}).value;
  const ir::Attention flags{
      .scale = 1 / std::sqrt(static_cast<float>(depth)), .causal = options.causal, .zeroMaskedRows = options.biased};
  Value result = builder.attention(q.value, builder.slice(kv.value, 2, 0, heads),
                                   builder.slice(kv.value, 2, heads, heads), bias.value, offsets, flags, options.type);

  std::vector<double> expected(q.at.size());
  for (int64_t row = 0; row < batch * options.queries * heads; ++row) {
    const int64_t query = row / heads % options.queries;
    const auto keyAt = [&](int64_t key) {
      return &kv.at[((row / heads / options.queries * options.keys + key) * 2 * heads + row % heads) * depth];
    };
    const std::vector<double> weights = weightsOf(options, query, [&](int64_t key) {
      return std::inner_product(keyAt(key), keyAt(key) + depth, &q.at[row * depth], 0.0) * flags.scale +
             (options.biased ? bias.at[query * options.keys + key] : 0);
    });
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (int64_t key = 0; key < options.keys && total > 0; ++key) {
      for (int64_t d = 0; d < depth; ++d)
        expected[row * depth + d] += weights[key] / total * keyAt(key)[heads * depth + d];
    }
  }
  // TF32 rounds the queries and keys too, and the softmax magnifies that.
  const bool tf32 = options.type == DataType::Float32 && depth % 8 == 0;
  return std::move(builder).done(options.name, result, expected, tf32 ? 1e-2 : toleranceOf(options.type));
}

/// A softmax, or a sum, along one axis of a matrix.
KernelCase reductionCase(int64_t rows, int64_t columns, size_t axis, bool softmax) {
  CaseBuilder builder;
  const Data x =
      builder.randomInput(DataType::Float32, {builder.size(rows), columns % 2 == 0 ? columns : builder.size(columns)});
  Value result = softmax ? builder.norm(x.value, {ir::Norm::Kind::Softmax, {axis}})
                         : builder.reduce(ScalarOp::Add, x.value, {axis});
  const auto lineOf = [&](int64_t cell) { return axis == 0 ? cell % columns : cell / columns; };
  std::vector<double> sums(axis == 0 ? columns : rows);
  for (int64_t cell = 0; cell < rows * columns; ++cell)
    sums[lineOf(cell)] += softmax ? std::exp(x.at[cell]) : x.at[cell];
  std::vector<double> shares;
  for (int64_t cell = 0; cell < rows * columns; ++cell) shares.push_back(std::exp(x.at[cell]) / sums[lineOf(cell)]);
  return std::move(builder).done(fmt::format("{}_{}x{}_axis{}", softmax ? "softmax" : "sum", rows, columns, axis),
                                 result, softmax ? shares : sums, 2e-5);
}

KernelCase transposeCase(DataType type) {
  const int64_t rows = 45;
  const int64_t columns = 72;
  CaseBuilder builder;
  const Data x = builder.randomInput(type, {2, columns, builder.size(rows)});
  const Data bias = builder.randomWeight(DataType::Float32, {columns});
  Value result = builder.plus(builder.cast(builder.transpose(x.value, {0, 2, 1}), DataType::Float32), bias.value);
  std::vector<double> expected;
  for (int64_t cell = 0; cell < 2 * rows * columns; ++cell) {
    expected.push_back(x.at[(cell / columns / rows * columns + cell % columns) * rows + cell / columns % rows] +
                       bias.at[cell % columns]);
  }
  return std::move(builder).done(fmt::format("transpose_{}", nameOf(type)), result, expected, 1e-6);
}

KernelCase compactCase() {
  const int64_t length = 2500;
  CaseBuilder builder;
  const Data x = builder.randomInput(DataType::Float32, {length});
  std::vector<double> expected{0};
  for (int64_t k = 0; k < length; ++k) {
    if (x.at[k] > 0) expected.push_back(static_cast<double>(k));
  }
  expected[0] = static_cast<double>(expected.size() - 1);
  Value listed = builder.compact(builder.map(ScalarOp::Less, {builder.fillLike(x.value, 0), x.value}));
  Value result = builder.slice(listed, 0, 0, std::ssize(expected));
  return std::move(builder).done("compact", result, expected, 0);
}

KernelCase scatterCase(DataType type, std::optional<ScalarOp> op) {
  const int64_t height = 211;
  const int64_t width = 5;
  // Rows repeat only if their updates are combined.
  const int64_t count = op ? 3000 : 100;
  CaseBuilder builder;
  const Expr updateCount = builder.size(count);
  const Data data = builder.randomInput(type, {height, width}, 100);
  const Data updates = builder.randomInput(type, {updateCount, width}, 100);
  Tensor rows(DataType::Int64, {count});
  std::vector<double> expected = data.at;
  for (int64_t k = 0; k < count * width; ++k) {
    const int64_t row = rows.mutableValues<int64_t>()[k / width] = k / width * 37 % height;
    double& element = expected[row * width + k % width];
    element = !op ? updates.at[k] : op == ScalarOp::Add ? element + updates.at[k] : std::max(element, updates.at[k]);
  }
  Value result = builder.scatter(data.value, builder.given(rows, {updateCount}).value, updates.value, {op});
  return std::move(builder).done(fmt::format("scatter_{}", nameOf(type)), result, expected, 1e-5);
}

KernelCase scanCase(DataType type, int64_t inner, ir::Scan::Kind kind) {
  const int64_t length = 301;
  CaseBuilder builder;
  const Data x = builder.randomInput(type, {builder.size(11), builder.size(length), inner}, 5);
  std::vector<double> expected = x.at;
  for (int64_t k = 0; k < std::ssize(expected); ++k) {
    if (k / inner % length == 0) continue;
    const double before = expected[k - inner];
    expected[k] = kind == ir::Scan::Kind::Sum ? before + x.at[k] : std::log(std::exp(before) + std::exp(x.at[k]));
  }
  Value result = builder.scan(x.value, {kind});
  return std::move(builder).done(fmt::format("scan_{}", nameOf(type)), result, expected, 1e-5);
}

KernelCase sortCase(DataType type, int64_t length, bool descending) {
  CaseBuilder builder;
  const Data x = builder.randomInput(type, {3, builder.size(length)}, 20);
  std::vector<double> expected(x.at.size());
  for (int64_t start = 0; start < std::ssize(expected); start += length) {
    const auto order = std::span(expected).subspan(start, length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {},
                             [&](double k) { return x.at[start + static_cast<int64_t>(k)] * (descending ? -1 : 1); });
  }
  Value result = builder.sort(x.value, {descending});
  return std::move(builder).done(fmt::format("sort_{}", length), result, expected, 0);
}

template <typename Options>
std::vector<KernelCase> casesOf(KernelCase (*make)(const Options&), const std::vector<Options>& all) {
  std::vector<KernelCase> cases;
  std::ranges::transform(all, std::back_inserter(cases), make);
  return cases;
}

}  // namespace

std::vector<KernelCase> productCases() {
  using enum DataType;
  return casesOf<Product>(productCase, {{Float16, 1, 197, 416, 1048, true},
                                        {Float16, 1, 333, 400, 588, false},
                                        {Float16, 1, 9000, 768, 72, false},
                                        {BFloat16, 1, 70, 1000, 520, true},
                                        {Float16, 3, 75, 37, 300, false},
                                        {Float32, 1, 130, 208, 260, false},
                                        {Float64, 2, 70, 66, 19, false}});
}

std::vector<KernelCase> convolutionCases() {
  using enum DataType;
  return casesOf<Convolution>(convolutionCase, {{Float16, 128, {3, 3}, {1, 1}, {1, 1}, {1, 1}},
                                                {Float16, 24, {5, 2}, {2, 3}, {1, 2}, {2, 0}},
                                                {Float16, 3, {7, 7}, {2, 2}, {1, 1}, {3, 3}},
                                                {BFloat16, 64, {1, 1}, {2, 2}, {1, 1}, {0, 0}},
                                                {Float32, 40, {3, 3}, {2, 2}, {1, 1}, {1, 1}},
                                                {Float16, 8, {3, 4}, {9, 1}, {2, 1}, {3, 2}}});
}

std::vector<KernelCase> attentionCases() {
  using enum DataType;
  std::vector<Attention> all{{"crossed", Float16, 70, 421, 64},
                             {"biased", Float16, 131, 131, 64, true},
                             {"fixed", Float16, 197, 197, 72},
                             {"causal", BFloat16, 300, 300, 32, false, true},
                             {"wide", Float32, 50, 77, 20, true},
                             {"tf32", Float32, 140, 77, 40, true},
                             {"deepTf32", Float32, 150, 150, 128, false, true, {0, 70, 141}},
                             {"segmented", Float16, 400, 400, 80, false, false, {3, 67, 67, 70, 290, 391}}};
  for (int64_t depth = 8; depth <= 128; depth += 8)
    all.push_back({fmt::format("depth{}", depth), Float16, 150, 150, depth});
  return casesOf(attentionCase, all);
}

std::vector<KernelCase> loopCases() {
  std::vector<KernelCase> cases;
  for (const bool softmax : {false, true}) {
    for (const auto& [rows, columns] : {std::pair(37, 768), {5, 9001}, {300, 6}})
      cases.push_back(reductionCase(rows, columns, 1, softmax));
    cases.push_back(reductionCase(211, 70, 0, softmax));
  }
  for (const DataType type : {DataType::Float64, DataType::Float16}) cases.push_back(transposeCase(type));
  return cases;
}

std::vector<KernelCase> standaloneCases() {
  using enum DataType;
  std::vector<KernelCase> cases;
  cases.push_back(compactCase());
  cases.push_back(scatterCase(Float16, {}));
  cases.push_back(scatterCase(Float32, ScalarOp::Add));
  cases.push_back(scatterCase(Int64, ScalarOp::Add));
  cases.push_back(scatterCase(Float64, ScalarOp::Max));
  cases.push_back(scanCase(Int64, 1, ir::Scan::Kind::Sum));
  cases.push_back(scanCase(Float32, 40, ir::Scan::Kind::LogSumExp));
  cases.push_back(sortCase(Int8, 5000, true));
  cases.push_back(sortCase(Float32, 1000, false));
  cases.push_back(sortCase(Int64, 1, false));
  return cases;
}

}  // namespace tenon::cuda
