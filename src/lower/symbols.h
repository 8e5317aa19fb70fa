// Hands out a graph's symbols, and learns from its checks what the dimensions of its inputs must be.
//
// The passes fuse only where equal sizes are the same expression. So a network is lowered in rounds, each with the
// tighter symbols that the checks of the one before it imply.
#pragma once

#include "lower/lower.h"

namespace tenon::lower {

using sym::Dims;
using sym::Expr;

class Symbols {
 public:
  /// Thrown by countNode to end a round whose shapes are out of date.
  struct Stale {};

  /// Every input must have a shape.
  explicit Symbols(const std::vector<TensorDeclaration>& inputs);

  /// Starts a round, and returns the dimensions of each input.
  std::vector<std::vector<InputDimension>> beginRound();
  /// Whether this round has taught something that the next one can use.
  bool hasLearned() const { return hasLearned_; }
  /// Call it for each node that is lowered.
  void countNode();

  /// A symbol that gets its value while the engine runs.
  Expr fresh(std::string name, sym::Range range) { return Expr::symbol(count_++, std::move(name), range); }
  int count() const { return count_; }
  int inputCount() const { return static_cast<int>(variableOfSymbol_.size()); }

  using Reason = std::function<std::string()>;
  /// Learns from a condition that every run must meet.
  void assume(const Expr& condition, const Reason& reason);
  void assumeEqual(const Expr& a, const Expr& b, const Reason& reason);

 private:
  struct Bound {
    int64_t value;
    std::string reason = {};
  };

  /// A dimension as the model declares it. Those known to be equal form a tree, whose root holds their bounds.
  struct Variable {
    std::string name;
    Bound low;
    Bound high;
    size_t parent;
    std::string whyEqual = {};
  };

  bool isLearning() const;
  size_t rootOf(size_t variable) const;
  std::string reasonFor(size_t variable) const;
  /// Returns false, and changes nothing, if no value would be left.
  bool narrow(size_t root, const Bound& low, const Bound& high);

  std::vector<Variable> variables_;
  std::vector<std::vector<size_t>> variablesOfInput_;
  std::vector<size_t> variableOfSymbol_;
  int count_ = 0;
  int round_ = 0;
  bool hasLearned_ = false;
  int64_t staleNodes_ = 0;
};

}  // namespace tenon::lower
