// Places the casts around heavy operations.
#include <algorithm>
#include <array>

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
};

bool boundsItsResult(Value node) {
  constexpr std::array bounded{ScalarOp::Erf, ScalarOp::Tanh, ScalarOp::Sigmoid, ScalarOp::Sin, ScalarOp::Cos};
  return node->is<ir::Norm>() || !isFloat(node->type) ||
         std::ranges::any_of(bounded, [&](ScalarOp op) { return node->isMap(op); });
}

std::vector<Lineage> traceLineages(const ir::Graph& graph) {
  std::vector<Lineage> lineages(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    Lineage& lineage = lineages[node->id];
    // Pixels may come as 8-bit integers, and what a Gather picks from a table is data too.
    lineage.holdsData = node->is<ir::Gather, ir::Result>() ||
                        (node->is<ir::Input>() && (isFloat(node->type) || sizeOf(node->type) == 1));
    for (Value input : node->inputs) {
      const Lineage& from = lineages[input->id];
      lineage.holdsData |= from.holdsData;
      if (boundsItsResult(node.get())) continue;
      lineage.isStream |= from.isStream;
      if (from.product != nullptr && (lineage.product == nullptr || from.product->id > lineage.product->id))
        lineage.product = from.product;
    }
    if (node->isHeavy()) lineage.product = node->is<ir::MatMul>() ? node.get() : nullptr;
    if (node->isMap(ScalarOp::Add)) {
      const Lineage& a = lineages[node->inputs[0]->id];
      const Lineage& b = lineages[node->inputs[1]->id];
      lineage.isStream |= a.holdsData && b.holdsData && a.product != b.product;
    }
  }
  return lineages;
}

bool constantSurvives(Value value, DataType narrow, const ir::ConstantEvaluator& evaluate) {
  if (value->type == narrow) return true;
  if (const auto* constant = value->as<ir::Constant>())
    return survivesNarrowing(constant->tensor.converted(DataType::Float32), narrow);
  if (!value->is<ir::View, ir::Concat>() && skipCasts(value) == value)
    return survivesNarrowing(evaluate(value).converted(DataType::Float32), narrow);
  return std::ranges::all_of(value->inputs, [&](Value input) { return constantSurvives(input, narrow, evaluate); });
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
  const std::vector<Lineage> lineages = traceLineages(graph);
  // In a model that has chosen 16 bits for itself, what it left in FP32 is there for a reason.
  const bool choosesForItself =
      std::ranges::any_of(graph.nodes, [](const auto& node) { return node->isHeavy() && isNarrowFloat(node->type); });
  const auto isSafe = [&](Value operand) {
    if (skipView(operand)->isConstant) return constantSurvives(skipView(operand), narrow, evaluate);
    return narrow == DataType::BFloat16 || !lineages[operand->id].isStream;
  };
  std::vector<bool> narrowed(graph.nodes.size());
  std::vector<bool> storedNarrow(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    if (choosesForItself || !node->isHeavy() || node->type != DataType::Float32 || !lineages[node->id].holdsData)
      continue;
    narrowed[node->id] = std::ranges::all_of(std::span(node->inputs).first(operandCount(node.get())), isSafe);
    // A convolution relies on its input's range anyway, so a skip connection may share the narrow copy.
    Value image = skipView(node->inputs[0]);
    const bool isOutput = std::ranges::find(graph.outputs, image) != graph.outputs.end();
    if (narrowed[node->id] && node->is<ir::Conv>() && image->is<ir::Map>() && !isOutput) storedNarrow[image->id] = true;
  }

  Rewriter rewriter(graph, [&](const ir::Graph& branch) { return narrowOperands(branch, narrow, evaluate); });
  return std::move(rewriter).run([&](Value node) -> Value {
    if (narrowed[node->id]) return withOperandsAs(rewriter, node, narrow);
    return storedNarrow[node->id] ? rewriter.cast(rewriter.cast(rewriter.mapped(node), narrow), node->type) : nullptr;
  });
}

ir::Graph widenOperands(const ir::Graph& graph) {
  Rewriter rewriter(graph, widenOperands);
  return std::move(rewriter).run([&](Value node) -> Value {
    if (!node->isHeavy() || !isNarrowFloat(node->inputs[0]->type)) return nullptr;
    return rewriter.cast(withOperandsAs(rewriter, node, DataType::Float32), node->type);
  });
}

}  // namespace tenon::passes
