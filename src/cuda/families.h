// The families of kernels. Each lists the ways in which it can run a step, which may be none.
#pragma once

#include "cuda/source_writer.h"

namespace tenon::cuda {

/// The cost of a kernel without tensor cores beside those with them.
inline constexpr double lastResort = 1e30;

/// A step at the sizes for which costs are estimated.
struct Problem {
  /// At least one, and one where the expression has a symbol with no value.
  double size(const Expr& expr) const {
    return static_cast<size_t>(expr.symbolCount()) > sizes.size()
               ? 1
               : std::max(static_cast<double>(expr.evaluate(sizes)), 1.0);
  }
  DataType operandType() const { return step.typeOf(step.operands[0]); }

  const plan::Step& step;
  const Architecture& architecture;
  const sym::Bindings& sizes;
};

std::vector<Candidate> loopCandidates(const Problem& problem);
std::vector<Candidate> standaloneCandidates(const Problem& problem);
std::vector<Candidate> gemmCandidates(const Problem& problem);
std::vector<Candidate> attentionCandidates(const Problem& problem);
/// Those of the last two that use mma.sync, for types and head sizes that tensor cores take.
std::vector<Candidate> mmaGemmCandidates(const Problem& problem);
std::vector<Candidate> mmaAttentionCandidates(const Problem& problem);

inline bool usesTensorCores(DataType type, const Architecture& architecture) {
  return isNarrowFloat(type) || (type == DataType::Float32 && architecture.tf32);
}

/// What all kernels of a family have in their Config and Program. The epilogue takes `width` results at once.
void describeProduct(SourceWriter& writer, int width);
void describeAttention(SourceWriter& writer, int width, int tileQueries);
/// The tiles of that size in a product's result.
Expr tileCount(const plan::Step& step, int rows, int columns);

bool runsConv(const ir::Node& conv, const Architecture& architecture);
bool runsAttention(const ir::Node& attention);

}  // namespace tenon::cuda
