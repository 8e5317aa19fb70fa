// The operators that ONNX Runtime's optimizer leaves in a model, in terms of the standard ones.
#include "lower/matrix.h"
#include "lower/operators.h"

namespace tenon::lower {
namespace {

Value plusInput(Value x, const Node& node, size_t index) {
  return node.hasInput(index) ? x + widen(node.input(index)) : x;
}

/// Refuses the options that Tenon lacks, rather than ignore them.
void expectUnused(const Node& node, std::initializer_list<size_t> inputs,
                  std::initializer_list<std::string_view> flags = {}) {
  for (const size_t index : inputs) {
    if (node.hasInput(index)) fail("its input {} ('{}') is not supported", index, node.source().inputs[index]);
  }
  for (const std::string_view flag : flags) {
    if (node.flag(flag)) fail("its attribute '{}' is not supported", flag);
  }
}

Value gelu(const Node& node, const std::string& approximation) {
  return lowerAs(node, "Gelu", {plusInput(node.input(0), node, 1)}, {{"approximate", approximation}}).front();
}

Value quickGelu(Node& node) { return node.input(0) * sigmoid(node.input(0) * node.real("alpha", 1.702F)); }

Value fusedMatMul(Node& node) {
  const auto operand = [&](size_t index, std::string_view batchFlag, std::string_view flag) {
    Value x = node.input(index, 1);
    if (x.rank() > 2 && node.flag(batchFlag)) x = moveAxis(x, 0, x.rank() - 2);
    return x.rank() > 1 && node.flag(flag) ? transposed(x) : x;
  };
  const DataType type = node.input(0).type();
  const Value product =
      matMul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB"), computedType(type));
  return cast(product * node.real("alpha", 1), type);
}

Value simplifiedNorm(Node& node) {
  return lowerAs(node, "RMSNormalization", {node.input(0), node.input(1)}, node.source().attributes).front();
}

/// The second and third outputs are statistics for training.
Values skipNorm(const Node& node, ir::Norm::Kind kind) {
  if (node.hasOutput(1) || node.hasOutput(2)) fail("its statistics for training are not supported");
  const bool shifts = kind == ir::Norm::Kind::Layer;
  const Value total = plusInput(widen(node.input(0, 1)) + widen(node.input(1)), node, shifts ? 4 : 3);
  const Value y = normalize(total, kind, {total.rank() - 1}, node.real("epsilon", 1e-12F)) * widen(node.input(2));
  const Value sum = cast(total, node.input(0).type());
  return {cast(shifts ? plusInput(y, node, 3) : y, sum.type()), sum, sum, sum};
}

Values embedAndNormalize(Node& node) {
  const Value ids = node.input(0, 2, 2);
  const auto rows = [&](size_t table, Value indices) {
    return widen(take(node.input(table, 2, 2), 0, cast(indices, DataType::Int64)));
  };
  Value total =
      rows(2, ids) + rows(3, node.hasInput(8) ? node.input(8, 2, 2) : positions(node.scope(), ids.shape(), 1));
  if (node.hasInput(1)) total = total + rows(4, node.input(1, 2, 2));
  const Value y = normalize(total, ir::Norm::Kind::Layer, {2}, node.real("epsilon", 1e-12F)) * widen(node.input(5));
  const Value mask = node.hasInput(7) ? cast(node.input(7, 2, 2), DataType::Int32)
                                      : fill(node.scope(), DataType::Int32, 0, ids.shape());
  const DataType type = node.input(2).type();
  return {cast(plusInput(y, node, 6), type), flatten(sum(mask, {1})), cast(total, type)};
}

Value rotate(const Node& node, Value x, Value places, size_t tables, bool interleaved, const Expr& heads) {
  const Value cosines = node.input(tables, 2, 2);
  if (!heads.constant() || !cosines.size(1).constant()) fail("the number of heads and the tables' width must be fixed");
  const Attributes attributes{{"interleaved", int64_t{interleaved ? 1 : 0}},
                              {"num_heads", heads.offset()},
                              {"rotary_embedding_dim", 2 * cosines.size(1).offset()}};
  return lowerAs(node, "RotaryEmbedding", {x, cosines, node.input(tables + 1), places}, attributes).front();
}

Value rotaryEmbedding(Node& node) {
  expectUnused(node, {}, {"is_packed_batching"});
  if (node.real("scale", 1) != 1) fail("its attribute 'scale' is not supported");
  const Value x = node.input(0, 3, 4);
  Value places = cast(node.input(1, 0, 2), DataType::Int64);
  if (places.rank() < 2)
    places = scalarOf(places, "the first position") + positions(node.scope(), {1, x.size(x.rank() - 2)}, 1);
  Expr heads = x.rank() == 4 ? 1 : node.integer("num_heads", 0);
  if (heads == 0) heads = node.divide(x.size(2), 2 * node.input(2, 2, 2).size(1), "the hidden size");
  return rotate(node, x, places, 2, node.flag("interleaved"), heads);
}

/// The weights are widened once, when the engine loads.
Value matMulBits(Node& node) {
  expectUnused(node, {4});
  const Value a = node.input(0, 1);
  const int64_t bits = node.positive("bits", 4);
  if (8 % bits != 0) fail("'bits' must be 1, 2, 4 or 8, not {}", bits);
  const int64_t block = node.positive("block_size");
  const Expr columns = node.positive("N");
  const Expr depth = node.positive("K");
  const Expr blocks = ceilDiv(depth, block);
  const auto matrix = [&](Value x, const Expr& width) {
    return reshape(conform(flatten(x), {columns * width}, "a packed input"), {columns, width});
  };
  const auto unpacked = [&](Value x, const Expr& count) {
    const int64_t perByte = 8 / bits;
    const Value bytes =
        remap(matrix(x, ceilDiv(count, perByte)), 1, count, [&](const Expr& k) { return floorDiv(k, perByte); });
    const Value shifts = iota(node.scope(), bytes.type(), {count}, mod(Expr::index(0, count), perByte) * bits);
    return map(ScalarOp::And, {map(ScalarOp::ShiftRight, {bytes, shifts}), (1 << bits) - 1});
  };
  const auto perWeight = [&](Value x) {
    return remap(cast(x, computedType(a.type())), 1, depth, [&](const Expr& k) { return floorDiv(k, block); });
  };
  const Value codes = cast(slice(unpacked(node.input(1), blocks * block), 1, 0, depth), computedType(a.type()));
  Value zeros = fill(node.scope(), codes.type(), 1 << (bits - 1));
  if (node.hasInput(3))
    zeros = perWeight(isFloat(node.input(3).type()) ? matrix(node.input(3), blocks) : unpacked(node.input(3), blocks));
  const Value weights = cast((codes - zeros) * perWeight(matrix(node.input(2), blocks)), a.type());
  return cast(plusInput(matMul(a, transposed(weights), codes.type()), node, 5), a.type());
}

/// From [batch, tokens, heads * depth] to [batch, heads, tokens, depth].
Value byHead(const Node& node, Value x, const Expr& heads) {
  if (x.rank() == 4) return x;
  return moveAxis(reshape(x, {x.size(0), x.size(1), heads, node.divide(x.size(2), heads, "the hidden size")}), 2, 1);
}

/// From operands that are split by head, to [batch, tokens, hidden].
Value attend(const Node& node, Value q, Value k, Value v, std::optional<Value> mask, bool causal = false) {
  Attributes attributes{{"softcap", static_cast<float>(node.real("softcap", 0))},
                        {"is_causal", int64_t{causal ? 1 : 0}}};
  if (node.real("scale", 0) != 0) attributes["scale"] = static_cast<float>(node.real("scale"));
  const Value y = lowerAs(node, "Attention", {q, k, v, mask}, attributes).front();
  return reshape(moveAxis(y, 1, 2), {y.size(0), y.size(2), y.size(1) * y.size(3)});
}

/// As attend, with the padding mask and the bias at those inputs. The keys end with those of the queries.
Value attendMasked(const Node& node, Value q, Value k, Value v, size_t maskIndex, size_t biasIndex) {
  const Dims shape = replaced(q.shape(), 3, k.size(2));
  const Value key = positions(node.scope(), shape, 3);
  std::optional<Value> bias;
  const auto add = [&](Value term) { bias = bias ? *bias + term : term; };
  if (node.hasInput(biasIndex)) add(broadcastTo(cast(node.input(biasIndex), DataType::Float32), shape));
  if (node.hasInput(maskIndex)) {
    Value mask = cast(node.input(maskIndex, 1, 3), DataType::Int64);
    const bool holdsLengths = mask.rank() == 1;
    if (holdsLengths) mask = conform(mask, {shape[0]}, "the key lengths");
    while (mask.rank() < 4) mask = insertAxis(mask, 1);
    const Value filter = fill(node.scope(), DataType::Float32, node.real("mask_filter_value", -10000));
    add(select(holdsLengths ? less(key, mask) : less(0, broadcastTo(mask, shape)), 0, filter));
  }
  const bool causal = node.flag("unidirectional");
  if (causal && shape[2] != shape[3]) {
    const Value isVisible = lessEqual(key, positions(node.scope(), shape, 2) + (shape[3] - shape[2]));
    add(select(isVisible, 0, fill(node.scope(), DataType::Float32, -infinity)));
  }
  return attend(node, q, k, v, bias, causal && shape[2] == shape[3]);
}

Values projectedAttention(Node& node) {
  expectUnused(node, {6}, {"do_rotary", "past_present_share_buffer"});
  const Value x = node.input(0, 3, 3);
  const Value all = cast(plusInput(matMul(x, node.input(1, 2, 2), computedType(x.type())), node, 2), x.type());
  const Dims sizes = node.has("qkv_hidden_sizes") ? sym::toDims(node.list("qkv_hidden_sizes"))
                                                  : Dims(3, node.divide(all.size(2), 3, "the weights' width"));
  if (sizes.size() != 3) fail("'qkv_hidden_sizes' must have 3 values");
  const Rule rule("cannot split a width of {} into {}", all.size(2), sizes);
  node.requireEqual(sizes[0] + sizes[1] + sizes[2], all.size(2), rule);
  Values parts;
  Expr start = 0;
  for (const Expr& size : sizes) {
    parts.push_back(
        byHead(node, slice(all, 2, start, node.scope().nonNegative(size, rule)), node.positive("num_heads")));
    start = start + size;
  }
  if (node.hasInput(4)) {
    const Value past = conform(node.input(4, 5, 5), replaced(node.input(4).shape(), 0, 2), "the past");
    for (const int k : {0, 1}) parts[1 + k] = concat({pick(past, 0, k), parts[1 + k]}, 2);
  }
  Values outputs{attendMasked(node, parts[0], parts[1], parts[2], 3, 5)};
  if (node.hasOutput(1)) outputs.push_back(concat({insertAxis(parts[1], 0), insertAxis(parts[2], 0)}, 0));
  return outputs;
}

Values multiHeadAttention(Node& node) {
  Values parts;
  Expr start = 0;
  for (size_t index = 0; index < 3; ++index) {
    Value x = node.input(index, 3, index == 0 ? 3 : 4);
    // Keys and values that come split by head have had their bias added.
    if (node.hasInput(3) && x.rank() == 3) {
      const Value bias = node.input(3, 1, 1);
      node.require(lessEqual(start + x.size(2), bias.size(0)), "the bias is too short");
      x = x + slice(bias, 0, start, x.size(2));
      start = start + x.size(2);
    }
    x = byHead(node, x, node.positive("num_heads"));
    parts.push_back(index > 0 && node.hasInput(5 + index) ? concat({node.input(5 + index), x}, 2) : x);
  }
  return {attendMasked(node, parts[0], parts[1], parts[2], 4, 5), parts[1], parts[2]};
}

/// Each sequence's new keys go into the cache right after its own earlier ones.
Values groupQueryAttention(Node& node) {
  expectUnused(node, {11}, {"smooth_softmax", "qk_output"});
  Scope& scope = node.scope();
  const int64_t heads = node.positive("num_heads");
  const int64_t keyHeads = node.positive("kv_num_heads");
  const bool isPacked = !node.hasInput(1);
  const auto operand = [&](size_t index, int64_t first, int64_t count) {
    if (!isPacked) return byHead(node, node.input(index, 3, 3), count);
    return slice(byHead(node, node.input(0, 3, 3), heads + 2 * keyHeads), 1, first, count);
  };
  Value q = operand(0, 0, heads);
  Value k = operand(1, heads, keyHeads);
  const Expr& batch = q.size(0);
  const Expr& tokens = q.size(2);
  const Value lengths =
      insertAxis(conform(flatten(cast(node.input(5), DataType::Int64)), {batch}, "the key lengths"), 1) + 1;
  const Value start = relu(lengths - tokens);
  const Value place = start + positions(scope, {batch, tokens}, 1);
  if (node.flag("do_rotary")) {
    const Value turns = node.hasInput(9) ? node.input(9, 2, 2) : place;
    for (Value* x : {&q, &k}) *x = rotate(node, *x, turns, 7, node.flag("rotary_interleaved"), 1);
  }

  const Expr total = max(node.integers(6, 1).front(), node.hasInput(3) ? node.input(3, 4, 4).size(2) : 0);
  const auto cached = [&](size_t index, Value fresh) {
    const Dims shape{batch, keyHeads, total, fresh.size(3)};
    const Value zero = fill(scope, fresh.type(), 0);
    const Value past = node.hasInput(index) ? conform(node.input(index, 4, 4),
                                                      replaced(shape, 2, node.input(3, 4, 4).size(2)), "the past")
                                            : zero;
    const Value cache = node.hasInput(index) ? slice(pad(past, 2, 0, max(total - past.size(2), 0), zero), 2, 0, total)
                                             : broadcastTo(zero, shape);
    return lowerAs(node, "TensorScatter", {cache, fresh, flatten(start)}).front();
  };
  const Value keys = cached(3, k);
  const Value values = cached(4, operand(2, heads + keyHeads, keyHeads));

  const Dims shape{batch, 1, tokens, total};
  const Value distance = insertAxis(insertAxis(place, 1), 3) - positions(scope, shape, 3);
  const int64_t window = node.integer("local_window_size", -1);
  const Value isVisible = window < 0 ? lessEqual(0, distance) : isWithin(distance, 0, Expr(window - 1));
  const Value bias =
      node.hasInput(10) ? cast(node.input(10, 4, 4), DataType::Float32) : fill(scope, DataType::Float32, 0);
  return {attend(node, q, keys, values, select(isVisible, bias, -infinity)), keys, values};
}

}  // namespace

Operators microsoftOperators() {
  using enum Precision;
  using Norm = ir::Norm::Kind;
  return {
      {"SimplifiedLayerNormalization", "float float", simplifiedNorm},
      {"com.microsoft::Attention", "float same same? index? same? same? index?", projectedAttention, AsGiven,
       "No rotation, shared cache or mask of rank 4"},
      {"com.microsoft::BiasGelu", "float same", [](Node& node) { return gelu(node, "none"); }, Widened},
      {"com.microsoft::EmbedLayerNormalization", "index index? float float float? float float index? index?",
       embedAndNormalize},
      {"com.microsoft::FastGelu", "float same?", [](Node& node) { return gelu(node, "tanh"); }, Widened},
      {"com.microsoft::FusedMatMul", "float same", fusedMatMul},
      {"com.microsoft::Gelu", "float", [](Node& node) { return gelu(node, "none"); }, Widened},
      {"com.microsoft::GroupQueryAttention", "float same? same? same? same? index index same? same? index? same? same?",
       groupQueryAttention, AsGiven, "No smooth softmax or head sinks"},
      {"com.microsoft::MatMulNBits", "float integer float number? index? same?", matMulBits, AsGiven,
       "The weights are widened when the engine loads; no group indices"},
      {"com.microsoft::MultiHeadAttention", "float same same same? index? same? same? same?", multiHeadAttention,
       AsGiven, "Queries, keys and values must be separate inputs"},
      {"com.microsoft::QuickGelu", "float", quickGelu, Widened},
      {"com.microsoft::RotaryEmbedding", "float index same same", rotaryEmbedding},
      {"com.microsoft::SkipLayerNormalization", "float same float float? float?",
       [](Node& node) { return skipNorm(node, Norm::Layer); }},
      {"com.microsoft::SkipSimplifiedLayerNormalization", "float same float float?",
       [](Node& node) { return skipNorm(node, Norm::RootMeanSquare); }},
  };
}

}  // namespace tenon::lower
