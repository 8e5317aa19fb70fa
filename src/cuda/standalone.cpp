// Generates the kernels of the primitives that stand alone: Compact, Scatter, Scan and Sort.
#include <algorithm>
#include <bit>

#include "cuda/families.h"

namespace tenon::cuda {
namespace {

constexpr int blockThreads = 256;
constexpr int mostThreads = 1024;

/// Each kernel is in the header of its own name.
KernelSpec finish(SourceWriter writer, const Expr& tasks, int threads) {
  const std::string_view name = plan::kindOf(writer.step());
  writer.spec().tasks = tasks;
  writer.spec().threads = threads;
  return std::move(writer).finish(name, name, threads);
}

void combineBy(SourceWriter& writer, std::string_view function) {
  writer.addToConfig(fmt::format(
      "  TENON_INLINE static Element combine(Element a, Element b) {{ return scalar::{}(a, b); }}\n", function));
}

KernelSpec compact(const plan::Step& step) {
  SourceWriter writer(step);
  writer.operand("mask", step.operands[0]);
  writer.operand("result", step.operands[1]);
  writer.size("length", step.operands[0].shape[0]);
  return finish(std::move(writer), 1, mostThreads);
}

KernelSpec scatter(const plan::Step& step) {
  const std::optional<ir::ScalarOp> op = std::get<ir::Scatter>(step.primitive).op;
  const Expr items = sym::product(step.operands[1].shape);
  SourceWriter writer(step);
  writer.elementType(step.typeOf(step.operands[2]));
  writer.operand("rows", step.operands[0]);
  writer.operand("updates", step.operands[1]);
  writer.operand("result", step.operands[2]);
  writer.size("items", items);
  writer.size("height", step.shape[0]);
  writer.size("width", sym::max(step.shape[1], 1));
  writer.flag("replaces", !op);
  writer.flag("adds", op == ir::ScalarOp::Add);
  if (op) combineBy(writer, ir::infoOf(*op).function);
  return finish(std::move(writer), sym::ceilDiv(items, blockThreads), blockThreads);
}

KernelSpec scan(const plan::Step& step) {
  // Neighbouring threads read neighbouring elements: of one line, or of a line each.
  const int team = step.shape[2].range().max < 32 ? 32 : 1;
  const Expr lines = step.shape[0] * step.shape[2];
  SourceWriter writer(step);
  writer.elementType(step.typeOf(step.operands[0]));
  writer.operand("input", step.operands[0]);
  writer.operand("result", step.operands[1]);
  writer.constant("team", team);
  writer.size("lines", lines);
  writer.size("length", step.shape[1]);
  writer.size("inner", sym::max(step.shape[2], 1));
  combineBy(writer, std::get<ir::Scan>(step.primitive).function());
  return finish(std::move(writer), sym::ceilDiv(lines, blockThreads / team), blockThreads);
}

KernelSpec sort(const plan::Step& step) {
  SourceWriter writer(step);
  writer.operand("keys", step.operands[0]);
  writer.operand("result", step.operands[1]);
  writer.operand("spare", step.operands[2]);
  writer.size("length", step.shape[1]);
  writer.flag("descending", std::get<ir::Sort>(step.primitive).descending);
  const auto longest = static_cast<unsigned>(std::clamp<int64_t>(step.shape[1].range().max, 32, mostThreads));
  return finish(std::move(writer), step.shape[0], static_cast<int>(std::bit_ceil(longest)));
}

}  // namespace

std::vector<Candidate> standaloneCandidates(const Problem& problem) {
  const plan::Step& step = problem.step;
  const auto generate = std::holds_alternative<ir::Scatter>(step.primitive) ? scatter
                        : std::holds_alternative<ir::Scan>(step.primitive)  ? scan
                        : std::holds_alternative<ir::Sort>(step.primitive)  ? sort
                                                                            : compact;
  return {{std::string(plan::kindOf(step)), 0, [&step, generate] { return generate(step); }}};
}

}  // namespace tenon::cuda
