// Convolution, for the operators that are built on it. Tensors are channels first, as in ONNX.
#pragma once

#include "lower/window.h"

namespace tenon::lower {

struct Convolution {
  Value filters;
  Window window;
};

/// Checks the operands against each other and the node's attributes, and places the window.
Convolution convolutionOf(const Node& node, Value image, Value filters);

/// Convolves as the node's attributes say, without a bias.
Value convolve(const Node& node, Value image, Value filters, DataType result);

/// Adds the input at `index`, which has a value for each channel, if the node has it.
Value addBias(const Node& node, size_t index, Value y);

}  // namespace tenon::lower
