// Loop programs against plain loops, and random ones against an interpreter that takes one element at a time.
#include <map>
#include <numeric>

#include "cpu/step_builder.h"

namespace tenon::cpu {
namespace {

using enum ScalarOp;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float notANumber = std::numeric_limits<float>::quiet_NaN();

std::vector<float> mapped(ScalarOp op, const std::vector<std::vector<float>>& operands) {
  StepBuilder b({std::ssize(operands[0])});
  std::vector<int> values;
  for (const auto& operand : operands) values.push_back(b.load(b.input(operand), b.index(0)));
  const int out = b.store(b.apply(op, values), b.index(0), std::ssize(operands[0]));
  b.run();
  return b.result(out);
}

TEST(Loops, TranscendentalFunctionsAreWithinFourUnitsInTheLastPlace) {
  std::vector<float> x = {0, infinity, -infinity, notANumber, 88.7F, 88.8F, -103, -105, 1e-30F, -1e-30F, 3e38F, -3e38F};
  for (const float range : {0.01F, 1.0F, 5.0F, 80.0F, 1e4F}) {
    std::ranges::copy(randomValues(50001, -range, range), std::back_inserter(x));
  }
  const std::map<ScalarOp, double (*)(double)> functions = {
      {Exp, std::exp},     {Expm1, std::expm1}, {Log, std::log},
      {Log1p, std::log1p}, {Sin, std::sin},     {Cos, std::cos},
      {Erf, std::erf},     {Tanh, std::tanh},   {Sigmoid, [](double v) { return 1 / (1 + std::exp(-v)); }}};
  for (const auto& [op, function] : functions) {
    const std::vector<float> y = mapped(op, {x});
    for (size_t k = 0; k < x.size(); ++k) {
      const double exact = function(x[k]);
      const auto rounded = static_cast<float>(exact);
      if (y[k] == rounded || (std::isnan(y[k]) && std::isnan(exact))) continue;
      const double unit = std::nextafter(std::abs(rounded), infinity) - std::abs(rounded);
      ASSERT_LE(std::abs(y[k] - exact), 4 * unit + (op == Sigmoid ? 1e-38 : 0))
          << ir::infoOf(op).function << " of " << x[k];
    }
  }
}

TEST(Loops, VectorOperationsAgreeWithTheScalarOnesOnSpecialValues) {
  const std::vector<float> special = {0, -0.0F, 0.5F, -1.5F, 2.5F, 7, 1e-42F, 1e10F, infinity, -infinity, notANumber};
  std::vector<std::vector<float>> operands(2);
  for (const float a : special) {
    operands[0].insert(operands[0].end(), special.size(), a);
    operands[1].insert(operands[1].end(), special.begin(), special.end());
  }
  for (const ScalarOp op : {Add, Sub, Mul, Div, Min, Max, Neg, Abs, Sqrt, Floor, Ceil, Round, Equal, Less, LessEqual}) {
    const size_t arity = ir::infoOf(op).arity;
    std::vector<double> expected;
    for (size_t k = 0; k < operands[0].size(); ++k) {
      const ir::Scalar scalars[] = {{DataType::Float32, operands[0][k]}, {DataType::Float32, operands[1][k]}};
      const DataType type = ir::isPredicate(op) ? DataType::Bool : DataType::Float32;
      expected.push_back(ir::evaluate(op, type, {scalars, arity}).as<double>());
    }
    EXPECT_TRUE(areClose(mapped(op, {operands.begin(), operands.begin() + arity}), expected, 0))
        << ir::infoOf(op).function;
  }
}

TEST(Loops, ARunOfArithmeticTakesRowsOfAnyLength) {
  for (int64_t length = 1; length < 300; length += 7) {
    const std::vector<float> x = randomValues(3 * length);
    const std::vector<float> bias = randomValues(length);
    StepBuilder b({3, length});
    const int value = b.load(b.input(x), b.denseOffset());
    const int shifted = b.apply(Add, {b.load(b.input(bias), b.index(1)), value});
    const int scaled = b.apply(Div, {b.apply(Mul, {shifted, value}), b.iota(b.index(0) + 1, DataType::Float32)});
    const int out = b.store(b.apply(Sub, {b.constant(2.0F), scaled}), b.denseOffset(), 3 * length);
    b.run();
    std::vector<double> expected;
    for (int64_t row = 0; row < 3; ++row) {
      for (int64_t k = 0; k < length; ++k) {
        const double v = x[row * length + k];
        expected.push_back(2 - (bias[k] + v) * v / static_cast<double>(row + 1));
      }
    }
    EXPECT_TRUE(areClose(b.result(out), expected)) << length;
  }
}

TEST(Loops, SixteenBitFloatsAreRoundedOnlyByCastsAndStores) {
  StepBuilder b({});
  const int x = b.load(b.input(Tensor({1}, std::vector{2048.0F}).converted(DataType::Float16)), 0);
  const int sum = b.apply(Add, {x, b.constant(Float16(1.0F))});
  const int kept = b.store(b.apply(Sub, {sum, x}), 0, 1);
  const int rounded = b.store(b.apply(Sub, {b.cast(sum, DataType::Float16), x}), 0, 1);
  b.run();
  EXPECT_EQ(b.result(kept), std::vector{1.0F});
  EXPECT_EQ(b.result(rounded), std::vector{0.0F});
}

TEST(Loops, ACastToBinary16RoundsTiesToEvenAndOverflowsToInfinity) {
  std::vector<float> x;
  std::vector<double> expected;
  for (int copy = 0; copy < 5; ++copy) {
    x.insert(x.end(), {2049, 2051, 65519, -65520, 0x1p-25F, 0x3p-25F, notANumber});
    expected.insert(expected.end(), {2048, 2052, 65504, -infinity, 0, 0x1p-23, notANumber});
  }
  StepBuilder b({35});
  const int out =
      b.store(b.cast(b.cast(b.load(b.input(x), b.index(0)), DataType::Float16), DataType::Float32), b.index(0), 35);
  b.run();
  EXPECT_TRUE(areClose(b.result(out), expected, 0));
}

TEST(Loops, ANanAnywhereInARowIsItsLargestAndSmallestElement) {
  constexpr int64_t size = 203;
  std::vector<float> x = randomValues(size * size);
  for (int64_t k = 0; k < size; ++k) x[k * size + k] = notANumber;
  for (const ScalarOp op : {Min, Max}) {
    StepBuilder b({size, size}, 0b10);
    const int out = b.store(b.reduce(op, b.load(b.input(x), b.denseOffset())), b.index(0), size);
    std::fill_n(b.buffers[out].mutableValues<float>().begin(), size, 0.0F);
    b.run();
    EXPECT_TRUE(areClose(b.result(out), std::vector<double>(size, notANumber)));
  }
}

TEST(Loops, SoftmaxTakesRowsOfAnyLength) {
  for (const auto& [rows, length] : {std::pair{300, 3}, {37, 197}, {2, 50001}, {5, 1}, {0, 8}, {4, 0}}) {
    const std::vector<float> x = randomValues(int64_t{rows} * length, -9, 9);
    StepBuilder b({sizeSymbol(0), sizeSymbol(1)}, 0b10);
    const int value = b.load(b.input(x), b.denseOffset());
    const int weight = b.apply(Exp, {b.apply(Sub, {value, b.reduce(Max, value)})});
    const int sum = b.reduce(Add, weight);
    const int sums = b.store(sum, b.index(0), rows);
    const int out = b.store(b.apply(Div, {weight, sum}), b.denseOffset(), std::ssize(x));
    b.run({rows, length});

    std::vector<double> expected;
    std::vector<double> expectedSums(rows);
    for (int64_t row = 0; row < rows && length > 0; ++row) {
      const std::span values(&x[row * length], length);
      const double largest = std::ranges::max(values);
      for (const float v : values) expectedSums[row] += std::exp(v - largest);
      for (const float v : values) expected.push_back(std::exp(v - largest) / expectedSums[row]);
    }
    EXPECT_TRUE(areClose(b.result(out), expected, 1e-6)) << length;
    EXPECT_TRUE(areClose(b.result(sums), expectedSums)) << length;
  }
}

TEST(Loops, LongSumsStayAccurateAlongEitherAxis) {
  for (const int64_t columns : {1, 16}) {
    const int64_t rows = 4'000'000 / columns;
    StepBuilder b({rows, columns}, 0b01);
    const int value = b.load(b.input(std::vector(4'000'000, 0.1F)), b.denseOffset());
    const int out = b.store(b.reduce(Add, value), b.index(1), columns);
    b.run();
    EXPECT_TRUE(areClose(b.result(out), std::vector(columns, 0.1 * static_cast<double>(rows))));
  }
}

TEST(Loops, AGatherClampsAnIndexOutOfRangeAndReportsIt) {
  for (const int64_t last : {2, 3}) {
    StepBuilder b({3, 2});
    const int row = b.bound(b.load(b.input(std::vector<int64_t>{1, 0, last}), b.index(0)), 3);
    const int table = b.input(std::vector<int16_t>{10, 11, 20, 21, 30, 31});
    const int out =
        b.store(b.load(table, b.index(1), {b.apply(Mul, {row, b.constant(int64_t{2})})}), b.denseOffset(), 6);
    EXPECT_EQ(b.run(), last == 3 ? 1 : 0);
    EXPECT_EQ(b.result<int16_t>(out), (std::vector<int16_t>{20, 21, 10, 11, 30, 31}));
  }
}

TEST(Loops, AGatherFromNothingReadsNothingAndReportsIt) {
  StepBuilder b({100000});
  const int row = b.bound(b.constant(int64_t{0}), sizeSymbol(0));
  b.store(b.load(b.input(std::vector<float>{}), b.index(0), {row}), b.index(0), 100000);
  EXPECT_EQ(b.run({0}), 1);
}

TEST(Loops, PoolingWindowsSkipThePadding) {
  constexpr int64_t width = 41;
  constexpr int64_t channels = 19;
  constexpr int64_t outputs = 21;
  const std::vector<float> x = randomValues(width * channels, -2, -1);
  StepBuilder b({outputs, 3, channels}, 0b010);
  const Expr at = 2 * b.index(0) + b.index(1) - 1;
  const int inside = b.iota(sym::lessEqual(0, at) * sym::less(at, width), DataType::Bool);
  const int value = b.load(b.input(x), sym::clamp(at, 0, width - 1) * channels + b.index(2));
  const int out = b.store(b.reduce(Add, b.apply(Select, {inside, value, b.constant(0.0F)})),
                          b.index(0) * channels + b.index(2), outputs * channels);
  b.run();

  std::vector<double> expected(outputs * channels);
  for (int64_t k = 0; k < outputs * channels; ++k) {
    const int64_t centre = 2 * (k / channels);
    for (int64_t w = std::max<int64_t>(centre - 1, 0); w < std::min(centre + 2, width); ++w) {
      expected[k] += x[w * channels + k % channels];
    }
  }
  EXPECT_TRUE(areClose(b.result(out), expected));
}

TEST(Compact, ListsTheTruePositions) {
  StepBuilder b({});
  b.step.primitive = ir::Compact{};
  const int mask = b.input(std::vector{false, true, true, false, true});
  const int out = b.output(6, DataType::Int64);
  b.step.operands = {{mask, 0, {5}, {1}}, {out, 0, {6}, {1}}};
  b.run();
  std::vector<int64_t> result = b.result<int64_t>(out);
  result.resize(4);
  EXPECT_EQ(result, (std::vector<int64_t>{3, 1, 2, 4}));
}

/// A random program on small whole numbers, so that no result depends on the order of a sum.
class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed) : generator_(seed), b_({}) {
    int64_t room = 12000;
    for (int axis = 0, rank = below(5); axis < rank; ++axis) {
      const int64_t extent = below(40) == 0 ? 0 : std::min(pick<int64_t>({1, 2, 3, 7, 16, 33, 70, 300, 2500}), room);
      room /= std::max<int64_t>(extent, 1);
      sizes_.push_back(extent);
      b_.step.program.extents.push_back(below(2) == 0 || extent == 0 ? sizeSymbol(axis) : Expr(extent));
      if (seed % 2 == 1 && below(2) == 0) b_.step.program.innerAxes |= 1U << axis;
    }
    type_ = pick({DataType::Float32, DataType::Float32, DataType::Int32, DataType::Float64});
    for (int count = 3 + below(10); count > 0; --count) values_.push_back(value());
    store(values_.back());
    store(anyValue());
  }

  void check() {
    b_.run(sizes_);
    const auto& instructions = b_.step.program.instructions;
    for (const plan::Instruction& store : instructions) {
      if (store.kind != StepBuilder::Kind::Store) continue;
      std::vector<double> expected(b_.buffers[store.slot].size());
      Shape position(sizes_.size());
      forEachPosition(store.expr.axes() | ~b_.step.program.innerAxes, position, [&] {
        expected[store.expr.evaluate(sizes_, position)] = evaluate(store.operands[0], position).as<float>();
      });
      ASSERT_TRUE(areClose(b_.result(store.slot), expected, 0));
    }
  }

 private:
  using Kind = StepBuilder::Kind;

  int below(int limit) { return static_cast<int>(generator_() % limit); }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int>(choices.size()))];
  }

  int anyValue() { return values_[values_.size() - 1 - below(std::min(static_cast<int>(values_.size()), 4))]; }

  /// A dense layout of the axes, sometimes in another order. Returns the offset and the element count.
  std::pair<Expr, int64_t> layout(uint64_t axes) {
    std::vector<int> order(sizes_.size());
    std::iota(order.begin(), order.end(), 0);
    if (below(3) == 0) std::ranges::shuffle(order, generator_);
    Expr offset = 0;
    int64_t count = 1;
    for (const int axis : order) {
      if ((axes >> axis & 1U) == 0) continue;
      const Expr& extent = b_.step.program.extents[axis];
      const Expr index = b_.index(axis);
      offset = offset * extent + pick({index, index, index, index, extent - 1 - index, sym::mod(index + 2, extent)});
      count *= sizes_[axis];
    }
    return {offset, count};
  }

  int load() {
    auto [offset, count] = layout(below(2) == 0 ? ~uint64_t{0} : generator_());
    if (below(5) == 0) offset = pick({sym::floorDiv(offset, 3), sym::max(offset - 5, 0), sym::mod(offset, 7)});
    std::vector<int> operands;
    if (below(6) == 0) operands = {b_.bound(b_.iota(layout(generator_()).first), 4)};
    const Tensor data = Tensor({count + 8}, randomValues(count + 8, -5, 5)).converted(DataType::Int8);
    const DataType stored = pick({type_, type_, DataType::Float16, DataType::Int8});
    return b_.cast(b_.load(b_.input(data.converted(stored)), offset, operands), type_);
  }

  int small(int value) { return b_.apply(Rem, {value, b_.cast(b_.constant(11), type_)}); }

  int value() {
    switch (values_.empty() ? 0 : below(8)) {
      case 0:
      case 1: return load();
      case 2: return b_.iota(sym::mod(layout(generator_()).first, 5), type_);
      case 3: return b_.apply(Select, {b_.apply(Less, {anyValue(), anyValue()}), anyValue(), anyValue()});
      case 4:
      case 5: {
        const bool isEmpty = elementCount(sizes_) == 0;
        return small(b_.reduce(isEmpty ? Add : pick({Add, Add, Max, Min}), anyValue()));
      }
      default: {
        int chained = anyValue();
        for (int links = 1 + below(3) * below(6); links > 0; --links) {
          const int other = pick({anyValue(), values_[0]});
          chained = b_.apply(pick({Add, Sub, Min, Max}),
                             below(4) == 0 ? std::vector{other, chained} : std::vector{chained, other});
        }
        return small(chained);
      }
    }
  }

  void store(int value) {
    const uint64_t inner = b_.step.program.innerAxes;
    const bool perRow = (b_.step.program.instructions[value].axes & inner) == 0 && below(4) != 0;
    const auto [offset, count] = layout(perRow ? ~inner : ~uint64_t{0});
    b_.store(value, offset, count);
  }

  void forEachPosition(uint64_t axes, Shape& position, const std::function<void()>& body, size_t axis = 0) {
    if (axis == sizes_.size()) return body();
    if ((axes >> axis & 1U) == 0) return forEachPosition(axes, position, body, axis + 1);
    for (position[axis] = 0; position[axis] < sizes_[axis]; ++position[axis]) {
      forEachPosition(axes, position, body, axis + 1);
    }
  }

  ir::Scalar evaluate(int id, const Shape& position) {
    const plan::Instruction& instruction = b_.step.program.instructions[id];
    auto& [lastPosition, lastValue] = latest_[id];
    if (lastPosition != position) {
      lastValue = instruction.kind == Kind::Reduce ? reduce(id, position) : compute(instruction, position);
      lastPosition = position;
    }
    return lastValue;
  }

  ir::Scalar compute(const plan::Instruction& instruction, const Shape& position) {
    std::vector<ir::Scalar> operands;
    for (const int operand : instruction.operands) operands.push_back(evaluate(operand, position));
    if (instruction.kind == Kind::Apply) return ir::evaluate(instruction.op, instruction.type, operands);
    const int64_t number = instruction.expr.evaluate(sizes_, position);
    const int64_t first = operands.empty() ? 0 : operands[0].as<int64_t>();
    switch (instruction.kind) {
      case Kind::Index: return {instruction.type, number};
      case Kind::Load: return ir::Scalar::at(b_.buffers[instruction.slot], number + first);
      case Kind::Bound: return {DataType::Int64, std::clamp<int64_t>(first, 0, number - 1)};
      default: return instruction.constant;
    }
  }

  ir::Scalar reduce(int id, Shape position) {
    const plan::Instruction& instruction = b_.step.program.instructions[id];
    for (size_t axis = 0; axis < position.size(); ++axis) position[axis] *= instruction.axes >> axis & 1U;
    const auto [entry, isNew] = reduced_.try_emplace({id, position}, ir::identityOf(instruction.op, instruction.type));
    ir::Scalar& total = entry->second;
    if (!isNew) return total;
    forEachPosition(b_.step.program.innerAxes, position, [&] {
      const ir::Scalar operands[] = {total, evaluate(instruction.operands[0], position)};
      total = ir::evaluate(instruction.op, instruction.type, operands);
    });
    return total;
  }

  std::mt19937 generator_;
  StepBuilder b_;
  Shape sizes_;
  DataType type_;
  std::vector<int> values_;
  std::map<std::pair<int, Shape>, ir::Scalar> reduced_;
  std::map<int, std::pair<std::optional<Shape>, ir::Scalar>> latest_;
};

TEST(Loops, RandomProgramsMatchTheirDefinition) {
  for (unsigned seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomProgram(seed).check();
  }
}

}  // namespace
}  // namespace tenon::cpu
