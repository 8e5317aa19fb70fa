// Finds the nodes that a graph's outputs need, and an order in which they can run.
#pragma once

#include "tenon/network.h"

namespace tenon::lower {

struct Schedule {
  /// In the graph's own order, as far as that is valid.
  std::vector<const tenon::Node*> nodes;
  /// The names that it reads and does not define, which an enclosing graph must.
  std::vector<std::string_view> captures;
};

/// Throws for a cycle, or a name that is defined twice.
Schedule scheduleOf(const Graph& graph);

/// The graphs among a node's attributes.
std::vector<const Graph*> subgraphsOf(const tenon::Node& node);

/// The names that a node reads: its inputs, and what its subgraphs capture. A name may repeat.
std::vector<std::string_view> namesReadBy(const tenon::Node& node);

}  // namespace tenon::lower
