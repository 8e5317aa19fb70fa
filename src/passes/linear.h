// Matching a product with constant weights, and the bias after it.
#pragma once

#include "passes/rewriter.h"

namespace tenon::passes {

/// Whether it is a product of rows that are computed at run time with one constant matrix.
bool isLinear(Value node);

struct Linear {
  /// The bias as a new vector, of zeros if there is none.
  Value biasRow(Rewriter& rewriter) const;

  Value product;
  /// The product, or its sum with the bias.
  Value end;
  Value bias = nullptr;
};

/// Matches a linear product, or the sum of one, perhaps with its rows regrouped, and a constant for each column.
std::optional<Linear> matchLinear(Value end);

}  // namespace tenon::passes
