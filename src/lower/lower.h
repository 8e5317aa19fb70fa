// Turns a network of ONNX operators into a graph of primitives.
#pragma once

#include "ir/graph.h"
#include "tenon/network.h"

namespace tenon::lower {

/// What an input's dimension must be, which the graph takes for granted.
struct InputDimension {
  /// A constant or a symbol. Dimensions that must be equal have the same symbol, and its range must be kept.
  sym::Expr size;
  /// If that is stricter than the model declares, the node and the rule that demand it.
  std::string reason;
};

struct Lowered {
  /// Its inputs and outputs are in the network's order.
  ir::Graph graph;
  std::vector<std::vector<InputDimension>> inputs;
  /// Symbols are numbered from zero in the order in which they get their values, those of the inputs first.
  int inputSymbolCount = 0;
  int symbolCount = 0;
};

/// Throws if the network is malformed, or lists every operator that Tenon lacks.
Lowered lower(const Network& network, const ir::ConstantEvaluator& evaluate);

}  // namespace tenon::lower
