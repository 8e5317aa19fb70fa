// The layouts in which kernels can read their operands.
#pragma once

#include "plan/backend.h"
#include "plan/layout.h"

namespace tenon::plan {

/// How many of the node's first inputs it reads straight from memory.
size_t directOperandCount(const ir::Node& node);

/// Whether the node can read that input in that layout.
bool isReadable(const ir::Node& node, size_t input, const Layout& layout, const Target& target);

/// The row-major shape, padding included, of a copy of that input which the node can read.
Dims readableShape(const ir::Node& node, size_t input, const Target& target);

}  // namespace tenon::plan
