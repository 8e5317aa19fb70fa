// Sends each step to its family of kernels.
#include "cuda/families.h"

#include <algorithm>

namespace tenon::cuda {
namespace {

/// A shorter sum, as in an outer product, is better done by the kernel that reads the result.
constexpr int64_t shortestProductDepth = 8;

}  // namespace

std::vector<Candidate> candidatesFor(const plan::Step& step, const Architecture& architecture,
                                     const sym::Bindings& sizes) {
  const auto family = std::holds_alternative<ir::Map>(step.primitive)         ? loopCandidates
                      : ir::Node{step.primitive}.standsAlone()                ? standaloneCandidates
                      : std::holds_alternative<ir::Attention>(step.primitive) ? attentionCandidates
                                                                              : gemmCandidates;
  std::vector<Candidate> candidates = family({step, architecture, sizes});
  std::ranges::stable_sort(candidates, {}, &Candidate::cost);
  return candidates;
}

KernelSpec generate(const plan::Step& step, const Architecture& architecture, const plan::Tactic& tactic) {
  const std::vector<Candidate> candidates = candidatesFor(step, architecture, {});
  const auto found = std::ranges::find(candidates, tactic, &Candidate::name);
  if (found == candidates.end()) fail("a {} kernel has no tactic '{}'", plan::kindOf(step), tactic);
  return found->generate();
}

plan::Target targetFor(const Architecture& architecture) {
  const auto runs = [architecture](const ir::Node& node) {
    if (node.is<ir::Conv>()) return runsConv(node, architecture);
    if (node.is<ir::Attention>()) return runsAttention(node);
    return node.inputs[0]->shape.back().range().max >= shortestProductDepth;
  };
  return {.narrowFloats = true,
          .mergeProducts = true,
          .pairedColumns = true,
          .updatesInPlace = true,
          .operandAlignment = 16,
          .cacheLine = 128,
          .weightRowGroup = 32,
          .runs = runs};
}

}  // namespace tenon::cuda
