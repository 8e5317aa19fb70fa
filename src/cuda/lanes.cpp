#include "cuda/lanes.h"

#include <algorithm>
#include <bit>

namespace tenon::cuda {

using plan::Instruction;
using sym::Expr;

bool Window::isDense() const {
  for (int lane = 0; const int element : elements) {
    if (element != lane++) return false;
  }
  return std::ssize(elements) == size;
}

Expr Lanes::substitute(const Expr& expr, const Expr& lane) const {
  const sym::Dims& extents = step_->program.extents;
  if (count() == 1) return expr;
  sym::Dims indices = sym::indicesOf(extents);
  indices.back() =
      Expr::index(static_cast<int>(extents.size()) - 1, sym::floorDiv(extents.back(), count())) * count() + lane;
  return sym::substituteIndices(expr, indices);
}

Expr Lanes::split(const Expr& expr) const {
  return substitute(expr, Expr::index(static_cast<int>(step_->program.extents.size()), count()));
}

Expr Lanes::atLane(const Expr& expr, int lane) const { return substitute(expr, lane); }

std::string Lanes::indexName(int axis) const {
  const auto rank = static_cast<int>(step_->program.extents.size());
  if (axis == rank) return "lane";
  return axis == rank - 1 && width_ > 1 ? fmt::format("int(unsigned(at.index[{}]) / {})", axis, width_)
                                        : fmt::format("at.index[{}]", axis);
}

std::optional<Window> Lanes::windowOf(const Instruction& access) const {
  if (!isPlainLoad(access) && access.kind != Instruction::Kind::Store) return std::nullopt;
  const Expr first = atLane(access.expr, 0);
  Shape offsets;
  for (int lane = 0; lane < count(); ++lane) {
    const auto distance = (atLane(access.expr, lane) - first).constant();
    if (!distance || std::abs(*distance) >= 2 * count()) return std::nullopt;
    offsets.push_back(first.offset() + *distance);
  }
  const auto [low, high] = std::ranges::minmax(offsets);
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(high - low + 1)));
  const int64_t start = low & -size;
  Window window{first - first.offset() + start, static_cast<int>(size), {}};
  for (const int64_t offset : offsets) window.elements.push_back(static_cast<int>(offset - start));
  // Elements that no lane wants are read too, and must lie in the buffer.
  const bool inside = window.isDense() || size == 1 ||
                      (isPlainLoad(access) && sym::provablyMultiple(step_->slots[access.slot].elements, size));
  if (high >= start + size || size > 2 * count() || !inside || !sym::provablyMultiple(window.start, size))
    return std::nullopt;
  return window;
}

std::vector<int> Lanes::resultsOf(const Instruction& accumulator) const {
  std::vector<int> results;
  for (int lane = 0; lane < count(); ++lane) {
    const int64_t shift = accumulator.expr.evaluate({}, Shape{0, 0, lane});
    results.push_back(lane * step_->program.resultsPerPosition + static_cast<int>(shift));
  }
  return results;
}

int widestVector(const plan::Step& step, int limit) {
  const plan::LoopProgram& program = step.program;
  const bool paired = std::ranges::any_of(program.instructions, [](const Instruction& instruction) {
    return instruction.kind == Instruction::Kind::Accumulator && instruction.expr != 0;
  });
  const int least = paired ? 2 : program.resultsPerPosition;
  for (int width = limit; width > least && !program.extents.empty(); width /= 2) {
    const Lanes lanes(step, width);
    const auto pays = [&](const Instruction& access) {
      const auto window = sizeOf(access.type) * lanes.count() <= 16 ? lanes.windowOf(access) : std::nullopt;
      return window && window->isDense();
    };
    if (sym::provablyMultiple(program.extents.back(), lanes.count()) && std::ranges::any_of(program.instructions, pays))
      return width;
  }
  return least;
}

int loadedRegisters(const plan::Step& step, int width) {
  const Lanes lanes(step, width);
  std::vector<std::pair<int, Expr>> counted;
  int registers = 0;
  for (const Instruction& load : step.program.instructions) {
    if (!isPlainLoad(load)) continue;
    const auto window = lanes.windowOf(load);
    const std::pair place(load.slot, window ? window->start : load.expr);
    if (std::ranges::count(counted, place) > 0) continue;
    counted.push_back(place);
    registers += ((window ? window->size : lanes.count()) * static_cast<int>(sizeOf(load.type)) + 3) / 4;
  }
  return registers;
}

}  // namespace tenon::cuda
