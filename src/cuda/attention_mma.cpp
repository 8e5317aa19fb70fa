// Generates the kernels of attention_mma.cuh.
#include "cuda/ampere.h"

namespace tenon::cuda {
namespace {

constexpr int warps = 4;
/// What a thread may fill with queries, scores and sums. The rest is for addresses, operands and the running softmax.
constexpr int tileRegisters = 180;

struct Tiling {
  int queries() const { return warps * slabs * 16; }

  /// Of 16 queries, in each warp.
  int slabs;
  int keys;
};

/// The bytes of one head of an operand, rounded up to the two chunks that a product sums over.
int rowBytes(const plan::Step& step, size_t operand) {
  const plan::Operand& heads = step.operands[operand];
  const auto bytes = static_cast<int>(heads.shape[3].offset() * sizeOf(step.typeOf(heads)));
  return (bytes + 2 * chunkBytes - 1) / (2 * chunkBytes) * (2 * chunkBytes);
}

int pitchOf(const plan::Step& step, size_t operand) { return rowBytes(step, operand) + chunkBytes; }
int sharedBytes(const plan::Step& step, const Tiling& tiling) {
  return tiling.keys * (pitchOf(step, 1) + pitchOf(step, 2));
}

int registersOf(const plan::Step& step, const Tiling& tiling) {
  const int scores = tiling.keys / 2;
  const int bias = std::get<ir::Attention>(step.primitive).biased ? scores : 0;
  return tiling.slabs * (rowBytes(step, 0) / 8 + scores + static_cast<int>(step.shape[3].offset()) / 2) + bias;
}

KernelSpec mmaAttention(const plan::Step& step, const Tiling& tiling) {
  SourceWriter writer(step);
  describeAttention(writer, 8, tiling.queries());
  writer.operand("key", step.operands[1]);
  writer.operand("value", step.operands[2]);
  writer.constant("slabs", tiling.slabs);
  writer.constant("tileKeys", tiling.keys);
  writer.constant("keyPitch", pitchOf(step, 1));
  writer.constant("valuePitch", pitchOf(step, 2));
  writer.spec().threads = warps * 32;
  writer.spec().sharedBytes = sharedBytes(step, tiling);
  return std::move(writer).finish("attention_mma", "mmaAttention", warps * 32);
}

double cost(const Problem& problem, const Tiling& tiling) {
  const plan::Step& step = problem.step;
  const double tiles = std::ceil(problem.size(step.operands[1].shape[1]) / tiling.keys);
  // With an A100's rates. Every warp reads the whole tile from shared memory, however many queries it has.
  const double bytes = tiling.keys * (rowBytes(step, 1) + rowBytes(step, 2));
  const double products = bytes * tiling.queries() / 2048;
  const double reads = bytes * (warps + 1) / 128;
  const double softmax = tiling.slabs * (tiling.keys * 3.0 + 100);
  return MmaCost{.blocks = problem.size(step.shape[0] * step.shape[2] * sym::ceilDiv(step.shape[1], tiling.queries())),
                 .busy = tiles * (std::max(products, reads) + softmax / 2),
                 .idle = 2000 + tiles * (200 + softmax),
                 .threads = warps * 32,
                 .registers = registersOf(step, tiling) + 256 - tileRegisters,
                 .sharedBytes = sharedBytes(step, tiling)}
      .on(problem.architecture);
}

}  // namespace

std::vector<Candidate> mmaAttentionCandidates(const Problem& problem) {
  const plan::Step& step = problem.step;
  std::vector<Candidate> candidates;
  for (const Tiling tiling : {Tiling{1, 32}, {1, 64}, {2, 32}, {2, 64}}) {
    if (registersOf(step, tiling) > tileRegisters || sharedBytes(step, tiling) > problem.architecture.sharedBytes)
      continue;
    candidates.push_back({fmt::format("mma {}x{}", tiling.queries(), tiling.keys), cost(problem, tiling),
                          [&step, tiling] { return mmaAttention(step, tiling); }});
  }
  return candidates;
}

}  // namespace tenon::cuda
