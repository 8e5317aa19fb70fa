// Folding of primitives whose inputs are small constants, or integers known as formulas.
#pragma once

#include "ir/builder.h"

namespace tenon::ir {

/// Each returns null if it can't fold.
Value foldMap(Builder& builder, ScalarOp op, const std::vector<Value>& operands, DataType type);
Value foldConcat(Builder& builder, const std::vector<Value>& pieces, size_t axis, const Dims& shape);
Value foldGather(Builder& builder, Value data, const std::vector<Value>& positions);
Value foldReduce(Builder& builder, ScalarOp op, Value value, const Dims& shape);

}  // namespace tenon::ir
