// Graphs inside a graph: passing values into one, and repeating one as a loop.
#pragma once

#include "lower/layout.h"

namespace tenon::lower {

/// An enclosing graph's value as `inner` sees it. What has to be passed in memory is added to `inputs`.
Value capture(Value outer, Scope& inner, std::vector<ir::Value>& inputs);

/// One iteration of a loop, while it is lowered. Its values belong to a scope of their own.
struct Iteration {
  /// Makes a value from outside the loop usable inside it.
  Value operator()(Value outer) { return capture(outer, number.scope(), inputs); }
  /// One slice of a value from outside, without the axis: that at `position`, or else at the iteration's number.
  Value sliceOf(Value outer, size_t axis, std::optional<Value> position = {});

  /// An int64 that counts from zero.
  Value number;
  /// What the iteration starts from. The body replaces them with what the next one does, in shapes that may differ.
  Values carried;
  /// The body adds what is to be collected from every iteration.
  Values stacked;
  /// The body may set whether another iteration is wanted.
  Expr proceeds;
  std::vector<ir::Value> inputs;
};

/// Runs the body up to `limit` times. Returns the last carried values, then the stacked ones with a new first axis.
/// The body is lowered again if it turns out to change a shape.
Values iterate(Scope& scope, const Expr& limit, const Values& initial, const std::function<void(Iteration&)>& body);

}  // namespace tenon::lower
