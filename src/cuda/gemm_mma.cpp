// Generates the kernels of gemm_mma.cuh.
#include <array>
#include <bit>

#include "cuda/ampere.h"
#include "cuda/program_printer.h"
#include "plan/work.h"

namespace tenon::cuda {
namespace {

struct Tiling {
  int threads() const { return rows / warpRows * (columns / warpColumns) * 32; }
  int sharedBytes() const { return stages * (rows + columns) * rowBytes; }

  int rows;
  int columns;
  int warpRows;
  int warpColumns;
  /// The depth of one step.
  int rowBytes;
  int stages;
};

/// Those of 48 KB fit twice in the smallest multiprocessors.
constexpr std::array tilings{Tiling{128, 256, 64, 64, 128, 3}, Tiling{128, 256, 64, 64, 64, 4},
                             Tiling{128, 128, 64, 64, 64, 3},  Tiling{128, 64, 64, 32, 64, 4},
                             Tiling{64, 64, 32, 32, 128, 3},   Tiling{32, 64, 16, 32, 128, 4}};

/// The registers that the epilogue's loads may wait in.
constexpr int loadRegisters = 48;

/// Splits the place of an element of the left operand into the part that its row decides, and that its depth does.
void describeLeft(SourceWriter& writer) {
  const plan::Step& step = writer.step();
  const plan::Operand& left = step.operands[0];
  const Expr row = Expr::index(1, INT32_MAX);
  const Expr depth = Expr::index(0, INT32_MAX);
  Dims corner{Expr::index(0, INT32_MAX), row, 0};
  Dims tap{0, 0, depth};
  size_t spatialAxes = 0;
  if (const auto* conv = std::get_if<ir::Conv>(&step.primitive)) {
    const auto unravel = [](const Expr& index, Dims shape) {
      shape[0] = INT32_MAX;
      return sym::positionOf(index, shape);
    };
    spatialAxes = conv->strides.size();
    corner = unravel(row, {step.shape.begin(), step.shape.end() - 1});
    corner.emplace_back(0);
    tap = unravel(depth, step.operands[1].shape);
    tap[0] = 0;
    for (size_t axis = 0; axis < spatialAxes; ++axis) {
      corner[axis + 1] = corner[axis + 1] * conv->strides[axis] - conv->padsBefore[axis];
      tap[axis + 1] = tap[axis + 1] * conv->dilations[axis];
    }
  }
  const auto placeOf = [&](Dims position) {
    position[0] = sym::offsetOf(position, left.strides);
    position.resize(1 + spatialAxes, 0);
    return position;
  };
  Dims limits = left.shape;
  limits.resize(1 + spatialAxes, 0);
  writer.operand("left", left);
  writer.constant("spatialAxes", static_cast<int64_t>(spatialAxes));
  writer.addToConfig(writer.mapping("locateRow", 2, placeOf(corner)));
  writer.addToConfig(writer.mapping("locateDepth", 1, placeOf(tap)));
  writer.addToConfig(writer.mapping("limits", 0, limits));
}

KernelSpec mmaGemm(const plan::Step& step, const Tiling& tiling) {
  const plan::Product product = plan::productOf(step);
  plan::Operand right = step.operands[1];
  if (std::holds_alternative<ir::Conv>(step.primitive))
    right = {right.slot, right.offset, {1, product.columns, product.depth}, {0, product.depth, 1}};
  const int width = widestVector(step, 8);
  SourceWriter writer(step);
  describeProduct(writer, width);
  describeLeft(writer);
  writer.operand("right", right);
  writer.size("wholeDepth", product.depth);
  writer.flag("wholeChunks",
              sym::provablyMultiple(product.depth, chunkBytes / static_cast<int64_t>(sizeOf(step.typeOf(right)))));
  writer.flag("constantRight", step.slots[right.slot].isConstant);
  writer.constant("tileRows", tiling.rows);
  writer.constant("tileColumns", tiling.columns);
  writer.constant("warpRows", tiling.warpRows);
  writer.constant("warpColumns", tiling.warpColumns);
  writer.constant("rowBytes", tiling.rowBytes);
  writer.constant("stages", tiling.stages);
  const int pieceRegisters = std::clamp(loadedRegisters(step, width), 4, loadRegisters);
  writer.constant("piecesAhead", std::bit_floor<unsigned>(loadRegisters / pieceRegisters));
  KernelSpec& spec = writer.spec();
  spec.tasks = tileCount(step, tiling.rows, tiling.columns);
  spec.threads = tiling.threads();
  spec.sharedBytes = tiling.sharedBytes();
  return std::move(writer).finish("gemm_mma", "mmaGemm", tiling.threads());
}

double cost(const Problem& problem, const Tiling& tiling) {
  const double depthBytes =
      problem.size(plan::productOf(problem.step).depth) * static_cast<double>(sizeOf(problem.operandType()));
  const double steps = std::ceil(depthBytes / tiling.rowBytes);
  // With an A100's rates, a byte of depth is bound by the tensor cores, by shared memory or by L2.
  const double area = tiling.rows * tiling.columns;
  const double copied = tiling.rows + tiling.columns;
  const double shared = (area / tiling.warpRows + area / tiling.warpColumns + copied) / 128;
  const double byte = std::max({area / 2048, shared, copied / 32}) + 0.1 * shared;
  return MmaCost{.blocks = problem.size(tileCount(problem.step, tiling.rows, tiling.columns)),
                 .busy = steps * tiling.rowBytes * byte,
                 .idle = 1500 + steps * 60 + area / 8,
                 .threads = tiling.threads(),
                 .registers = tiling.warpRows * tiling.warpColumns / 32 + 96,
                 .sharedBytes = tiling.sharedBytes()}
      .on(problem.architecture);
}

}  // namespace

std::vector<Candidate> mmaGemmCandidates(const Problem& problem) {
  const plan::Step& step = problem.step;
  std::vector<Candidate> candidates;
  for (const Tiling& tiling : tilings) {
    if (tiling.sharedBytes() > problem.architecture.sharedBytes) continue;
    candidates.push_back({fmt::format("mma {}x{}/{}", tiling.rows, tiling.columns, tiling.stages),
                          cost(problem, tiling), [&step, tiling] { return mmaGemm(step, tiling); }});
  }
  return candidates;
}

}  // namespace tenon::cuda
