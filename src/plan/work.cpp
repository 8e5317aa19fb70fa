#include "plan/work.h"

#include <algorithm>

namespace tenon::plan {
namespace {

std::string crossed(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : "x") + std::to_string(size);
  return text.empty() ? "1" : text;
}

double volume(const Shape& shape, uint64_t axes = ~uint64_t{0}) {
  double total = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    total *= (axes >> axis & 1U) != 0 ? static_cast<double>(shape[axis]) : 1;
  return total;
}

}  // namespace

Product productOf(const Step& step) {
  const Dims& extents = step.program.extents;
  const bool isConv = std::holds_alternative<ir::Conv>(step.primitive);
  return {extents[0], extents[1], step.shape.back(),
          sym::product(std::span(step.operands[1].shape).subspan(isConv ? 1 : 2))};
}

int64_t positionCount(const Step& step, const sym::Bindings& sizes) {
  // Guessed sizes can make an extent negative, or the count absurd.
  return static_cast<int64_t>(std::clamp(volume(sym::evaluate(step.program.extents, sizes)), 0.0, 1e18));
}

Work workOf(const Step& step, const sym::Bindings& sizes) {
  Shape problem = sym::evaluate(step.program.extents, sizes);
  Work work;
  for (const Instruction& instruction : step.program.instructions) {
    if (instruction.slot >= 0)
      work.bytes += volume(problem, instruction.axes) * static_cast<double>(sizeOf(instruction.type));
  }
  for (const Operand& operand : step.operands) {
    Shape shape = sym::evaluate(operand.shape, sizes);
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = operand.strides[axis] == 0 ? 1 : shape[axis];
    work.bytes += volume(shape) * static_cast<double>(sizeOf(step.typeOf(operand)));
  }
  if (std::holds_alternative<ir::Attention>(step.primitive)) {
    const Shape keys = sym::evaluate(step.operands[1].shape, sizes);
    work.flops = 2 * volume({problem[0], problem[1], problem[2], keys[1], keys[3] + problem[3]});
    problem = {problem[0], problem[2], problem[1], keys[1], keys[3]};
  } else if (std::holds_alternative<ir::MatMul>(step.primitive) || std::holds_alternative<ir::Conv>(step.primitive)) {
    problem.back() *= step.program.resultsPerPosition;
    problem.push_back(productOf(step).depth.evaluate(sizes));
    work.flops = 2 * volume(problem);
    if (problem[0] == 1) problem.erase(problem.begin());
  }
  work.problem = fmt::format("{} {}", crossed(problem), nameOf(step.slots[0].type));
  return work;
}

}  // namespace tenon::plan
