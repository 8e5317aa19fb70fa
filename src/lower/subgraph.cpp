// Builds Loop primitives, finding which sizes their iterations change.
#include "lower/subgraph.h"

#include <algorithm>

#include "ir/query.h"

namespace tenon::lower {
namespace {

constexpr sym::Range anySize{0, INT32_MAX};

/// Gives a symbol to each size in `shapes` that is still the initial one, and that the body changes.
bool loosen(Scope& scope, const Values& initial, const Values& next, std::vector<Dims>& shapes) {
  bool loosened = false;
  for (size_t k = 0; k < initial.size(); ++k) {
    if (next[k].type() != initial[k].type() || next[k].rank() != initial[k].rank()) {
      fail("a carried value starts as {} {} and becomes {} {}, but must keep its type and rank",
           tenon::nameOf(initial[k].type()), sym::toString(initial[k].shape()), tenon::nameOf(next[k].type()),
           sym::toString(next[k].shape()));
    }
    for (size_t axis = 0; axis < shapes[k].size(); ++axis) {
      if (shapes[k][axis] != initial[k].size(axis) || shapes[k][axis] == next[k].size(axis)) continue;
      shapes[k][axis] = scope.freshSymbol(anySize);
      loosened = true;
    }
  }
  return loosened;
}

/// Respells the sizes that use the loop's own symbols, which move on after the last iteration, in ones that stay.
Value withLastingShape(Value value, int outerSymbols) {
  Dims shape = value.shape();
  for (Expr& size : shape) {
    if (size.symbolCount() <= outerSymbols) continue;
    const Value measured = iota(value.scope(), DataType::Int64, {1}, size);
    size = value.scope().freshSymbol(anySize);
    value.builder().bind(measured.node(), {size});
  }
  return view(value, shape, sym::indicesOf(shape));
}

}  // namespace

Value capture(Value outer, Scope& inner, std::vector<ir::Value>& inputs) {
  if (outer.isSequence()) {
    Values items;
    for (const Value& item : outer.items()) items.push_back(capture(item, inner, inputs));
    return Value::sequence(inner, items);
  }
  if (!outer.isTensor()) return Value::nothing(inner);
  // What needs no memory of the enclosing graph is made anew, so that it still folds.
  const ir::Viewed viewed = ir::peel(outer.node());
  if (const auto* formula = outer.node()->as<ir::Iota>())
    return iota(inner, outer.type(), outer.shape(), formula->formula);
  if (const auto* constant = viewed.base->as<ir::Constant>()) {
    return view({inner, inner.builder().constant(constant->tensor)}, outer.shape(), viewed.position);
  }
  inputs.push_back(outer.node());
  return {inner, inner.builder().input(outer.type(), outer.shape())};
}

Value Iteration::sliceOf(Value outer, size_t axis, std::optional<Value> position) {
  if (outer.size(axis) != 0) return take((*this)(outer), axis, position.value_or(number));
  // Such a loop never runs, but its body still decides the shapes of its results.
  return fill(number.scope(), outer.type(), 0, join({part(outer.shape(), 0, axis), part(outer.shape(), axis + 1)}));
}

Values iterate(Scope& scope, const Expr& limit, const Values& initial, const std::function<void(Iteration&)>& body) {
  // The number is a tensor rather than a symbol, so that every iteration can use the same launch list.
  Values first = initial;
  first.push_back(fill(scope, DataType::Int64, 0));
  std::vector<Dims> shapes;
  for (const Value& value : first) shapes.push_back(value.shape());
  const int outerSymbols = scope.symbols().count();

  while (true) {
    Scope inner = scope.branch();
    Values current;
    for (const Value& value : first)
      current.emplace_back(inner, inner.builder().input(value.type(), shapes[current.size()]));
    Iteration iteration{current.back(), {current.begin(), current.end() - 1}, {}, 1, nodesOf(first)};
    body(iteration);
    Values outputs = iteration.carried;
    outputs.push_back(iteration.number + 1);
    if (loosen(scope, first, outputs, shapes)) continue;

    for (const Value& value : iteration.stacked) outputs.push_back(withLastingShape(value, outerSymbols));
    const Expr most = max(limit, 0);
    const Expr count =
        iteration.proceeds == 1 ? most : scope.freshSymbol({0, std::clamp<int64_t>(most.range().max, 1, anySize.max)});
    const ir::Loop loop{most, iteration.proceeds, count, first.size(),
                        std::make_shared<const ir::Graph>(std::move(inner.builder()).finish(nodesOf(outputs)))};
    Values results;
    for (size_t k = 0; const ir::Value result : scope.builder().loop(loop, std::move(iteration.inputs))) {
      if (k < initial.size()) results.emplace_back(scope, result);
      if (k >= first.size()) {
        const Dims shape = join({{count}, outputs[k].shape()});
        const Dims at = sym::indicesOf(shape);
        results.push_back(view({scope, result}, shape,
                               {at[0], sym::offsetOf(part(at, 1), sym::rowMajorStrides(outputs[k].shape()))}));
      }
      ++k;
    }
    return results;
  }
}

}  // namespace tenon::lower
