// How much a step has to do at given sizes.
#pragma once

#include "plan/plan.h"

namespace tenon::plan {

/// A MatMul or a Conv as `batch` products of [rows, depth] with [columns, depth].
struct Product {
  Expr batch;
  Expr rows;
  Expr columns;
  Expr depth;
};

Product productOf(const Step& step);

/// The positions at which the step's program runs: the size by which tactics are looked up.
int64_t positionCount(const Step& step, const sym::Bindings& sizes);

struct Work {
  double flops = 0;
  /// Each tensor counts once.
  double bytes = 0;
  /// Such as "197x2304x768 float16".
  std::string problem;
};

Work workOf(const Step& step, const sym::Bindings& sizes);

}  // namespace tenon::plan
