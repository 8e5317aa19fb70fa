// Decides which values of a graph are stored, and groups all others into the regions that compute them.
#pragma once

#include <map>

#include "plan/backend.h"
#include "plan/layout.h"

namespace tenon::plan {

/// A tensor in a buffer.
struct Placement {
  size_t buffer;
  Layout layout;
};

/// What becomes one kernel.
struct Region {
  /// Writes the element of `value` at `position`, which is in terms of the region's axes.
  struct Store {
    ir::Value value;
    Dims position;
    Placement target;
  };

  Dims extents;
  uint64_t innerAxes = 0;
  /// Whether inner axes that no store uses are the contiguous ones of what is reduced.
  bool reducesRows = true;
  std::vector<Store> stores;
  /// The nodes that it computes rather than loads, Views and Iotas aside.
  std::vector<ir::Value> members;
  /// The heavy operation to which the rest is an epilogue, or a node that stands alone; and its result's axes in order.
  ir::Value anchor = nullptr;
  AxisOrder anchorOrder;
  /// Where it reads its anchor by pairs of columns: how many of them each position stands for. Otherwise zero.
  int pairedResults = 0;
  /// Regions run in the order of these node ids.
  size_t turn = 0;
  /// Whether it copies the node of its turn, and so comes after the region that stores that node.
  bool isCopy = false;
  bool isConstant = false;
  /// While grouping: whether it reads something that the nodes still to be visited come before.
  bool isPinned = false;
};

/// The axes of the epilogue of a region's anchor.
Dims epilogueExtents(const Region& region);
/// The region's indices in terms of those axes.
Dims epilogueIndices(const Region& region);

/// Where a region reads the input of a reduction whose result it needs at `position`.
Dims reducedPosition(const Region& region, ir::Value reduction, Dims position);

struct Grouping {
  /// In an order in which they can run.
  std::vector<Region> regions;
  /// By node id: where a stored value is.
  std::vector<std::optional<Placement>> placements;
  /// By node id: the inputs that a node reads straight from memory. directOperandCount says how many they are.
  std::map<size_t, std::vector<Placement>> operands;
};

/// `inputs` and `outputs` are the graph's dense buffers. New buffers are added to `buffers`.
Grouping group(const ir::Graph& graph, const Target& target, std::span<const size_t> inputs,
               std::span<const size_t> outputs, std::vector<Buffer>& buffers);

}  // namespace tenon::plan
