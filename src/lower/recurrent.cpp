// Layers that carry a state from token to token: RNN, GRU, LSTM and linear attention.
#include <algorithm>
#include <array>

#include "lower/matrix.h"
#include "lower/operators.h"
#include "lower/subgraph.h"

namespace tenon::lower {
namespace {

using Activation = std::function<Value(Value)>;
using Names = std::vector<std::string>;

Activation activationOf(const Node& node, const std::string& name, const Attributes& parameters) {
  if (name != "Affine" && name != "ScaledTanh") {
    return [&node, name, parameters](Value x) { return lowerAs(node, name, {x}, parameters).front(); };
  }
  const auto parameter = [&](const char* key, float fallback) {
    return parameters.contains(key) ? std::get<float>(parameters.at(key)) : fallback;
  };
  if (name == "Affine") return [a = parameter("alpha", 1), b = parameter("beta", 0)](Value x) { return a * x + b; };
  return [a = parameter("alpha", 1), b = parameter("beta", 1)](Value x) { return a * tanh(b * x); };
}

/// Those of all directions. Each takes the next alpha and the next beta only if it has a use for them.
std::vector<Activation> activationsOf(const Node& node, const Names& defaults, int64_t directions) {
  static const std::map<std::string, size_t> parameterCounts{
      {"Relu", 0},     {"Tanh", 0},       {"Sigmoid", 0},         {"Softsign", 0},
      {"Softplus", 0}, {"LeakyRelu", 1},  {"ThresholdedRelu", 1}, {"Elu", 1},
      {"Affine", 2},   {"ScaledTanh", 2}, {"HardSigmoid", 2}};
  Names names;
  for (int64_t k = 0; k < directions; ++k) names.insert(names.end(), defaults.begin(), defaults.end());
  if (node.has("activations")) {
    const auto* given = std::get_if<Names>(&node.source().attributes.at("activations"));
    if (given == nullptr || given->size() < names.size()) fail("'activations' must list {} functions", names.size());
    names = *given;
  }
  std::vector<Activation> activations;
  std::array<size_t, 2> used{};
  for (const std::string& name : names) {
    if (!parameterCounts.contains(name)) fail("'{}' is not one of ONNX's activations", name);
    Attributes parameters;
    for (size_t k = 0; k < parameterCounts.at(name); ++k) {
      const std::string key = k == 0 ? "alpha" : "beta";
      const std::string list = "activation_" + key;
      if (node.has(list) && used.at(k) < node.reals(list).size()) parameters[key] = node.reals(list)[used.at(k)++];
    }
    activations.push_back(activationOf(node, name, parameters));
  }
  return activations;
}

/// One direction of a layer, inside its loop.
struct Cell {
  Value gate(Value gates, int64_t first, int64_t count = 1) const {
    return slice(gates, gates.rank() - 1, first * hidden, count * hidden);
  }

  Value recur(Value state, int64_t first, int64_t count) const {
    return matMul(state, gate(transposed(weights), first, count)) + gate(bias, first, count);
  }

  Value activate(size_t which, Value x) const {
    return activations[which](node.has("clip") ? clamp(x, -node.real("clip"), node.real("clip")) : x);
  }

  const Node& node;
  Expr hidden;
  /// The input's share of every gate.
  Value given;
  /// Those of the state.
  Value weights;
  Value bias;
  Value peepholes;
  std::span<const Activation> activations;
};

Values plainStep(const Cell& cell, const Values& states) {
  return {cell.activate(0, cell.given + cell.recur(states[0], 0, 1))};
}

Values gruStep(const Cell& cell, const Values& states) {
  const Value h = states[0];
  const Value gates = cell.activate(0, cell.gate(cell.given, 0, 2) + cell.recur(h, 0, 2));
  const Value keep = cell.gate(gates, 0);
  const Value reset = cell.gate(gates, 1);
  const Value past = cell.node.flag("linear_before_reset") ? reset * cell.recur(h, 2, 1) : cell.recur(reset * h, 2, 1);
  return {(1 - keep) * cell.activate(1, cell.gate(cell.given, 2) + past) + keep * h};
}

Values lstmStep(const Cell& cell, const Values& states) {
  const Value gates = cell.given + cell.recur(states[0], 0, 4);
  const auto opening = [&](int64_t which, Value memory) {
    const Value gate = cell.gate(gates, which);
    return cell.activate(0, cell.node.hasInput(7) ? gate + cell.gate(cell.peepholes, which) * memory : gate);
  };
  const Value admit = opening(0, states[1]);
  const Value retain = cell.node.flag("input_forget") ? 1 - admit : opening(2, states[1]);
  const Value memory = retain * states[1] + admit * cell.activate(1, cell.gate(gates, 3));
  return {opening(1, memory) * cell.activations[2](memory), memory};
}

struct Layer {
  int64_t gates;
  size_t states;
  Names activations;
  Values (*step)(const Cell&, const Values& states);
};

Values recurrent(const Node& node, const Layer& layer) {
  Scope& scope = node.scope();
  const bool batchFirst = node.flag("layout");
  const auto swapped = [&](Value value) { return batchFirst ? moveAxis(value, 0, 1) : value; };
  const std::string_view way = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const std::vector<Activation> activations = activationsOf(node, layer.activations, directions);
  const Value x = swapped(widen(node.input(0, 3, 3)));
  const Expr& steps = x.size(0);
  const Expr hidden = node.has("hidden_size") ? node.positive("hidden_size") : node.input(2, 3, 3).size(2);
  const Expr width = hidden * layer.gates;
  const Value lengths = node.hasInput(4)
                            ? conform(cast(node.input(4), DataType::Int64), {x.size(1)}, "the sequence lengths")
                            : iota(scope, DataType::Int64, {x.size(1)}, steps);

  std::vector<Values> pieces(1 + layer.states);
  for (int64_t direction = 0; direction < directions; ++direction) {
    const auto operand = [&](size_t index, const Dims& shape) {
      if (!node.hasInput(index)) return fill(scope, x.type(), 0, shape);
      const Value all = index == 5 || index == 6 ? swapped(node.input(index, 3, 3)) : node.input(index);
      return pick(conform(widen(all), join({{directions}, shape}), fmt::format("input {}", index)), 0, direction);
    };
    const bool backward = way == "reverse" || direction == 1;
    const Value biases = operand(3, {2 * width});
    const Value given = matMul(x, transposed(operand(1, {width, x.size(2)}))) + slice(biases, 0, 0, width);
    Values initial;
    for (size_t k = 0; k < layer.states; ++k) initial.push_back(operand(5 + k, {x.size(1), hidden}));

    const Values results = iterate(scope, steps, initial, [&](Iteration& iteration) {
      const Value time = backward ? (steps - 1) - iteration.number : iteration.number;
      const Cell cell{node,
                      hidden,
                      iteration.sliceOf(given, 0, time),
                      iteration(operand(2, {width, hidden})),
                      iteration(slice(biases, 0, width, width)),
                      iteration(operand(7, {3 * hidden})),
                      std::span(activations).subspan(static_cast<size_t>(direction) * layer.activations.size())};
      const Values next = layer.step(cell, iteration.carried);
      const Value isActive =
          node.hasInput(4) ? insertAxis(less(time, iteration(lengths)), 1) : fill(time.scope(), DataType::Bool, 1);
      for (size_t k = 0; k < next.size(); ++k) iteration.carried[k] = select(isActive, next[k], iteration.carried[k]);
      iteration.stacked = {select(isActive, next[0], 0)};
    });
    pieces[0].push_back(insertAxis(backward ? slice(results.back(), 0, steps - 1, steps, -1) : results.back(), 1));
    for (size_t k = 0; k < layer.states; ++k) pieces[1 + k].push_back(insertAxis(results[k], 0));
  }

  Values outputs{batchFirst ? moveAxis(concat(pieces[0], 1), 2, 0) : concat(pieces[0], 1)};
  for (size_t k = 0; k < layer.states; ++k) outputs.push_back(swapped(concat(pieces[1 + k], 0)));
  for (Value& output : outputs) output = cast(output, node.input(0).type());
  return outputs;
}

Values linearAttention(Node& node) {
  const std::string_view rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t queryHeads = node.positive("q_num_heads");
  const int64_t keyHeads = node.positive("kv_num_heads");
  const int64_t heads = node.integer("v_num_heads", 0) == 0 ? keyHeads : node.positive("v_num_heads");
  const int64_t outputHeads = std::max(queryHeads, heads);
  const Dims tokens = part(node.input(0, 3, 3).shape(), 0, 2);

  const auto shared = [&](Value x, size_t axis, int64_t count) {
    const Expr sharing = node.divide(count, x.size(axis), "the number of heads");
    return remap(x, axis, count, [&](const Expr& head) { return floorDiv(head, sharing); });
  };
  const auto packed = [&](size_t index) {
    const Value x = cast(node.input(index, 3, 3), DataType::Float32);
    return conform(x, join({tokens, {x.size(2)}}), fmt::format("input {}", index));
  };
  const auto split = [&](size_t index, int64_t count) {
    return reshape(packed(index),
                   join({tokens, {count, node.divide(node.input(index, 3, 3).size(2), count, "the hidden size")}}));
  };
  const Value q = shared(split(0, queryHeads), 2, outputHeads);
  const Value k = shared(conform(split(1, keyHeads), replaced(q.shape(), 2, keyHeads), "the keys"), 2, heads);
  const Value v = split(2, heads);
  const Dims shape{tokens[0], heads, k.size(3), v.size(3)};
  const Value past = node.hasInput(3) ? conform(cast(node.input(3), DataType::Float32), shape, "the past state")
                                      : fill(node.scope(), DataType::Float32, 0, shape);

  const Values results = iterate(node.scope(), tokens[1], {past}, [&](Iteration& iteration) {
    const auto current = [&](Value all, size_t newAxis) { return insertAxis(iteration.sliceOf(all, 1), newAxis); };
    Value& state = iteration.carried[0];
    const Value key = current(k, 3);
    Value update = current(v, 2);
    if (rule.starts_with("gated")) state = state * broadcastTo(exp(current(split(4, heads), 3)), shape);
    if (rule.ends_with("delta"))
      update = broadcastTo(current(insertAxis(packed(5), 3), 3), update.shape()) * (update - sum(state * key, {2}));
    state = state + key * update;
    iteration.stacked = {sum(current(q, 3) * shared(state, 1, outputHeads), {2})};
    if (node.hasOutput(2)) iteration.stacked.push_back(state);
  });

  const Value y = reshape(moveAxis(results[1], 0, 1), join({tokens, {outputHeads * v.size(3)}}));
  const Value scaled =
      node.real("scale", 0) != 0 ? y * node.real("scale") : y / sqrt(iota(node.scope(), y.type(), {}, k.size(3)));
  const DataType stateType = node.input(node.hasInput(3) ? 3 : 0).type();
  return {cast(scaled, node.input(0).type()), cast(results[0], stateType),
          cast(moveAxis(results.back(), 0, 1), stateType)};
}

}  // namespace

Operators recurrentOperators() {
  return {
      {"GRU", "float same same same? index? same?",
       [](Node& node) {
         return recurrent(node, {3, 1, {"Sigmoid", "Tanh"}, gruStep});
       }},
      {"LSTM", "float same same same? index? same? same? same?",
       [](Node& node) {
         return recurrent(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstmStep});
       }},
      {"LinearAttention", "float same same float? float? float?", linearAttention, Precision::AsGiven,
       "Takes one token at a time"},
      {"RNN", "float same same same? index? same?",
       [](Node& node) {
         return recurrent(node, {1, 1, {"Tanh"}, plainStep});
       }},
  };
}

}  // namespace tenon::lower
