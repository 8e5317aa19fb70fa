// Lowers the nodes of one ONNX graph.
#pragma once

#include "lower/node.h"

namespace tenon::lower {

/// Returns the graph's outputs. `environment` holds its inputs and what it captures.
Values lowerGraph(const Graph& graph, Scope& scope, Environment environment, const Network& network);

}  // namespace tenon::lower
