// Turns a graph whose Norms have been decomposed into a plan.
#pragma once

#include "plan/backend.h"

namespace tenon::plan {

Plan fuse(const ir::Graph& graph, const Target& target);

}  // namespace tenon::plan
