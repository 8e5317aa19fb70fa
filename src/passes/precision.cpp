// Places the casts around heavy operations.
#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace tenon::passes {
namespace {

constexpr float largestFloat16 = 65504;
/// Weights that all lie below this would be subnormal in FP16, or close to it.
constexpr float smallestWeightScale = 0x1p-11F;

size_t operandCount(Value heavy) { return heavy->is<ir::Attention>() ? 3 : 2; }

/// The heavy operation, reading `type` and producing FP32.
Value withOperandsAs(Rewriter& rewriter, Value heavy, DataType type) {
  std::vector<Value> inputs = rewriter.mappedInputs(heavy);
  for (size_t k = 0; k < operandCount(heavy); ++k) inputs[k] = rewriter.cast(inputs[k], type);
  ir::Node widened = *heavy;
  widened.type = DataType::Float32;
  return rewriter.copy(widened, std::move(inputs));
}

/// What is known of a tensor's magnitude from where it came.
struct Lineage {
  /// Whether it depends on floats that the model is given or was trained with, rather than on indices alone.
  bool holdsData = false;
  /// The latest MatMul that it was computed from with no norm since.
  Value product = nullptr;
  /// Whether it sums the results of layers with no norm since. Nothing in training keeps such a residual stream within
  /// FP16's range.
  bool isStream = false;
  /// For the input of a branch, the value outside all branches that it stands for.
  Value argument = nullptr;
};

bool boundsItsResult(Value node) {
  constexpr std::array bounded{ScalarOp::Erf, ScalarOp::Tanh, ScalarOp::Sigmoid, ScalarOp::Sin, ScalarOp::Cos};
  return node->is<ir::Norm>() || !isFloat(node->type) ||
         std::ranges::any_of(bounded, [&](ScalarOp op) { return node->isMap(op); });
}

using Lineages = std::unordered_map<Value, Lineage>;

/// The values that a node's result is made from. Those of a Result lie in the branches or the body.
std::vector<Value> sourcesOf(Value node) {
  const auto* result = node->as<ir::Result>();
  if (result == nullptr) return node->inputs;
  if (const auto* loop = node->inputs[0]->as<ir::Loop>()) {
    std::vector<Value> sources{loop->body->outputs[result->index]};
    if (result->index < loop->carried) sources.push_back(node->inputs[0]->inputs[result->index]);
    return sources;
  }
  const ir::If& branches = *node->inputs[0]->as<ir::If>();
  return {branches.whenTrue->outputs[result->index], branches.whenFalse->outputs[result->index]};
}

/// `arguments` are the values that the inputs of a branch or a body stand for, or null for those that a loop carries.
void traceLineages(const ir::Graph& graph, const std::vector<Value>& arguments, Lineages& lineages) {
  for (const auto& node : graph.nodes) {
    Lineage& lineage = lineages[node.get()];
    if (const auto* input = node->as<ir::Input>(); input != nullptr && !arguments.empty()) {
      Value argument = arguments[input->index];
      // What is carried can grow with every iteration.
      lineage = argument != nullptr ? lineages[argument] : Lineage{isFloat(node->type), nullptr, isFloat(node->type)};
      if (lineage.argument == nullptr) lineage.argument = argument;
      continue;
    }
    if (const auto* branches = node->as<ir::If>()) {
      traceLineages(*branches->whenTrue, node->inputs, lineages);
      traceLineages(*branches->whenFalse, node->inputs, lineages);
    }
    if (const auto* loop = node->as<ir::Loop>()) {
      std::vector<Value> unchanging = node->inputs;
      std::fill_n(unchanging.begin(), loop->carried, nullptr);
      traceLineages(*loop->body, unchanging, lineages);
    }
    // Pixels may come as 8-bit integers, and what a Gather picks from a table is data too.
    lineage.holdsData =
        node->is<ir::Gather>() || (node->is<ir::Input>() && (isFloat(node->type) || sizeOf(node->type) == 1));
    for (Value input : sourcesOf(node.get())) {
      const Lineage& from = lineages[input];
      lineage.holdsData |= from.holdsData;
      if (boundsItsResult(node.get())) continue;
      lineage.isStream |= from.isStream;
      if (from.product != nullptr && (lineage.product == nullptr || from.product->id > lineage.product->id))
        lineage.product = from.product;
    }
    if (node->isHeavy()) lineage.product = node->is<ir::MatMul>() ? node.get() : nullptr;
    if (node->isMap(ScalarOp::Add)) {
      const Lineage& a = lineages[node->inputs[0]];
      const Lineage& b = lineages[node->inputs[1]];
      lineage.isStream |= a.holdsData && b.holdsData && a.product != b.product;
    }
  }
}

bool constantSurvives(Value value, DataType narrow, const ir::ConstantEvaluator& evaluate) {
  if (value->type == narrow) return true;
  if (const auto* constant = value->as<ir::Constant>())
    return survivesNarrowing(constant->tensor.converted(DataType::Float32), narrow);
  if (!value->is<ir::View, ir::Concat>() && skipCasts(value) == value)
    return survivesNarrowing(evaluate(value).converted(DataType::Float32), narrow);
  return std::ranges::all_of(value->inputs, [&](Value input) { return constantSurvives(input, narrow, evaluate); });
}

/// Marks a convolution's input, and what would otherwise be stored in FP32 on the way to it: the input of a max pool,
/// and the first of two convolutions whose results are added.
void markStoredNarrow(Value image, std::vector<bool>& storedNarrow) {
  if (const auto* pool = image->as<ir::Reduce>(); pool != nullptr && pool->op == ScalarOp::Max) {
    Value windows = skipView(image->inputs[0]);
    image = skipView(windows->isMap(ScalarOp::Select) ? windows->inputs[1] : windows);
  }
  if (!image->is<ir::Map>()) return;
  storedNarrow[image->id] = true;
  std::set<size_t> convolutions;
  std::vector<Value> waiting{image};
  for (size_t next = 0; next < waiting.size() && next < 8; ++next) {
    for (Value input : waiting[next]->inputs) {
      Value source = skipView(input);
      if (source->is<ir::Conv>() && source->type == image->type) convolutions.insert(source->id);
      if (source->is<ir::Map>() && !storedNarrow[source->id]) waiting.push_back(source);
    }
  }
  if (convolutions.size() > 1) storedNarrow[*convolutions.begin()] = true;
}

/// Has each heavy operation that is `chosen` read `narrow`.
ir::Graph castOperands(const ir::Graph& graph, DataType narrow, const std::function<bool(Value)>& chosen) {
  std::vector<bool> narrowed(graph.nodes.size());
  std::vector<bool> storedNarrow(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    narrowed[node->id] = node->isHeavy() && chosen(node.get());
    if (!narrowed[node->id] || !node->is<ir::Conv>()) continue;
    // A convolution relies on its input's range anyway, so a skip connection may share the narrow copy. One that
    // reads a slice says nothing of the rest.
    Value image = skipView(node->inputs[0]);
    const bool isOutput = std::ranges::find(graph.outputs, image) != graph.outputs.end();
    const bool readsAll = sym::product(image->shape) == sym::product(node->inputs[0]->shape);
    if (readsAll && !isOutput) markStoredNarrow(image, storedNarrow);
  }

  Rewriter rewriter(graph, [&](const ir::Graph& branch) { return castOperands(branch, narrow, chosen); });
  return rewriter.run([&](Value node) -> Value {
    Value value = narrowed[node->id] ? withOperandsAs(rewriter, node, narrow) : rewriter.mapped(node);
    return storedNarrow[node->id] ? rewriter.cast(rewriter.cast(value, narrow), node->type) : value;
  });
}

}  // namespace

bool survivesNarrowing(const Tensor& weights, DataType narrow) {
  if (narrow == DataType::BFloat16) return true;
  // Compared as integers, which vectorises, and puts NaN above everything.
  const auto* bytes = static_cast<const std::byte*>(weights.data());
  int32_t largest = 0;
  for (size_t offset = 0, end = weights.byteSize(); offset < end; offset += sizeof largest) {
    int32_t bits = 0;
    std::memcpy(&bits, bytes + offset, sizeof bits);
    largest = std::max(largest, bits & INT32_MAX);
  }
  return largest == 0 || (floatOf(largest) <= largestFloat16 && floatOf(largest) >= smallestWeightScale);
}

ir::Graph narrowOperands(const ir::Graph& graph, DataType narrow, const ir::ConstantEvaluator& evaluate) {
  Lineages lineages;
  traceLineages(graph, {}, lineages);
  // In a model that has chosen 16 bits for itself, what it left in FP32 is there for a reason.
  const bool choosesForItself = std::ranges::any_of(lineages, [](const auto& entry) {
    return entry.first->isHeavy() && isNarrowFloat(entry.first->inputs[0]->type);
  });
  const auto isSafe = [&](Value operand) {
    Value base = skipView(operand);
    if (Value outer = lineages[base].argument) base = skipView(outer);
    if (base->isConstant) return constantSurvives(base, narrow, evaluate);
    return narrow == DataType::BFloat16 || !lineages[operand].isStream;
  };
  return castOperands(graph, narrow, [&](Value heavy) {
    return !choosesForItself && heavy->type == DataType::Float32 && lineages[heavy].holdsData &&
           std::ranges::all_of(std::span(heavy->inputs).first(operandCount(heavy)), isSafe);
  });
}

ir::Graph widenOperands(const ir::Graph& graph) {
  Rewriter rewriter(graph, widenOperands);
  return rewriter.run([&](Value node) -> Value {
    if (!node->isHeavy() || !isNarrowFloat(node->inputs[0]->type)) return nullptr;
    return rewriter.cast(withOperandsAs(rewriter, node, DataType::Float32), node->type);
  });
}

}  // namespace tenon::passes
