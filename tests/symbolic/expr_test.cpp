// The integer algebra, against direct evaluation and on the forms that shapes take.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "symbolic/shape.h"

namespace tenon::sym {
namespace {

Expr size(int id, const char* name, int64_t least = 0) { return Expr::symbol(id, name, {least, INT32_MAX}); }

/// An expression, and the value that plain integer arithmetic gives it at one point.
struct Sample {
  Expr expr;
  int64_t value;
};

int64_t roundDown(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
}

class RandomExpressions {
 public:
  explicit RandomExpressions(unsigned seed) : random_(seed) {
    symbols = {pick(1, 9), pick(1, 9), pick(0, 9)};
    leaves_ = {{size(0, "a", 1), symbols[0]}, {size(1, "b", 1), symbols[1]}, {size(2, "c"), symbols[2]}};
    indices = {pick(0, symbols[0] - 1), pick(0, 5), pick(0, symbols[0] * symbols[1])};
    leaves_.push_back({Expr::index(0, leaves_[0].expr), indices[0]});
    leaves_.push_back({Expr::index(1, 6), indices[1]});
    leaves_.push_back({Expr::index(2, leaves_[0].expr * leaves_[1].expr + 1), indices[2]});
  }

  Sample next(int depth) {
    if (depth == 0) return pick(0, 3) == 0 ? constant(-6, 12) : leaves_[pick(0, 5)];
    const Sample a = next(depth - 1);
    const Sample b = next(static_cast<int>(pick(0, depth - 1)));
    const Sample d = divisor();
    switch (pick(0, 9)) {
      case 0: return {a.expr + b.expr, a.value + b.value};
      case 1: return {a.expr - b.expr, a.value - b.value};
      case 2: return {a.expr * b.expr, a.value * b.value};
      case 3: return {a.expr * d.expr + b.expr, a.value * d.value + b.value};
      case 4:
      case 5: return {floorDiv(a.expr, d.expr), roundDown(a.value, d.value)};
      case 6: return {mod(a.expr, d.expr), a.value - d.value * roundDown(a.value, d.value)};
      case 7: return {min(a.expr, b.expr), std::min(a.value, b.value)};
      case 8: return {max(a.expr, b.expr), std::max(a.value, b.value)};
      default: return {select(equal(a.expr, b.expr), d.expr, a.expr), a.value == b.value ? d.value : a.value};
    }
  }

  Bindings symbols;
  Bindings indices;

 private:
  int64_t pick(int64_t low, int64_t high) { return std::uniform_int_distribution<int64_t>(low, high)(random_); }

  Sample constant(int64_t low, int64_t high) {
    const int64_t value = pick(low, high);
    return {value, value};
  }

  Sample divisor() {
    const Sample scale = pick(0, 9) == 0 ? constant(-3, -1) : constant(1, 6);
    const Sample symbol = pick(0, 1) == 0 ? Sample{1, 1} : leaves_[pick(0, 1)];
    return {scale.expr * symbol.expr, scale.value * symbol.value};
  }

  std::mt19937 random_;
  std::vector<Sample> leaves_;
};

TEST(Expr, SimplificationKeepsTheValueAndTheRangeHoldsIt) {
  for (unsigned seed = 0; seed < 5000; ++seed) {
    RandomExpressions random(seed);
    const Sample sample = random.next(4);
    ASSERT_EQ(recombine(sample.expr).evaluate(random.symbols, random.indices), sample.value)
        << seed << ": " << sample.expr.toString();
    ASSERT_LE(sample.expr.range().min, sample.value) << seed;
    ASSERT_GE(sample.expr.range().max, sample.value) << seed;
  }
}

TEST(Expr, EqualPolynomialsAreOneObject) {
  const Expr a = size(0, "a");
  const Expr b = size(1, "b");
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(floorDiv(a - 16, 16) + 1, floorDiv(a, 16));
  EXPECT_EQ(divideExactly(a * b * 768 + a * 768, a * b + a), Expr(768));
}

TEST(Expr, AReshapeAndItsInverseCancel) {
  const Expr batch = size(0, "batch");
  const Expr tokens = floorDiv(size(1, "height", 16), 16) * floorDiv(size(2, "width", 16), 16) + 1;
  const Dims heads{batch, tokens, 12, 64};
  const Dims rows{batch * tokens, 768};
  EXPECT_EQ(substituteIndices(reshapePosition(heads, rows), reshapePosition(rows, heads)), indicesOf(heads));
  EXPECT_EQ(substituteIndices(reshapePosition(rows, heads), reshapePosition(heads, rows)), indicesOf(rows));
}

TEST(Expr, PatchesAreProvedToLieInsideTheImage) {
  const Expr height = size(0, "height", 16);
  EXPECT_TRUE(provablyLessEqual(Expr::index(0, floorDiv(height, 16)) * 16 + Expr::index(1, 16), height - 1));
  EXPECT_FALSE(provablyLessEqual(Expr::index(0, floorDiv(height, 16)) * 16 + Expr::index(1, 17), height - 1));
}

TEST(Expr, OverflowIsAnError) {
  const Expr a = size(0, "a");
  EXPECT_THROW((a * a * a).evaluate(Bindings{INT32_MAX}), std::runtime_error);
  EXPECT_EQ(min(a, Range::highest), a);
}

}  // namespace
}  // namespace tenon::sym
