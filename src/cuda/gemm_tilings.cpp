#include "cuda/gemm_tilings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "cuda/program_printer.h"
#include "plan/work.h"

namespace tenon::cuda {
namespace {

constexpr int mostStages = 12;
/// Beside its sums, a thread needs registers for addresses and the epilogue.
constexpr int spareRegisters = 32;

struct Team {
  int rows;
  int groups;
  bool alternate;
};

constexpr std::array teams{Team{64, 1, false},  Team{128, 2, false}, Team{192, 3, false},
                           Team{256, 2, false}, Team{64, 2, true},   Team{128, 2, true}};

struct Cluster {
  int rows;
  int columns;
  int splits;
};

std::vector<Cluster> clusterShapes() {
  constexpr int largest = 8;
  std::vector<Cluster> shapes;
  for (int rows = 1; rows <= 4; ++rows) {
    for (int columns = 1; columns <= 4; ++columns) {
      for (int splits = 1; splits <= 4 && rows * columns * splits <= largest; ++splits)
        shapes.push_back({rows, columns, splits});
    }
  }
  return shapes;
}

/// The widest epilogue for which the copies can permute whole groups of the right operand's rows.
int widestEpilogue(const plan::Step& step) {
  const plan::Product product = plan::productOf(step);
  const plan::Operand& right = step.operands[1];
  const auto holdsGroupsOf = [&](int rows) {
    const Expr end =
        right.offset + sym::ceilDiv(product.columns, rows) * rows * right.strides[right.shape.size() == 3 ? 1 : 0];
    return sym::provablyMultiple(product.columns, rows) || sym::provablyLessEqual(end, step.slots[right.slot].elements);
  };
  int width = widestVector(step, 8);
  while (width > 2 && (product.batch != 1 || !holdsGroupsOf(4 * width))) width /= 2;
  return width;
}

class CostModel {
 public:
  explicit CostModel(const Problem& problem) : multiprocessors_(problem.architecture.multiprocessors) {
    const plan::Product product = plan::productOf(problem.step);
    batches_ = problem.size(product.batch);
    rows_ = problem.size(product.rows);
    columns_ = problem.size(product.columns);
    steps_ = static_cast<double>(tapCount(problem.step)) *
             std::ceil(problem.size(tapDepth(problem.step)) * static_cast<double>(sizeOf(problem.operandType())) /
                       swizzleBytes);
    for (const plan::Instruction& instruction : problem.step.program.instructions) {
      const bool perElement = instruction.expr.usesAxis(1) && instruction.expr.usesAxis(2);
      if (instruction.slot >= 0 && perElement) elementCycles_ += static_cast<double>(sizeOf(instruction.type)) / 26;
      if (instruction.kind == plan::Instruction::Kind::Apply) elementCycles_ += 1.5 / 128;
    }
  }

  double cycles(const GemmTiling& tiling) const {
    const int clusterSize = tiling.clusterRows * tiling.clusterColumns * tiling.splits;
    const double clusters = batches_ * std::ceil(rows_ / (tiling.rows * tiling.clusterRows)) *
                            std::ceil(columns_ / (tiling.columns * tiling.clusterColumns));
    // A cluster lies within one group of 16 or 18 multiprocessors, so large ones leave some idle.
    const double idleShare = clusterSize <= 2 ? 0 : clusterSize == 6 && tiling.crew.blocks == 1 ? 5.0 / 22 : 1.0 / 11;
    const double usable = std::round(multiprocessors_ * (1 - idleShare));
    const double blocks = clusters * clusterSize;
    const double waves = std::ceil(blocks / usable);
    const double rows = std::min<double>(tiling.rows, rows_);
    const double area = tiling.rows * tiling.columns;

    // One step of the ring is bound by the tensor cores, shared memory, one multiprocessor's link to L2, or all of L2.
    const double shared = tiling.rows * (slabRows + tiling.columns) / double{slabRows} + tiling.rows + tiling.columns;
    const double link = (rows + tiling.columns) * swizzleBytes / 75;
    const double cache = blocks / waves *
                         (rows / tiling.clusterColumns + static_cast<double>(tiling.columns) / tiling.clusterRows) *
                         swizzleBytes / 4600;
    const double latency = 1500.0 / (tiling.stages - 1) / std::min<double>(waves, tiling.crew.blocks);
    const double step = std::max({area / 32, shared * 0.75, link, cache, latency}) + 0.05 * link + 0.13 * cache +
                        (clusterSize > tiling.splits ? 15 : 0);
    const double products = std::ceil(steps_ / tiling.splits) * step;
    const double epilogue =
        300 + area / tiling.splits * elementCycles_ + (tiling.splits > 1 ? 1200 + area * 4 / 32 : 0);
    const bool overlaps = tiling.alternate || tiling.crew.blocks > 1;
    const double tile =
        (clusterSize > 1 ? 150 : 50) +
        (overlaps ? std::max(products + (tiling.alternate ? 0.15 : 0.6) * epilogue, (products + epilogue) / 2)
                  : products + epilogue);
    // With a whole multiprocessor to itself, a block can't start until its predecessor there has ended.
    const double start = (tiling.crew.blocks == 1 ? 700 : 0) + (clusterSize > 1 ? 100 + 60 * clusterSize : 0);
    return start + products + (waves - 1) * tile + epilogue * (tiling.alternate ? 1.5 : 1);
  }

 private:
  int multiprocessors_;
  double batches_;
  double rows_;
  double columns_;
  double steps_;
  double elementCycles_ = 0;
};

}  // namespace

std::string GemmTiling::name() const {
  std::string text = fmt::format("wgmma {}x{}/{}", rows, columns, stages);
  if (alternate) text += " alternating";
  if (clusterRows * clusterColumns > 1) text += fmt::format(" multicast {}x{}", clusterRows, clusterColumns);
  if (splits > 1) text += fmt::format(" split {}", splits);
  return crew.blocks > 1 ? text + " paired" : text;
}

Expr tapDepth(const plan::Step& step) { return step.operands[1].shape.back(); }

int64_t tapCount(const plan::Step& step) {
  const Dims& filters = step.operands[1].shape;
  return std::holds_alternative<ir::Conv>(step.primitive) ? (filters[1] * filters[2]).offset() : 1;
}

std::vector<std::pair<GemmTiling, double>> gemmTilings(const Problem& problem) {
  const plan::Step& step = problem.step;
  const int widest = widestEpilogue(step);
  const int64_t mostColumns = plan::productOf(step).columns.range().max;
  const int64_t mostSteps = tapCount(step) * (std::min<int64_t>(tapDepth(step).range().max, INT32_MAX) *
                                              static_cast<int64_t>(sizeOf(problem.operandType())) / swizzleBytes);
  const CostModel model(problem);
  const std::vector<Cluster> clusters = clusterShapes();
  std::vector<std::pair<GemmTiling, double>> tilings;
  for (const Team& team : teams) {
    for (int columns = 16; columns <= 256 && columns - 16 < mostColumns; columns += 16) {
      for (const Cluster& cluster : clusters) {
        const int share = columns / cluster.splits;
        int width = widest;
        while (width > 4 && share % (4 * width) != 0) width /= 2;
        if (share * cluster.splits != columns || share % (4 * std::max(width, 2)) != 0) continue;
        if (cluster.splits > 1 && (team.alternate || mostSteps < 2 * cluster.splits)) continue;
        for (const int blocks : {1, 2}) {
          GemmTiling tiling{team.rows,      columns, {team.groups}, team.alternate, cluster.rows, cluster.columns,
                            cluster.splits, 0,       width};
          const auto crew = Crew::fit(team.groups, blocks, tiling.sumRegisters() + spareRegisters, columns);
          tiling.stages = std::min(tileBytesAvailable(blocks) / tiling.stageBytes(), mostStages);
          const bool holdsSplits =
              cluster.splits == 1 || tiling.stages * tiling.stageBytes() >= tiling.rows * columns * 4;
          const bool halfIsEnough = blocks == 1 && tileBytesAvailable(2) / tiling.stageBytes() >= 8 && !team.alternate;
          if (!crew || tiling.stages < 3 || !holdsSplits || halfIsEnough || (team.alternate && blocks > 1)) continue;
          tiling.crew = *crew;
          tilings.emplace_back(tiling, model.cycles(tiling));
        }
      }
    }
  }
  // The model is rough, so a race gains more from another tile than from one more variant of the same.
  std::ranges::stable_sort(tilings, {}, &std::pair<GemmTiling, double>::second);
  std::map<std::pair<int, int>, int> variants;
  for (auto& [tiling, cycles] : tilings) cycles *= 1 + 0.03 * variants[{tiling.rows, tiling.columns}]++;
  return tilings;
}

}  // namespace tenon::cuda
