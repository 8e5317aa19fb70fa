// Loop and Scan, which repeat a graph.
#include <algorithm>

#include "lower/graph.h"
#include "lower/operators.h"
#include "lower/subgraph.h"

namespace tenon::lower {
namespace {

/// The most iterations of a loop that carries a sequence, each of which is lowered on its own.
constexpr int64_t mostUnrolled = 1024;

Values between(const Values& values, size_t first, size_t last) {
  return {values.begin() + static_cast<ptrdiff_t>(first), values.begin() + static_cast<ptrdiff_t>(last)};
}

Expr integerOf(Value value, std::string_view what) {
  return value.scope().integersOf(scalarOf(value, what).node()).front();
}

/// Lowers a Loop's body once.
void advance(const Node& node, Iteration& iteration, const std::function<Value(Value)>& import) {
  const Graph& body = node.graph("body");
  const size_t carried = iteration.carried.size();
  if (body.outputs.size() <= carried) fail("its body must have at least {} outputs", carried + 1);
  Scope& scope = iteration.number.scope();
  Values inputs{iteration.number, fill(scope, DataType::Bool, 1)};
  std::ranges::copy(iteration.carried, std::back_inserter(inputs));
  const Values outputs = lowerBody(node, body, scope, inputs, import);
  iteration.carried = between(outputs, 1, 1 + carried);
  iteration.stacked = between(outputs, 1 + carried, outputs.size());
  if (node.hasInput(1)) iteration.proceeds = integerOf(cast(outputs[0], DataType::Bool), "the condition");
}

Values unrolled(const Node& node, const Expr& limit, Values carried) {
  const auto refuse = [] {
    fail(
        "a loop that carries a sequence or an optional must run from 1 to {} times, however many is known when the "
        "engine is built",
        mostUnrolled);
  };
  if (limit.constant().value_or(0) < 1) refuse();
  std::vector<Values> stacks;
  Expr proceeds = 1;
  for (int64_t number = 0; number < limit.offset() && proceeds != 0; ++number) {
    if (number == mostUnrolled || proceeds != 1) refuse();
    Iteration iteration{iota(node.scope(), DataType::Int64, {}, number), carried, {}, 1, {}};
    advance(node, iteration, std::identity());
    carried = iteration.carried;
    proceeds = iteration.proceeds;
    stacks.resize(iteration.stacked.size());
    for (size_t k = 0; k < stacks.size(); ++k) stacks[k].push_back(insertAxis(iteration.stacked[k], 0));
  }
  for (const Values& stack : stacks) carried.push_back(concat(stack, 0));
  return carried;
}

Values loop(Node& node) {
  Expr limit = node.hasInput(0) ? integerOf(node.input(0), "the trip count") : saturation;
  if (node.hasInput(1)) limit = limit * integerOf(node.input(1), "the condition");
  Values initial;
  for (size_t index = 2; index < node.source().inputs.size(); ++index) initial.push_back(node.input(index));
  if (!std::ranges::all_of(initial, &Value::isTensor)) return unrolled(node, limit, initial);
  return iterate(node.scope(), limit, initial, [&](Iteration& iteration) {
    advance(node, iteration, std::ref(iteration));
    if (!node.hasInput(0) && iteration.proceeds == 1) fail("it has no trip count, and no condition that could end it");
  });
}

Value reversedIf(bool reverses, Value value) {
  return reverses ? slice(value, 0, value.size(0) - 1, value.size(0), -1) : value;
}

/// A Scan as opset 9 has it. `import` brings a value of the node's scope into that of the inputs.
Values scanOver(const Node& node, const Values& inputs, const std::function<Value(Value)>& import) {
  const Graph& body = node.graph("body");
  const auto scanned = static_cast<size_t>(node.positive("num_scan_inputs"));
  if (scanned > inputs.size()) fail("it has {} inputs, so it cannot scan {}", inputs.size(), scanned);
  const size_t states = inputs.size() - scanned;
  if (body.outputs.size() < states) fail("its body must have at least {} outputs", states);
  const auto listed = [&](std::string_view name, size_t count, size_t k) {
    const Shape list = node.list(name, Shape(count, 0));
    if (list.size() != count) fail("'{}' must have {} values, not {}", name, count, list.size());
    return list[k];
  };

  Values sources;
  for (size_t k = 0; k < scanned; ++k) {
    const Value given = inputs[states + k];
    Value source = moveAxis(given, normalizeAxis(listed("scan_input_axes", scanned, k), given.rank()), 0);
    if (k > 0) source = conform(source, replaced(source.shape(), 0, sources[0].size(0)), "a scanned input");
    sources.push_back(
        reversedIf(listed(node.opset() < 9 ? "directions" : "scan_input_directions", scanned, k) != 0, source));
  }
  Values results =
      iterate(sources[0].scope(), sources[0].size(0), between(inputs, 0, states), [&](Iteration& iteration) {
        Values arguments = iteration.carried;
        for (const Value& source : sources) arguments.push_back(iteration.sliceOf(source, 0));
        const Values outputs = lowerBody(node, body, iteration.number.scope(), arguments,
                                         [&](Value outer) { return iteration(import(outer)); });
        // A Scan's state keeps its shape.
        for (size_t k = 0; k < states; ++k)
          iteration.carried[k] = conform(outputs[k], arguments[k].shape(), "the next state");
        iteration.stacked = between(outputs, states, outputs.size());
      });
  for (size_t k = 0, count = results.size() - states; k < count; ++k) {
    const Value ordered = reversedIf(listed("scan_output_directions", count, k) != 0, results[states + k]);
    results[states + k] = moveAxis(ordered, 0, normalizeAxis(listed("scan_output_axes", count, k), ordered.rank()));
  }
  return results;
}

Values scan(Node& node) {
  if (node.opset() >= 9) return scanOver(node, node.inputs(), std::identity());
  if (node.hasInput(0)) fail("the sequence lengths of opset 8 are not supported");
  return iterate(node.scope(), node.input(1, 1).size(0), {}, [&](Iteration& batch) {
    Values inputs;
    for (size_t index = 1; index < node.source().inputs.size(); ++index)
      inputs.push_back(batch.sliceOf(node.input(index, 1), 0));
    batch.stacked = scanOver(node, inputs, std::ref(batch));
  });
}

}  // namespace

Operators loopOperators() {
  using enum Precision;
  return {
      {"Loop", "index? bool? value*", loop, AsGiven,
       "Carried tensors may change size but not rank; a carried sequence needs a fixed trip count"},
      {"Scan", "any? any*", scan, AsGiven, "Not opset 8's sequence lengths"},
  };
}

}  // namespace tenon::lower
