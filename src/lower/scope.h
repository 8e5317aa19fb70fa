// A graph of primitives under construction: the whole network, one branch of an If, or the body of a loop.
#pragma once

#include <list>
#include <unordered_map>
#include <unordered_set>

#include "ir/builder.h"
#include "lower/symbols.h"
#include "support/error.h"

namespace tenon::lower {

/// Thrown for a requirement that no run can meet.
class Violation : public Error {
 public:
  using Error::Error;
};

/// A rule as an error states it. The text has "{}" for each detail, which is a number or a shape.
struct Rule {
  using Detail = std::variant<Expr, Dims>;

  template <std::convertible_to<std::string_view> Text, typename... Details>
  Rule(const Text& text, const Details&... details)  // NOLINT(google-explicit-constructor)
      : text(text), details{Detail(details)...} {}

  std::string_view text;
  std::vector<Detail> details;
};

/// Scope::integersOf clamps to this and its negative. It is past any tensor's size, yet leaves room for arithmetic.
inline constexpr int64_t saturation = int64_t{1} << 48;

/// The most axes of a tensor in a network. Lowering may double them.
inline constexpr size_t largestRank = 16;
void expectSupportedRank(size_t rank);

class Scope {
 public:
  Scope(Symbols& symbols, const ir::ConstantEvaluator& evaluate) : symbols_(symbols), evaluate_(evaluate) {}

  /// A scope for a graph that only some runs reach, so that its checks say nothing about the inputs.
  Scope branch() const;

  ir::Builder& builder() { return builder_; }
  Symbols& symbols() { return symbols_; }

  /// Makes `node` the origin of new primitives and the subject of new checks.
  void enter(const tenon::Node& node);

  /// Throws a Violation if the condition never holds, and has it checked in each run if it may not.
  void require(const Expr& condition, const Rule& rule);
  void requireEqual(const Expr& a, const Expr& b, const Rule& rule);
  /// Requires that `size` is not negative, and returns it in a form that shows this.
  Expr nonNegative(const Expr& size, const Rule& rule);

  /// The value's elements, if they depend on no input and no symbol.
  std::optional<Tensor> constantOf(ir::Value value) const;

  /// The elements of an integer or bool tensor of fixed shape. Those that depend on data become symbols.
  Dims integersOf(ir::Value value);

  /// Reads the one element of an int64 tensor into a new symbol, which the element is known to fit.
  Expr bind(ir::Value value, sym::Range range);

  /// A symbol, named after the current node, for the caller to bind.
  Expr freshSymbol(sym::Range range);

  /// The tensors of a sequence, or nothing for an empty optional.
  using Contents = std::optional<std::vector<ir::Value>>;
  /// The copy lives as long as the scope.
  const Contents* keep(Contents contents) { return &kept_.emplace_back(std::move(contents)); }

 private:
  struct ExprHash {
    size_t operator()(const Expr& expr) const { return expr.hash(); }
  };

  Dims findIntegers(ir::Value value, int64_t count);
  std::string reasonOf(const Rule& rule) const;

  Symbols& symbols_;
  const ir::ConstantEvaluator& evaluate_;
  ir::Builder builder_;
  const tenon::Node* node_ = nullptr;
  bool isConditional_ = false;
  std::unordered_set<Expr, ExprHash> required_;
  std::unordered_map<ir::Value, Dims> integers_;
  std::list<Contents> kept_;
};

/// The node's name, or else that of its first output.
const std::string& nameOf(const tenon::Node& node);

/// "node '/blocks.3/attn/MatMul' (MatMul)".
std::string describe(const tenon::Node& node);

}  // namespace tenon::lower
