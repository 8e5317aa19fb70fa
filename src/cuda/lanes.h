// How a loop program runs on several neighbours along its last axis at once.
#pragma once

#include "plan/plan.h"

namespace tenon::cuda {

/// An aligned run of elements that holds what every lane accesses.
struct Window {
  /// Whether lane k accesses element k, and there are no others.
  bool isDense() const;

  sym::Expr start;
  int size;
  /// Each lane's element.
  std::vector<int> elements;
};

class Lanes {
 public:
  /// In an epilogue, `width` counts the heavy operation's results, of which a lane may take more than one.
  Lanes(const plan::Step& step, int width) : step_(&step), width_(width) {}

  int width() const { return width_; }
  int count() const { return width_ / step_->program.resultsPerPosition; }

  /// The expression with the last axis counting groups of lanes, and an axis after it for the lane.
  sym::Expr split(const sym::Expr& expr) const;
  /// The same for one lane.
  sym::Expr atLane(const sym::Expr& expr, int lane) const;

  /// Code for the indices of a split expression, from a Position called `at` and an int called `lane`.
  std::string indexName(int axis) const;

  /// If one vector instruction can serve all lanes of a load or a store.
  std::optional<Window> windowOf(const plan::Instruction& access) const;

  /// The result of a heavy operation that each lane's Accumulator stands for.
  std::vector<int> resultsOf(const plan::Instruction& accumulator) const;

 private:
  sym::Expr substitute(const sym::Expr& expr, const sym::Expr& lane) const;

  const plan::Step* step_;
  int width_;
};

/// A load whose address does not depend on data, and so can be issued ahead of the arithmetic.
inline bool isPlainLoad(const plan::Instruction& instruction) {
  return instruction.kind == plan::Instruction::Kind::Load && instruction.operands.empty();
}

/// The greatest width, up to `limit`, that divides the last axis and at which something moves as at most 16 bytes.
int widestVector(const plan::Step& step, int limit);

/// The registers that a Loaded takes.
int loadedRegisters(const plan::Step& step, int width);

}  // namespace tenon::cuda
