// Lowers the nodes of one ONNX graph.
#pragma once

#include "lower/node.h"

namespace tenon::lower {

/// Returns the graph's outputs. `environment` holds its inputs and what it captures.
Values lowerGraph(const Graph& graph, Scope& scope, Environment environment, const Network& network);

/// The same for a graph in an attribute of `node`, on these inputs. `import` brings in what it captures.
Values lowerBody(const Node& node, const Graph& body, Scope& scope, const Values& inputs,
                 const std::function<Value(Value)>& import);

}  // namespace tenon::lower
