// Model-local functions, which the reader replaces with their bodies.
#pragma once

#include "tenon/network.h"

namespace tenon::onnx {

/// Starts the name of an attribute whose value is the name of one of the caller's attributes.
inline constexpr char referenceMark = '@';

struct Function {
  Graph body;
  decltype(Node::attributes) defaults;
};

/// By domain and type.
using Functions = std::map<std::pair<std::string, std::string>, Function>;

/// A body's nodes and tensors are named after the call: "call#0/inner".
void inlineFunctions(Graph& graph, const Functions& functions);

}  // namespace tenon::onnx
