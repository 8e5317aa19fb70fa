// The path from a network to a plan, which both a build and a load take.
#pragma once

#include "lower/lower.h"
#include "plan/backend.h"

namespace tenon::engine {

/// Computes a constant on the CPU back end.
Tensor evaluateConstant(ir::Value value);

plan::Plan makePlan(const ir::Graph& lowered, Precision precision, const plan::Target& target);

}  // namespace tenon::engine
