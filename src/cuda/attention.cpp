// Generates the kernels of attention_wgmma.cuh and attention_plain.cuh.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "cuda/families.h"
#include "cuda/hopper.h"
#include "cuda/program_printer.h"

namespace tenon::cuda {
namespace {

constexpr int64_t deepestHead = 160;
constexpr int64_t deepestTensorCoreHead = 128;
/// Beside its operands and sums, a thread needs registers for addresses and the running softmax.
constexpr int spareRegisters = 36;

struct Tiling {
  Crew crew;
  int keys;
  int stages;
};

int depthOf(const plan::Step& step, size_t operand) {
  return static_cast<int>(step.operands[operand].shape[3].offset());
}

/// The columns of the boxes that a head of an operand is copied in, as the kernel's HeadTile has them: back, then
/// front.
Shape boxWidths(const plan::Step& step, size_t operand) {
  const int depth = depthOf(step, operand);
  const int64_t back = std::bit_ceil<unsigned>(std::max(depth > 64 ? depth - 64 : depth, operand == 0 ? 16 : 8));
  return depth > 64 ? Shape{back, 64} : Shape{back};
}

int tileBytes(const plan::Step& step, size_t operand, int rows) {
  const Shape widths = boxWidths(step, operand);
  if (operand == 2) return rows * swizzleBytes * static_cast<int>(widths.size());
  const auto columns = static_cast<int>(std::accumulate(widths.begin(), widths.end(), int64_t{0}));
  return (rows * 2 * columns + 1023) / 1024 * 1024;
}

int stageBytes(const plan::Step& step, int keys) { return tileBytes(step, 1, keys) + tileBytes(step, 2, keys); }
int queryBytes(const plan::Step& step, int groups) { return 2 * tileBytes(step, 0, groups * slabRows); }
bool fitsOneTile(const plan::Step& step, int keys) { return step.operands[1].shape[1].range().max <= keys; }

KernelSpec plainAttention(const plan::Step& step) {
  SourceWriter writer(step);
  describeAttention(writer, 1, 32);
  writer.operand("key", step.operands[1]);
  writer.operand("value", step.operands[2]);
  writer.spec().threads = 128;
  return std::move(writer).finish("attention_plain", "plainAttention", 128);
}

KernelSpec wgmmaAttention(const plan::Step& step, const Tiling& tiling) {
  const DataType type = step.typeOf(step.operands[0]);
  SourceWriter writer(step);
  describeAttention(writer, 8, tiling.crew.groups * slabRows);
  writer.constant("tileKeys", tiling.keys);
  writer.constant("stages", tiling.stages);
  const plan::Slot& last = step.slots[step.operands.back().slot];
  writer.flag("offsetsAreSettled",
              !std::get<ir::Attention>(step.primitive).segmented || last.isInput || last.isConstant);
  writer.flag("oneTile", fitsOneTile(step, tiling.keys));
  writer.addToConfig(Wgmma{type, tiling.keys}.print("score"));
  writer.addToConfig(Wgmma{type, depthOf(step, 2), true, true}.print("weigh"));
  KernelSpec& spec = writer.spec();
  for (size_t k = 0; k < 3; ++k) {
    for (const int64_t width : boxWidths(step, k)) {
      spec.maps.push_back(mapOf(step.operands[k], {width, 1, k == 0 ? tiling.crew.groups * slabRows : tiling.keys, 1}));
      spec.maps.back().rowBytes = k == 2 ? swizzleBytes : 2 * static_cast<int>(width);
    }
  }
  spec.sharedBytes =
      tiling.stages * stageBytes(step, tiling.keys) + queryBytes(step, tiling.crew.groups) + barrierBytes;
  spec.persistentBlocks = tiling.crew.blocks;
  return tiling.crew.finish(std::move(writer), "attention_wgmma", "wgmmaAttention");
}

double cycles(const Problem& problem, const Tiling& tiling) {
  const plan::Step& step = problem.step;
  const int groups = tiling.crew.groups;
  const double tasks =
      problem.size(step.shape[0] * step.shape[2]) * std::ceil(problem.size(step.shape[1]) / (groups * slabRows));
  const double waves = std::ceil(tasks / problem.architecture.multiprocessors);
  const double together = std::min<double>(waves, tiling.crew.blocks);
  const bool segmented = std::get<ir::Attention>(step.primitive).segmented;
  const double segment =
      problem.size(step.operands[1].shape[1]) / (segmented ? problem.size(step.operands.back().shape[0] - 1) : 1);
  const double tiles = std::ceil(std::max<double>(segment, segmented ? groups * slabRows : 0) / tiling.keys);
  // A warpgroup alone alternates between the tensor cores and the softmax; several keep both busy.
  const double products = tiling.keys * (depthOf(step, 1) + depthOf(step, 2)) / 32.0;
  const double softmax = tiling.keys * 5.0 + 100;
  const double copies = tiling.keys * (depthOf(step, 1) + depthOf(step, 2)) / 16.0;
  const double tile = std::max({products / 2 + softmax * 1.4,
                                together * groups * (std::max(products, softmax) + 0.2 * products), together * copies});
  return std::ceil(waves / together) * (tiles * tile + 1000) + (tiling.crew.blocks == 1 ? 500 : 0);
}

}  // namespace

void describeAttention(SourceWriter& writer, int width, int tileQueries) {
  const plan::Step& step = writer.step();
  const auto& options = std::get<ir::Attention>(step.primitive);
  writer.elementType(step.typeOf(step.operands[0]));
  writer.size("batches", step.shape[0]);
  writer.size("queries", step.shape[1]);
  writer.size("heads", step.shape[2]);
  writer.size("keys", step.operands[1].shape[1]);
  writer.constant("depth", depthOf(step, 1));
  writer.constant("valueDepth", depthOf(step, 2));
  writer.addToConfig(fmt::format("  static constexpr float scale = {:a}F;\n", options.scale));
  writer.flag("biased", options.biased);
  writer.flag("segmented", options.segmented);
  writer.flag("causal", options.causal);
  writer.flag("zeroMaskedRows", options.zeroMaskedRows);
  writer.operand("query", step.operands[0]);
  if (options.biased) writer.operand("bias", step.operands[3]);
  if (options.segmented) {
    writer.operand("offset", step.operands.back());
    writer.size("offsetCount", step.operands.back().shape[0]);
  }
  ProgramPrinter printer(writer, width);
  printer.printLoads();
  printer.printEpilogue();
  writer.spec().tasks = step.shape[0] * step.shape[2] * sym::ceilDiv(step.shape[1], tileQueries);
}

std::vector<Candidate> attentionCandidates(const Problem& problem) {
  const plan::Step& step = problem.step;
  std::vector<Candidate> candidates{{"plain", lastResort, [&step] { return plainAttention(step); }}};
  const auto suitsTensorCores = [](int depth) { return depth % 8 == 0 && depth <= deepestTensorCoreHead; };
  if (!usesTensorCores(problem.operandType(), problem.architecture) || !suitsTensorCores(depthOf(step, 1)) ||
      !suitsTensorCores(depthOf(step, 2))) {
    return candidates;
  }
  std::ranges::move(mmaAttentionCandidates(problem), std::back_inserter(candidates));
  if (!problem.architecture.isHopper() || !isNarrowFloat(problem.operandType())) return candidates;
  const bool biased = std::get<ir::Attention>(step.primitive).biased;
  for (const auto& [groups, blocks] : {std::pair(1, 1), {1, 2}, {1, 3}, {2, 1}, {3, 1}}) {
    for (int keys = 48; keys <= 256; keys += 16) {
      const bool oneTile = fitsOneTile(step, keys);
      const int registers = keys * ((oneTile ? 2 : 3) + (biased ? 2 : 0)) / 4 + depthOf(step, 2) / 2 + spareRegisters;
      const auto crew = Crew::fit(groups, blocks, registers, std::max(keys, depthOf(step, 2)));
      const int stages =
          std::min((tileBytesAvailable(blocks) - queryBytes(step, groups)) / stageBytes(step, keys), oneTile ? 2 : 3);
      if (!crew || stages < (oneTile ? 1 : 2) || (keys > 48 && fitsOneTile(step, keys - 16))) continue;
      const Tiling tiling{*crew, keys, stages};
      candidates.push_back({fmt::format("wgmma {}x{}/{}{}", groups * slabRows, keys, stages,
                                        blocks == 1   ? ""
                                        : blocks == 2 ? " paired"
                                                      : " tripled"),
                            cycles(problem, tiling), [&step, tiling] { return wgmmaAttention(step, tiling); }});
    }
  }
  return candidates;
}

bool runsAttention(const ir::Node& attention) {
  const auto fits = [](const Expr& depth) {
    return depth.constant() && depth.offset() > 0 && depth.offset() <= deepestHead;
  };
  const float scale = attention.as<ir::Attention>()->scale;
  return computedType(attention.inputs[0]->type) == DataType::Float32 && fits(attention.inputs[0]->shape[3]) &&
         fits(attention.shape[3]) && scale > 0 && std::isfinite(scale);
}

}  // namespace tenon::cuda
