// MatMul and Conv against plain loops.
#include <dlfcn.h>

#include "cpu/step_builder.h"

namespace tenon::cpu {
namespace {

/// Adds an epilogue that adds each column's number, and returns the slot of the result.
int addEpilogue(StepBuilder& b, int64_t count) {
  const int sum = b.apply(ScalarOp::Add, {b.accumulator(), b.iota(b.index(2), DataType::Float32)});
  return b.store(sum, b.denseOffset(), count);
}

/// The strides are those of [batch, rows, depth] and [batch, columns, depth].
void checkMatMul(const Shape& sizes, const Shape& left, const Shape& right, bool isConstant) {
  SCOPED_TRACE(toString(sizes) + toString(left) + toString(right) + (isConstant ? " constant" : ""));
  const auto [batch, rows, columns, depth] = std::tuple(sizes[0], sizes[1], sizes[2], sizes[3]);
  const auto valuesFor = [&](const Shape& strides, int64_t extent) {
    return randomValues(3 + sizes[0] * strides[0] + extent * strides[1] + sizes[3] * strides[2]);
  };
  const std::vector<float> x = valuesFor(left, rows);
  const std::vector<float> w = valuesFor(right, columns);
  StepBuilder b({batch, sizeSymbol(0), columns});
  b.step.primitive = ir::MatMul{};
  b.step.shape = b.step.program.extents;
  b.step.operands = {{b.input(x), 3, {batch, sizeSymbol(0), depth}, sym::toDims(left)},
                     {b.input(w, isConstant), 1, {batch, columns, depth}, sym::toDims(right)}};
  const int out = addEpilogue(b, batch * rows * columns);

  std::vector<double> expected;
  for (int64_t k = 0; k < batch * rows * columns; ++k) {
    const float* row = &x[3 + k / columns / rows * left[0] + k / columns % rows * left[1]];
    const float* column = &w[1 + k / columns / rows * right[0] + k % columns * right[1]];
    auto sum = static_cast<double>(k % columns);
    for (int64_t d = 0; d < depth; ++d) sum += double{row[d * left[2]]} * column[d * right[2]];
    expected.push_back(sum);
  }
  for (const int threads : {1, 5}) {
    b.run({rows}, threads);
    EXPECT_TRUE(areClose(b.result(out), expected, 5e-5));
  }
}

TEST(MatMul, TakesAnySizesAndEitherOrderOfAxes) {
  for (const Shape& sizes : std::vector<Shape>{{1, 1, 1, 1},
                                               {1, 1, 1000, 64},
                                               {1, 301, 403, 37},
                                               {3, 17, 5, 300},
                                               {1, 130, 203, 133},
                                               {2, 40, 1, 3},
                                               {2, 5, 9, 0},
                                               {1, 0, 9, 4},
                                               {0, 5, 9, 4},
                                               {1, 5, 0, 4}}) {
    const int64_t rows = sizes[1];
    const int64_t columns = sizes[2];
    const int64_t depth = sizes[3];
    for (const bool isConstant : {false, true}) {
      checkMatMul(sizes, {rows * depth, depth, 1}, {0, depth, 1}, isConstant);
      checkMatMul(sizes, {rows * depth, 1, rows}, {columns * depth, 1, columns}, isConstant);
      checkMatMul(sizes, {7, depth + 20, 1}, {5, depth + 3, 1}, isConstant);
    }
  }
}

TEST(MatMul, TakesRowsThatRepeatOrOverlap) {
  for (const bool isConstant : {false, true}) {
    checkMatMul({2, 6, 7, 9}, {0, 0, 1}, {1, 2, 1}, isConstant);
    checkMatMul({2, 6, 7, 9}, {0, 1, 0}, {0, 1, 0}, isConstant);
  }
}

TEST(MatMul, KeepsWeightsThatItsEpilogueReadsToo) {
  StepBuilder b({1, 1, 2});
  b.step.primitive = ir::MatMul{};
  const int weights = b.input(std::vector{1.0F, 2.0F, 3.0F, 4.0F}, true);
  b.step.operands = {{b.input(std::vector{10.0F, 100.0F}), 0, {1, 1, 2}, {0, 2, 1}},
                     {weights, 0, {1, 2, 2}, {0, 2, 1}}};
  const int out = b.store(b.apply(ScalarOp::Add, {b.accumulator(), b.load(weights, b.index(2))}), b.index(2), 2);
  b.run();
  EXPECT_EQ(b.result(out), (std::vector{211.0F, 432.0F}));
}

TEST(MatMul, LeavesTheCallersOpenMpSettingAlone) {
  const auto setThreads = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "omp_set_num_threads"));
  const auto getThreads = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_max_threads"));
  setThreads(7);
  for (const bool isConstant : {false, true}) checkMatMul({1, 30, 30, 30}, {0, 30, 1}, {0, 30, 1}, isConstant);
  EXPECT_EQ(getThreads(), 7);
}

struct Convolution {
  /// [batch, spatial..., channels] and [filters, kernel..., channels / groups].
  Shape input;
  Shape weights;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
};

Shape positionAt(int64_t offset, const Shape& shape) {
  Shape position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; offset /= shape[axis]) position[axis] = offset % shape[axis];
  return position;
}

void checkConvolution(const Convolution& c) {
  SCOPED_TRACE(toString(c.input) + toString(c.weights));
  const size_t rank = c.input.size() - 2;
  const int64_t filters = c.weights[0];
  const int64_t groups = c.input.back() / c.weights.back();
  Shape shape = c.input;
  shape.back() = filters;
  for (size_t axis = 1; axis <= rank; ++axis) {
    shape[axis] = (c.input[axis] + 2 * c.padding - (c.weights[axis] - 1) * c.dilation - 1) / c.stride + 1;
  }
  const std::vector<float> x = randomValues(elementCount(c.input));
  const std::vector<float> w = randomValues(elementCount(c.weights));
  StepBuilder b({1, elementCount(shape) / filters, filters});
  b.step.primitive = ir::Conv{Shape(rank, c.stride), Shape(rank, c.dilation), Dims(rank, c.padding), groups};
  b.step.shape = sym::toDims(shape);
  b.step.operands = {{b.input(x), 0, sym::toDims(c.input), sym::rowMajorStrides(sym::toDims(c.input))},
                     {b.input(w, true), 0, sym::toDims(c.weights), sym::rowMajorStrides(sym::toDims(c.weights))}};
  const int out = addEpilogue(b, elementCount(shape));

  const Shape kernel(c.weights.begin() + 1, c.weights.end() - 1);
  const int64_t channels = c.weights.back();
  std::vector<double> expected;
  for (int64_t k = 0; k < elementCount(shape); ++k) {
    const Shape position = positionAt(k, shape);
    const int64_t filter = position.back();
    auto sum = static_cast<double>(filter);
    for (int64_t tap = 0, taps = elementCount(kernel); tap < taps; ++tap) {
      const Shape within = positionAt(tap, kernel);
      int64_t pixel = position[0];
      bool isInside = true;
      for (size_t axis = 1; axis <= rank; ++axis) {
        const int64_t at = position[axis] * c.stride - c.padding + within[axis - 1] * c.dilation;
        isInside = isInside && at >= 0 && at < c.input[axis];
        pixel = pixel * c.input[axis] + at;
      }
      for (int64_t channel = 0; channel < channels && isInside; ++channel) {
        sum += double{x[(pixel * groups + filter / (filters / groups)) * channels + channel]} *
               w[(filter * taps + tap) * channels + channel];
      }
    }
    expected.push_back(sum);
  }
  for (const int threads : {1, 5}) {
    b.run({}, threads);
    EXPECT_TRUE(areClose(b.result(out), expected, 5e-5));
    EXPECT_EQ(b.released, std::vector{1});
  }
}

TEST(Conv, TakesStridesPaddingAndDilationInOneToThreeDimensions) {
  checkConvolution({{2, 19, 23, 3}, {20, 7, 7, 3}, 2, 3});
  checkConvolution({{1, 18, 18, 16}, {16, 3, 3, 16}, 1, 1});
  checkConvolution({{1, 5, 5, 8}, {250, 3, 3, 8}, 1, 2, 2});
  checkConvolution({{3, 30, 5}, {7, 4, 5}, 3, 9, 2});
  checkConvolution({{1, 4, 5, 6, 2}, {3, 2, 3, 2, 2}, 1, 1});
  checkConvolution({{0, 5, 5, 8}, {4, 3, 3, 8}});
}

TEST(Conv, TakesWindowsOfOneElement) {
  checkConvolution({{2, 13, 12, 24}, {40, 1, 1, 24}});
  checkConvolution({{2, 13, 12, 24}, {40, 1, 1, 24}, 2});
  checkConvolution({{1, 3, 3, 4}, {5, 1, 1, 4}, 1, 1});
}

TEST(Conv, TakesGroups) {
  checkConvolution({{2, 9, 9, 12}, {30, 3, 3, 4}, 1, 1});
  checkConvolution({{1, 6, 6, 12}, {6, 1, 1, 6}});
  checkConvolution({{1, 6, 6, 4}, {8, 3, 3, 1}, 1, 1});
}

TEST(Conv, TakesOneFilterForEachChannel) {
  for (const int64_t channels : {3, 16, 21, 72, 100}) {
    checkConvolution({{2, 14, 15, channels}, {channels, 3, 3, 1}, 1, 1});
    checkConvolution({{1, 7, 17, channels}, {channels, 5, 5, 1}, 2, 2});
  }
}

}  // namespace
}  // namespace tenon::cpu
