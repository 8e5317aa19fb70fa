// Small graphs that become one heavy kernel each, with their results from plain loops.
#pragma once

#include "ir/graph.h"

namespace tenon::cuda {

struct KernelCase {
  std::string name;
  ir::Graph graph;
  sym::Bindings sizes;
  std::vector<Tensor> inputs;
  std::vector<double> expected;
  /// Of each element, relative to its size plus the typical size.
  double tolerance;
};

std::vector<KernelCase> productCases();
std::vector<KernelCase> convolutionCases();
std::vector<KernelCase> attentionCases();
std::vector<KernelCase> loopCases();
std::vector<KernelCase> standaloneCases();

}  // namespace tenon::cuda
