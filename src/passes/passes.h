// The graph-to-graph rewrites, in the order in which they run. Each reaches into the branches of an If.
#pragma once

#include "ir/graph.h"

namespace tenon::passes {

/// Turns layer and RMS norms that are spelled out as arithmetic into Norm.
ir::Graph recogniseNorms(const ir::Graph& graph);

/// Turns softmax(q k) v, with its scales and masks, into Attention.
ir::Graph recogniseAttention(const ir::Graph& graph);

/// Joins three or more products of one input with constant weights, such as Q, K and V, into one.
ir::Graph mergeProducts(const ir::Graph& graph);

/// Joins the two products of a gated activation into one, with their columns interleaved.
ir::Graph pairGates(const ir::Graph& graph);

/// Rewrites a rotary embedding between a product and an Attention so that it mixes only neighbouring columns.
ir::Graph pairRotations(const ir::Graph& graph);

/// Has the heavy operations of an FP32 graph read `narrow`, a 16-bit float type, wherever that is safe. They still
/// produce FP32, and everything between them stays FP32.
ir::Graph narrowOperands(const ir::Graph& graph, DataType narrow, const ir::ConstantEvaluator& evaluate);

/// Whether a 16-bit type keeps the magnitudes of these FP32 weights.
bool survivesNarrowing(const Tensor& weights, DataType narrow);

/// Has heavy operations read FP32 in place of 16-bit floats.
ir::Graph widenOperands(const ir::Graph& graph);

/// Spells out each Norm, and each heavy operation that a back end does not run. Gives each MatMul rank 3.
ir::Graph decompose(const ir::Graph& graph, const std::function<bool(const ir::Node&)>& runs);

}  // namespace tenon::passes
