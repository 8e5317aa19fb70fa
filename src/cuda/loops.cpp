// Generates the kernels of loops.cuh.
#include <algorithm>
#include <cmath>

#include "cuda/families.h"
#include "cuda/program_printer.h"

namespace tenon::cuda {
namespace {

using plan::Instruction;
using plan::LoopProgram;

constexpr int blockThreads = 256;
constexpr int squareSide = 32;
constexpr size_t staticSharedBytes = 48 << 10;
/// What a thread may spend on keeping its part of a row.
constexpr int cacheRegisters = 128;

/// Some of a program's axes, counted through by one number in units of `steps` elements.
struct Counter {
  Counter(const LoopProgram& program, uint64_t axes, const Shape& steps) : counts(program.extents.size(), 1) {
    for (size_t axis = 0; axis < counts.size(); ++axis) {
      if ((axes >> axis & 1U) != 0) counts[axis] = sym::ceilDiv(program.extents[axis], steps[axis]);
    }
  }

  Expr total() const { return sym::product(counts); }
  Dims position(int numberAxis) const { return sym::positionOf(Expr::index(numberAxis, total()), counts); }

  Dims counts;
};

/// The position that an outer and an inner number stand for.
Dims positionOf(const Counter& outer, const Counter& inner, const Shape& steps) {
  Dims position = outer.position(0);
  const Dims within = inner.position(1);
  for (size_t axis = 0; axis < position.size(); ++axis) position[axis] = (position[axis] + within[axis]) * steps[axis];
  return position;
}

Shape stepsOf(const LoopProgram& program, int last) {
  Shape steps(program.extents.size(), 1);
  if (!steps.empty()) steps.back() = last;
  return steps;
}

KernelSpec pointwise(const plan::Step& step) {
  const int width = widestVector(step, 8);
  const Shape steps = stepsOf(step.program, width);
  const Counter items(step.program, ~uint64_t{0}, steps);
  SourceWriter writer(step);
  writer.size("items", items.total());
  ProgramPrinter printer(writer, width);
  printer.printLocate(positionOf(items, Counter(step.program, 0, steps), steps));
  printer.printLoads();
  printer.printPointwise();
  writer.spec().tasks = sym::ceilDiv(items.total(), blockThreads);
  writer.spec().threads = blockThreads;
  return std::move(writer).finish("loops", "pointwise", blockThreads);
}

/// The loads that are contiguous along `axis`, and far from it along the last.
std::vector<int> crossingLoads(const LoopProgram& program, int axis) {
  constexpr int64_t sectorElements = 8;
  constexpr size_t most = 4;
  std::vector<int> loads;
  for (int number = 0; const Instruction& load : program.instructions) {
    if (load.kind == Instruction::Kind::Load && load.operands.empty() && sym::strideAlong(load.expr, axis) == Expr(1)) {
      const auto stride = sym::strideAlong(load.expr, static_cast<int>(program.extents.size()) - 1);
      if (stride && stride->range().max >= sectorElements && loads.size() < most) loads.push_back(number);
    }
    ++number;
  }
  return loads;
}

KernelSpec transpose(const plan::Step& step, int across) {
  Shape steps = stepsOf(step.program, squareSide);
  steps[across] = squareSide;
  const Counter squares(step.program, ~uint64_t{0}, steps);
  SourceWriter writer(step);
  writer.constant("across", across);
  writer.constant("along", static_cast<int64_t>(steps.size()) - 1);
  writer.size("acrossExtent", step.program.extents[across]);
  writer.size("alongExtent", step.program.extents.back());
  ProgramPrinter printer(writer, 1);
  printer.printLocate(positionOf(squares, Counter(step.program, 0, steps), steps));
  printer.printTransposing(crossingLoads(step.program, across));
  writer.spec().tasks = squares.total();
  writer.spec().threads = blockThreads;
  return std::move(writer).finish("loops", "transpose", blockThreads);
}

/// How a reducing program's positions fall into rows.
struct Rows {
  explicit Rows(const plan::Step& step) : Rows(step, step.program) {}

  Rows(const plan::Step& step, const LoopProgram& program)
      : contiguous((program.innerAxes >> (program.extents.size() - 1) & 1U) != 0),
        width(widestVector(step, contiguous ? 4 : 8)),
        steps(stepsOf(program, width)),
        rows(program, ~program.innerAxes, steps),
        items(program, program.innerAxes, steps) {}

  bool contiguous;
  int width;
  Shape steps;
  Counter rows;
  Counter items;
};

/// How many items of a row each thread keeps in registers, or zero if they don't fit.
int cachedItems(const plan::Step& step, const Rows& rows, int team, int threads) {
  const int64_t most = rows.items.total().range().max;
  const int64_t turns = most / team + (most % team != 0 ? 1 : 0);
  const int registers = threads > blockThreads ? cacheRegisters / 4 : cacheRegisters;
  return turns <= 16 && turns * loadedRegisters(step, rows.width) <= registers ? static_cast<int>(turns) : 0;
}

KernelSpec reduction(const plan::Step& step, int team) {
  const Rows rows(step);
  const int threads = std::max(rows.contiguous ? team : team * 32, blockThreads / 2);
  SourceWriter writer(step);
  writer.constant("team", team);
  writer.flag("contiguous", rows.contiguous);
  writer.constant("cached", cachedItems(step, rows, team, threads));
  writer.size("rows", rows.rows.total());
  writer.size("items", rows.items.total());
  ProgramPrinter printer(writer, rows.width);
  printer.printLocate(positionOf(rows.rows, rows.items, rows.steps));
  printer.printLoads();
  printer.printReducing();
  writer.spec().tasks = sym::ceilDiv(rows.rows.total(), threads / team);
  writer.spec().threads = threads;
  return std::move(writer).finish("loops", "reduction", threads);
}

std::vector<Candidate> reductionCandidates(const Problem& problem) {
  const plan::Step& step = problem.step;
  const Rows rows(step);
  const double resident = problem.architecture.multiprocessors * 1536.0;
  const size_t reductions =
      std::ranges::count(step.program.instructions, Instruction::Kind::Reduce, &Instruction::kind);
  std::vector<Candidate> candidates;
  for (const int team : rows.contiguous ? std::vector{1, 4, 16, 32, 64, 128, 256, 1024} : std::vector{1, 8, 32}) {
    const int64_t most = rows.items.total().range().max;
    if (team > 1 && !rows.contiguous && team * 32 * rows.width * reductions * sizeof(double) > staticSharedBytes)
      continue;
    if (team > 1 && (team / 2 >= most || (rows.contiguous && team < 32 && most > 32 * 4))) continue;
    // A thread's turns, and the cost of combining the team's results, for each wave of threads.
    const double turns = std::ceil(problem.size(rows.items.total()) / team);
    const double waves = std::max(problem.size(rows.rows.total()) * team / resident, 1.0);
    const double combining = rows.contiguous ? std::log2(team) / 4 + (team > 32 ? 0.5 : 0) : team / 8.0;
    const double scattered = rows.contiguous && team < 4 ? 4 : 1;
    candidates.push_back({fmt::format("rows of {} threads", team), waves * (turns * scattered + combining),
                          [&step, team] { return reduction(step, team); }});
  }
  return candidates;
}

}  // namespace

std::vector<Candidate> loopCandidates(const Problem& problem) {
  const plan::Step& step = problem.step;
  if (step.program.innerAxes != 0) return reductionCandidates(problem);
  std::vector<Candidate> candidates{{"pointwise", 1, [&step] { return pointwise(step); }}};
  const Dims& extents = step.program.extents;
  for (int axis = 0; axis + 1 < static_cast<int>(extents.size()); ++axis) {
    if (crossingLoads(step.program, axis).empty()) continue;
    const bool fillsSquares = problem.size(extents[axis]) >= 8 && problem.size(extents.back()) >= 8;
    candidates.push_back({"transpose", fillsSquares ? 0.5 : 2, [&step, axis] { return transpose(step, axis); }});
    break;
  }
  return candidates;
}

}  // namespace tenon::cuda
