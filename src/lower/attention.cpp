// Attention, its segmented form for vision encoders, and rotary embeddings.
#include "lower/graph.h"
#include "lower/matrix.h"
#include "lower/operators.h"

namespace tenon::lower {
namespace {

/// Between [batch, heads, tokens, depth] and [batch, tokens, heads, depth].
Value swapHeadsAndTokens(Value x) { return transpose(x, {0, 2, 1, 3}); }

/// As [batch, heads, tokens, depth]. At rank 3, an attribute says into how many heads the last axis splits.
Value splitHeads(const Node& node, Value x, std::string_view attribute) {
  if (x.rank() == 4) return x;
  const int64_t heads = node.positive(attribute);
  return swapHeadsAndTokens(
      reshape(x, {x.size(0), x.size(1), heads, node.divide(x.size(2), heads, "the hidden size")}));
}

/// Undoes splitHeads for a tensor of that rank.
Value joinHeads(Value x, size_t rank) {
  return rank == 4 ? x : reshape(swapHeadsAndTokens(x), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

/// The keys or values, after those of the past if the input at `index` holds any.
Value afterPast(const Node& node, size_t index, Value current) {
  if (!node.hasInput(index)) return current;
  const Value past = node.input(index, 4, 4);
  if (past.type() != current.type()) fail("the past and the present must have one type");
  return concat({past, current}, 2);
}

/// The keys that each query may see by position alone, if some are hidden. `shape` is that of the scores.
std::optional<Value> visibleKeys(const Node& node, const Dims& shape, bool causal) {
  const Value key = positions(node.scope(), shape, 3);
  Value query = positions(node.scope(), shape, 2);
  std::optional<Value> visible;
  const auto restrict = [&](Value condition) { visible = visible ? *visible & condition : condition; };

  if (node.hasInput(4)) query = query + node.input(4).size(2);
  if (node.hasInput(6)) {
    const Value length = spread(conform(cast(node.input(6), DataType::Int64), {shape[0]}, "the key lengths"), shape, 0);
    query = query + length - shape[2];
    restrict(less(key, length));
  }
  if (causal) restrict(lessEqual(key, query));
  for (const auto& [name, distance] :
       {std::pair("left_window_size", query - key), {"right_window_size", key - query}}) {
    const int64_t reach = node.integer(name, -1);
    if (reach < -1) fail("the attribute '{}' must be -1 or more, not {}", name, reach);
    if (reach >= 0) restrict(lessEqual(distance, Expr(reach)));
  }
  return visible;
}

/// What is added to the scores, which have that shape and type, if anything is.
std::optional<Value> biasOf(const Node& node, const Dims& shape, DataType type, bool causal) {
  const Value hidden = fill(node.scope(), type, -infinity);
  std::optional<Value> bias;
  if (node.hasInput(3)) {
    const Value mask = node.input(3, 1, 4);
    bias = mask.type() == DataType::Bool ? select(mask, 0, hidden) : cast(mask, type);
    // Opset 24 lets a mask stop short of the last keys.
    if (node.opset() >= 24) bias = pad(*bias, mask.rank() - 1, 0, max(shape[3] - mask.shape().back(), 0), hidden);
    bias = broadcastTo(*bias, shape);
  }
  if (const std::optional<Value> visible = visibleKeys(node, shape, causal)) {
    bias = select(*visible, bias.value_or(fill(node.scope(), type, 0)), hidden);
  }
  return bias;
}

/// The result, and the scores at the stage that the node asks for, from tensors in the layout of splitHeads.
Values attendInSteps(const Node& node, Value q, Value k, Value v, Value scale) {
  const DataType type = computedType(q.type());
  const double cap = node.real("softcap", 0);
  const Value scores = matMul(q, transposed(k), type) * scale;
  const Value capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const std::optional<Value> bias = biasOf(node, scores.shape(), type, node.flag("is_causal"));
  const Value biased = bias ? capped + *bias : capped;

  const bool isDouble = node.type("softmax_precision", type) == DataType::Float64;
  Value weights =
      cast(normalize(cast(biased, isDouble ? DataType::Float64 : type), ir::Norm::Kind::Softmax, {3}), type);
  if (bias) weights = select(equal(maximum(*bias, {3}), -infinity), 0, weights);

  const Values stages{scores, capped, biased, weights};
  const auto stage = static_cast<size_t>(node.integer("qk_matmul_output_mode", 0));
  if (stage >= stages.size()) fail("the attribute 'qk_matmul_output_mode' must be from 0 to 3");
  return {cast(matMul(cast(weights, v.type()), v), q.type()), cast(stages[stage], q.type())};
}

Value attendFused(const Node& node, Value q, Value k, Value v, float scale) {
  // The primitive's own causal flag counts from the first key.
  const bool causal = node.flag("is_causal");
  const bool isOffset = node.hasInput(4) || node.hasInput(6);
  const std::optional<Value> bias =
      biasOf(node, replaced(q.shape(), 3, k.size(2)), DataType::Float32, causal && isOffset);
  const ir::Attention options{.scale = scale, .causal = causal && !isOffset, .zeroMaskedRows = bias.has_value()};
  const std::vector<ir::Value> operands =
      nodesOf({swapHeadsAndTokens(q), swapHeadsAndTokens(k), swapHeadsAndTokens(v)});
  const ir::Value y = q.builder().attention(operands[0], operands[1], operands[2], bias ? bias->node() : nullptr,
                                            nullptr, options, q.type());
  return swapHeadsAndTokens({node.scope(), y});
}

/// The attribute of that name, or else one over the root of the depth. Nothing if that depth is dynamic.
std::optional<float> scaleOf(const Node& node, std::string_view attribute, const Expr& depth) {
  if (node.has(attribute)) return static_cast<float>(node.real(attribute));
  if (!depth.constant()) return std::nullopt;
  return static_cast<float>(1 / std::sqrt(static_cast<double>(depth.offset())));
}

Values attention(Node& node) {
  const size_t rank = node.input(0, 3, 4).rank();
  if (node.hasInput(4) != node.hasInput(5)) fail("past keys and past values must come together");
  if (node.hasInput(4) && node.hasInput(6)) fail("key lengths cannot be combined with past keys");
  const Value q = splitHeads(node, node.input(0), "q_num_heads");
  Value keys = afterPast(node, 4, splitHeads(node, node.input(1, rank, rank), "kv_num_heads"));
  Value values = afterPast(node, 5, splitHeads(node, node.input(2, rank, rank), "kv_num_heads"));
  keys = conform(keys, {q.size(0), keys.size(1), keys.size(2), q.size(3)}, "the keys");
  values = conform(values, replaced(keys.shape(), 3, values.size(3)), "the values");

  const Expr sharing = node.divide(q.size(1), keys.size(1), "the number of query heads");
  const auto shared = [&](Value x) {
    return remap(x, 1, q.size(1), [&](const Expr& head) { return floorDiv(head, sharing); });
  };
  const std::optional<float> scale = scaleOf(node, "scale", q.size(3));
  const bool isDouble = q.type() == DataType::Float64 || node.type("softmax_precision", q.type()) == DataType::Float64;
  if (scale && !isDouble && !node.hasOutput(3) && node.real("softcap", 0) <= 0 && q.type() == values.type()) {
    return {joinHeads(attendFused(node, q, shared(keys), shared(values), *scale), rank), keys, values};
  }

  const DataType type = computedType(q.type());
  const Value factor = node.has("scale") ? fill(node.scope(), type, node.real("scale"))
                                         : 1 / sqrt(iota(node.scope(), type, {}, q.size(3)));
  const Values results = attendInSteps(node, q, shared(keys), shared(values), factor);
  return {joinHeads(results[0], rank), keys, values, results[1]};
}

/// Attention whose scores and weights each pass through a graph, if the node has one.
Value flexAttention(Node& node) {
  const Value q = node.input(0, 4, 4);
  const Value keys =
      conform(node.input(1), {q.size(0), node.input(1, 4, 4).size(1), node.input(1).size(2), q.size(3)}, "the keys");
  const Value values = conform(node.input(2), replaced(keys.shape(), 3, node.input(2, 4, 4).size(3)), "the values");
  const Expr sharing = node.divide(q.size(1), keys.size(1), "the number of query heads");
  const auto shared = [&](Value x) {
    return remap(x, 1, q.size(1), [&](const Expr& head) { return floorDiv(head, sharing); });
  };
  const auto modified = [&](std::string_view name, Value x) {
    if (!node.has(name)) return x;
    const Values outputs = lowerBody(node, node.graph(name), node.scope(), {x}, std::identity());
    if (outputs.size() != 1) fail("'{}' must have one output", name);
    return conform(outputs[0], x.shape(), name);
  };
  const Value products = matMul(q, transposed(shared(keys)));
  const Value scores =
      node.has("scale") ? products * node.real("scale") : products / sqrt(iota(node.scope(), q.type(), {}, q.size(3)));
  const Value weights = normalize(modified("score_mod", cast(scores, node.type("softmax_precision", q.type()))),
                                  ir::Norm::Kind::Softmax, {3});
  return matMul(cast(modified("prob_mod", weights), q.type()), shared(values));
}

/// Attention within each segment of one packed sequence. The first three inputs have that [tokens, heads, depth].
Value attendWithinSegments(const Node& node, const Dims& shape, Value offsets, float scale) {
  const auto operand = [&](size_t index) {
    return insertAxis(conform(node.input(index), shape, fmt::format("input {}", index)), 0).node();
  };
  node.require(less(0, offsets.size(0)), "the segment offsets must not be empty");
  const std::vector<ir::Value> operands{operand(0), operand(1), operand(2)};
  const ir::Value y = offsets.builder().attention(operands[0], operands[1], operands[2], nullptr, offsets.node(),
                                                  {.scale = scale}, node.input(0).type());
  return reshape({node.scope(), y}, shape);
}

/// The last input only carries a size that Tenon has no use for.
Value vitAttentionPlugin(Node& node) {
  const Dims shape{node.input(0, 3, 3).size(0), node.positive("num_heads"), node.positive("head_size")};
  return attendWithinSegments(node, shape, cast(node.input(3, 1, 1), DataType::Int32),
                              scaleOf(node, "attention_scale", shape[2]).value());
}

/// Its queries arrive scaled.
Value trtAttention(Node& node) {
  for (const std::string_view form : {"query_form", "kv_form"}) {
    if (node.text(form) != "packed_nhd")
      fail("the attribute '{}' must be 'packed_nhd', not '{}'", form, node.text(form));
  }
  node.choice("causal_kind", {"none"});
  if (node.hasInput(3)) fail("a mask cannot be combined with packed sequences");
  const Value offsets = cast(node.input(4, 1, 1), DataType::Int32);
  const Value keyOffsets = conform(cast(node.input(5, 1, 1), DataType::Int32), offsets.shape(), "the key offsets");
  // Where the two differ, this reads out of range, so that the run fails instead of attending to the wrong keys.
  const Value places = select(equal(offsets, keyOffsets), positions(node.scope(), offsets.shape(), 0), offsets.size(0));
  return attendWithinSegments(node, node.input(0, 3, 3).shape(), take(offsets, 0, places), 1);
}

Value rotaryEmbedding(Node& node) {
  const Value x = splitHeads(node, node.input(0, 3, 4), "num_heads");
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const Expr width = given == 0 ? x.size(3) : given;
  node.require(lessEqual(0, width) * lessEqual(width, x.size(3)),
               {"cannot rotate {} of {} features", width, x.size(3)});
  const Expr half = node.divide(width, 2, "the number of features to rotate");
  const Dims shape = replaced(x.shape(), 3, width);
  const Dims at = sym::indicesOf(shape);

  const bool interleaved = node.flag("interleaved");
  const Expr pair = interleaved ? floorDiv(at[3], 2) : mod(at[3], half);
  const Expr isSecond = interleaved ? mod(at[3], 2) : floorDiv(at[3], half);
  const auto table = [&](size_t index) {
    Value rows = node.hasInput(3) ? node.input(index, 2, 2) : node.input(index, 3, 3);
    rows = conform(rows, replaced(rows.shape(), rows.rank() - 1, half), fmt::format("input {}", index));
    if (node.hasInput(3)) rows = take(rows, 0, cast(node.input(3, 2, 2), DataType::Int64));
    return view(broadcastTo(rows, {x.size(0), x.size(2), half}), shape, {at[0], at[2], pair});
  };

  const Expr sign = 2 * isSecond - 1;
  const Value partner = view(x, shape, replaced(at, 3, at[3] - sign * (interleaved ? 1 : half)));
  const Value rotated =
      slice(x, 3, 0, width) * table(1) + partner * (iota(node.scope(), x.type(), shape, sign) * table(2));
  return joinHeads(concat({rotated, slice(x, 3, width, x.size(3) - width)}, 3), node.input(0).rank());
}

}  // namespace

Operators attentionOperators() {
  using enum Precision;
  return {
      {"Attention", "float same float any? float? float? index?", attention, AsGiven,
       "Stores the scores only for `softcap`, the fourth output, float64 or a dynamic head size"},
      {"RotaryEmbedding", "float same same index?", rotaryEmbedding, Widened},
      {"trt::TRT_Attention", "float same same any? index index", trtAttention, AsGiven,
       "Packed sequences only, with no mask, and equal offsets for queries and keys"},
      {"ai.onnx.preview::FlexAttention", "float same same", flexAttention, Widened},
      {"trt::ViTAttentionPlugin", "float same same index any?", vitAttentionPlugin},
      {"trt_edgellm::ViTAttentionPlugin", "float same same index any?", vitAttentionPlugin},
  };
}

}  // namespace tenon::lower
