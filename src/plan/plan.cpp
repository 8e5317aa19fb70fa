// Walking a plan, and the text form of its steps.
#include "plan/plan.h"

#include <array>

namespace tenon::plan {

void forEachStage(const std::vector<Stage>& stages, const std::function<void(const Stage&)>& visit) {
  for (const Stage& stage : stages) {
    visit(stage);
    if (const auto* branch = std::get_if<Branch>(&stage.ending)) {
      forEachStage(branch->whenTrue.stages, visit);
      forEachStage(branch->whenFalse.stages, visit);
    }
    if (const auto* loop = std::get_if<Loop>(&stage.ending)) forEachStage(loop->body.stages, visit);
  }
}

std::string_view kindOf(const Step& step) {
  if (!std::holds_alternative<ir::Map>(step.primitive)) return ir::nameOf(step.primitive);
  return step.program.innerAxes != 0 ? "reduction" : "pointwise";
}

void failOnIndex(const Step& step) {
  std::string nodes;
  for (const std::string& origin : step.origins) nodes += fmt::format("{}'{}'", nodes.empty() ? "" : ", ", origin);
  fail("an index is out of range for the tensor that it reads, in the kernel for {} {}",
       step.origins.size() == 1 ? "node" : "nodes", nodes);
}

std::string toString(const LoopProgram& program) {
  constexpr std::array names{"constant", "index", "load", "accumulator", "apply", "bound", "reduce", "store"};
  using Kind = Instruction::Kind;
  std::string text = fmt::format("for {} inner {:b}\n", sym::toString(program.extents), program.innerAxes);
  for (size_t number = 0; const Instruction& instruction : program.instructions) {
    const Kind kind = instruction.kind;
    text += fmt::format("  %{} = {} {}", number++, nameOf(instruction.type), names.at(static_cast<size_t>(kind)));
    if (kind == Kind::Constant) text += fmt::format(" {:#x}", instruction.constant.bits());
    if (kind == Kind::Apply || kind == Kind::Reduce) text += fmt::format(" {}", ir::infoOf(instruction.op).function);
    if (instruction.slot >= 0) text += fmt::format(" ${}", instruction.slot);
    if (instruction.slot >= 0 || kind == Kind::Index || kind == Kind::Bound || instruction.expr != 0)
      text += fmt::format(" [{}]", instruction.expr.toString());
    for (const int operand : instruction.operands) text += fmt::format(" %{}", operand);
    text += "\n";
  }
  return text;
}

std::string toString(const Step& step) {
  std::string text = step.operands.empty() ? "" : ir::toString(step.primitive) + " " + sym::toString(step.shape) + "\n";
  for (size_t number = 0; const Slot& slot : step.slots) {
    text += fmt::format("${}: {}{}[{}]\n", number++,
                        slot.isConstant ? "constant "
                        : slot.isInput  ? "input "
                                        : "",
                        nameOf(slot.type), slot.elements.toString());
  }
  for (const Operand& operand : step.operands) {
    text += fmt::format("operand ${} at {}: {} by {}\n", operand.slot, operand.offset.toString(),
                        sym::toString(operand.shape), sym::toString(operand.strides));
  }
  return text + toString(step.program);
}

}  // namespace tenon::plan
