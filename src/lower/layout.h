// Moving elements around: views, concatenation and gathering.
#pragma once

#include "lower/value.h"

namespace tenon::lower {

/// The dimensions from `first` to just before `last`, or to the end.
Dims part(const Dims& dims, size_t first, std::optional<size_t> last = {});
Dims join(std::initializer_list<Dims> parts);
Dims replaced(Dims dims, size_t axis, const Expr& size);
/// How many of start, start + step and so on come before `end`. The step may have either sign.
Expr stepsBetween(const Expr& start, const Expr& end, const Expr& step);

/// `position` is written in the indices of `shape`, and must be in range whenever the checks pass.
Value view(Value value, const Dims& shape, const Dims& position);
/// Gives `axis` another size; `source` maps each position along it to the one that is read.
Value remap(Value value, size_t axis, const Expr& size, const std::function<Expr(const Expr&)>& source);
/// The element counts must be known to be equal.
Value reshape(Value value, const Dims& shape);
inline Value flatten(Value value) { return reshape(value, {value.count()}); }
Value transpose(Value value, const Axes& order);
Value moveAxis(Value value, size_t from, size_t to);
Value slice(Value value, size_t axis, const Expr& start, const Expr& length, const Expr& step = 1);
/// One position along `axis`, without that axis.
Value pick(Value value, size_t axis, const Expr& position);
Value insertAxis(Value value, size_t axis);
/// Repeats the value to fill `shape`, in which its own axes start at `firstAxis`.
Value spread(Value value, const Dims& shape, size_t firstAxis);

/// Requires the value to have that shape, and spells its sizes that way. `what` names it in the error.
Value conform(Value value, const Dims& shape, std::string_view what);
/// Requires one element, and returns it at rank zero.
Value scalarOf(Value value, std::string_view what);

Value concat(const Values& pieces, size_t axis);
/// Adds `before` and `after` copies of a scalar along `axis`.
Value pad(Value value, size_t axis, const Expr& before, const Expr& after, Value filler);

/// The elements of `data` at the given int64 positions, one tensor of the result's shape for each of its axes.
Value gather(Value data, const Values& positions);
/// Replaces `axis` with the axes of the int64 `indices`, which are not negative.
Value take(Value data, size_t axis, Value indices);
/// As take, but each of `indices`, which has the result's shape, picks a single element.
Value takeAlong(Value data, size_t axis, Value indices);
/// The positions at which a mask of rank 1 is true.
Value positionsOfTrue(Value mask);
/// As ir::Scatter, for any type.
Value scatterRows(Value data, Value rows, Value updates, std::optional<ScalarOp> op = {});
/// As ir::Scan, for any type and axis.
Value runningTotals(Value value, size_t axis, ir::Scan::Kind kind);
/// As ir::Sort, for any type and axis.
Value sortedPositions(Value keys, size_t axis, bool descending = false);
/// As int64, with the negative ones counted back from `size`.
Value wrapIndices(Value indices, const Expr& size);

}  // namespace tenon::lower
