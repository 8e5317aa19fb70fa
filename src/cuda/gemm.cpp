// Generates the kernels of gemm_wgmma.cuh and gemm_plain.cuh.
#include <algorithm>

#include "cuda/gemm_tilings.h"
#include "cuda/program_printer.h"
#include "plan/work.h"

namespace tenon::cuda {
namespace {

KernelSpec plainGemm(const plan::Step& step) {
  SourceWriter writer(step);
  describeProduct(writer, widestVector(step, 4));
  writer.operand("left", step.operands[0]);
  writer.operand("right", step.operands[1]);
  writer.spec().tasks = tileCount(step, 64, 64);
  writer.spec().threads = 256;
  return std::move(writer).finish("gemm_plain", "plainGemm", 256);
}

/// Has the copies read windows of a convolution's image, or else rows of a product's left operand.
void describeLeft(SourceWriter& writer, const Shape& box) {
  const plan::Step& step = writer.step();
  const plan::Operand& left = step.operands[0];
  TensorMapSpec map = mapOf(left, box);
  // Tiles may start past the last row.
  const Expr row = Expr::index(1, INT32_MAX);
  Dims start{Expr::index(0, INT32_MAX), row, 0};
  const auto* conv = std::get_if<ir::Conv>(&step.primitive);
  if (conv != nullptr) {
    start = sym::positionOf(row, {INT32_MAX, step.shape[1], step.shape[2]});
    for (const size_t axis : {2, 1}) {
      const Expr first = -conv->padsBefore[axis - 1];
      const int64_t stride = conv->strides[axis - 1];
      start[axis] = first + start[axis] * stride;
      map.firstCorner.push_back(first);
      map.lastCorner.push_back(first + (step.shape[axis] - 1) * stride - (left.shape[axis] - 1));
      map.steps.push_back(stride);
    }
    writer.constant("tapsInRow", step.operands[1].shape[2].offset());
    writer.constant("dilationY", conv->dilations[0]);
    writer.constant("dilationX", conv->dilations[1]);
  } else {
    map.box.push_back(1);
  }
  writer.flag("convolves", conv != nullptr);
  writer.constant("taps", tapCount(step));
  writer.addToConfig(writer.mapping("locateRow", 2, start));
  writer.spec().maps.push_back(std::move(map));
}

TensorMapSpec rightMap(const plan::Step& step, int64_t depthInBox, int64_t columnsInBox, int64_t width) {
  const plan::Operand& right = step.operands[1];
  const plan::Product product = plan::productOf(step);
  const bool convolves = std::holds_alternative<ir::Conv>(step.primitive);
  const Expr pitch = convolves ? product.depth : right.strides[1];
  if (width <= 2) {
    return {right.slot,
            right.offset,
            {product.depth, product.columns, product.batch},
            {pitch, right.strides[0]},
            {depthInBox, columnsInBox, 1}};
  }
  // Row 8 j + 2 q + e of a group in shared memory is row width q + 2 j + e of the operand.
  const int64_t span = 4 * width;
  return {right.slot,
          right.offset,
          {product.depth, 2, 4, width / 2, sym::ceilDiv(product.columns, span)},
          {pitch, pitch * width, pitch * 2, pitch * span},
          {depthInBox, 2, 4, width / 2, columnsInBox / span}};
}

KernelSpec wgmmaGemm(const plan::Step& step, const GemmTiling& tiling) {
  const DataType type = step.typeOf(step.operands[0]);
  const int64_t stepDepth = swizzleBytes / static_cast<int64_t>(sizeOf(type));
  SourceWriter writer(step);
  describeProduct(writer, tiling.width);
  describeLeft(writer, {stepDepth, tiling.rows});
  writer.spec().maps.push_back(rightMap(step, stepDepth, tiling.columns, tiling.width));
  writer.constant("tileRows", tiling.rows);
  writer.constant("tileColumns", tiling.columns);
  writer.constant("clusterRows", tiling.clusterRows);
  writer.constant("clusterColumns", tiling.clusterColumns);
  writer.constant("splits", tiling.splits);
  writer.constant("stages", tiling.stages);
  writer.flag("alternate", tiling.alternate);
  writer.flag("constantRight", step.slots[step.operands[1].slot].isConstant);
  writer.flag("wholeColumns",
              sym::provablyMultiple(plan::productOf(step).columns, int64_t{tiling.columns} * tiling.clusterColumns));
  const int spare = tiling.crew.registers - tiling.sumRegisters() - 32;
  writer.constant("piecesAhead", std::max(spare / std::max(loadedRegisters(step, tiling.width), 1) / 2 * 2, 2));
  writer.addToConfig(Wgmma{type, tiling.columns}.print("multiply"));

  KernelSpec& spec = writer.spec();
  spec.tasks = tileCount(step, tiling.rows * tiling.clusterRows, tiling.columns * tiling.clusterColumns);
  spec.clusterSize = tiling.clusterRows * tiling.clusterColumns * tiling.splits;
  spec.sharedBytes = tiling.stages * tiling.stageBytes() + barrierBytes;
  // Split sums pass through the ring's memory, so such a block takes one tile only.
  spec.persistentBlocks = tiling.splits > 1 ? 0 : tiling.crew.blocks;
  return tiling.crew.finish(std::move(writer), "gemm_wgmma", "wgmmaGemm");
}

}  // namespace

void describeProduct(SourceWriter& writer, int width) {
  const plan::Step& step = writer.step();
  const plan::Product product = plan::productOf(step);
  writer.elementType(step.typeOf(step.operands[0]));
  writer.size("batches", product.batch);
  writer.size("rows", product.rows);
  writer.size("columns", product.columns);
  writer.size("depth", tapDepth(step));
  ProgramPrinter printer(writer, width);
  printer.printLoads();
  printer.printEpilogue();
}

Expr tileCount(const plan::Step& step, int rows, int columns) {
  const plan::Product product = plan::productOf(step);
  return product.batch * sym::ceilDiv(product.rows, rows) * sym::ceilDiv(product.columns, columns);
}

std::vector<Candidate> gemmCandidates(const Problem& problem) {
  const plan::Step& step = problem.step;
  std::vector<Candidate> candidates;
  if (std::holds_alternative<ir::MatMul>(step.primitive))
    candidates.push_back({"plain", lastResort, [&step] { return plainGemm(step); }});
  if (!usesTensorCores(problem.operandType(), problem.architecture)) return candidates;
  std::ranges::move(mmaGemmCandidates(problem), std::back_inserter(candidates));
  if (!problem.architecture.isHopper()) return candidates;
  for (const auto& [tiling, cycles] : gemmTilings(problem)) {
    candidates.push_back({tiling.name(), cycles, [&step, tiling = tiling] { return wgmmaGemm(step, tiling); }});
  }
  return candidates;
}

bool runsConv(const ir::Node& conv, const Architecture& architecture) {
  const ir::Conv& geometry = *conv.as<ir::Conv>();
  const DataType type = conv.inputs[0]->type;
  const auto filters = sym::toShape(conv.inputs[1]->shape);
  if (!usesTensorCores(type, architecture) || geometry.groups != 1 || !filters) return false;
  const int64_t channelBytes = filters->back() * static_cast<int64_t>(sizeOf(type));
  if (channelBytes % 16 != 0 || channelBytes == 0 || conv.inputs[0]->shape[1].range().max == 0) return false;
  // With few channels, most of what the copy engine moves would be padding.
  if (architecture.isHopper() && (conv.rank() != 4 || channelBytes < 32)) return false;
  bool isPlainProduct = true;
  for (size_t axis = 1; axis + 1 < conv.rank(); ++axis) {
    // The copy engine steps by at most 8, and holds the corners of the first and last window in 8 bits each.
    const int64_t stride = geometry.strides[axis - 1];
    const Expr& pad = geometry.padsBefore[axis - 1];
    const Expr& size = conv.inputs[0]->shape[axis];
    const Expr last = (conv.shape[axis] - 1) * stride - pad - (size - 1);
    const auto fits = [](const Expr& corner) {
      return sym::provablyLessEqual(-127, corner) && sym::provablyLessEqual(corner, 127);
    };
    const int64_t reach = ((*filters)[axis] - 1) * geometry.dilations[axis - 1];
    if (architecture.isHopper() && (stride > 8 || reach > 255 || !fits(pad) || !fits(last))) return false;
    isPlainProduct = isPlainProduct && (*filters)[axis] == 1 && stride == 1 && pad == 0 && conv.shape[axis] == size;
  }
  return !isPlainProduct;
}

}  // namespace tenon::cuda
