// Joins the families into one table, and calls its entries.
#include "lower/operators.h"

#include <algorithm>

namespace tenon::lower {
namespace {

struct TypeClass {
  std::string_view word;
  std::string_view description;
  bool (*contains)(DataType);
};

constexpr TypeClass typeClasses[] = {
    {"any", "any type", [](DataType) { return true; }},
    {"number", "a number", [](DataType type) { return type != DataType::Bool; }},
    {"float", "a float", isFloat},
    {"integer", "an integer", isInteger},
    {"index", "int32 or int64", [](DataType type) { return type == DataType::Int32 || type == DataType::Int64; }},
    {"bool", "bool", [](DataType type) { return type == DataType::Bool; }},
};

void checkType(std::string_view word, std::string_view name, Value input, DataType first) {
  if (word == "value" || (word == "sequence" && input.isSequence())) return;
  if (word == "sequence" || !input.isTensor())
    fail("input '{}' must be a {}", name, word == "sequence" ? word : "tensor");
  const DataType type = input.type();
  const auto* typeClass = std::ranges::find(typeClasses, word, &TypeClass::word);
  const bool isSame = word == "same";
  if (isSame ? type == first : typeClass->contains(type)) return;
  fail("input '{}' must be {}, but is {}", name,
       isSame ? fmt::format("{} like the first input", tenon::nameOf(first)) : typeClass->description,
       tenon::nameOf(type));
}

void checkInputs(const tenon::Node& node, const Node::Inputs& inputs, std::string_view signature) {
  size_t index = 0;
  while (!signature.empty()) {
    const std::string_view entry = signature.substr(0, signature.find(' '));
    signature.remove_prefix(std::min(entry.size() + 1, signature.size()));
    const std::string_view word = entry.substr(0, entry.find_first_of("?*"));
    for (const size_t end = entry.ends_with('*') ? inputs.size() : index + 1; index < end; ++index) {
      if (index < inputs.size() && inputs[index]) {
        checkType(word, node.inputs[index], *inputs[index], inputs.front().value_or(*inputs[index]).type());
      } else if (!entry.ends_with('?')) {
        fail("input {} is missing", index);
      }
    }
  }
  if (inputs.size() > index) fail("it has {} inputs, but takes at most {}", inputs.size(), index);
}

Values call(const tenon::Node& node, Node::Inputs inputs, Scope& scope, const Environment& environment,
            const Network& network) {
  const Operator& entry = *findOperator(node);
  checkInputs(node, inputs, entry.inputs);
  if (node.attributes.contains("broadcast") && node.attributes.contains("axis")) {
    fail("broadcasting along an axis ended with opset 6; convert the model to a later opset");
  }

  std::optional<DataType> resultType;
  if (entry.precision == Precision::Widened) {
    resultType = inputs.front().value().type();
    for (std::optional<Value>& input : inputs) {
      if (input) input = widen(*input);
    }
  }

  Node view(node, std::move(inputs), scope, environment, network);
  Values results = std::visit([&](auto* function) { return Values{function(view)}; }, entry.function);
  if (resultType) results.front() = cast(results.front(), *resultType);
  for (size_t index = results.size(); index < node.outputs.size(); ++index) {
    if (view.hasOutput(index)) fail("it has {} outputs, but gives only {}", node.outputs.size(), results.size());
  }
  for (const Value& result : results) expectSupportedRank(result.rank());
  return results;
}

}  // namespace

const std::vector<Family>& operatorFamilies() {
  static const std::vector<Family> families = {
      {"Element-wise", elementwiseOperators()},
      {"Activations", activationOperators()},
      {"Constants and ranges", creationOperators()},
      {"Shapes and layout", shapeOperators()},
      {"Indexing", indexingOperators()},
      {"Scattering", scatterOperators()},
      {"Sorting and running totals", orderingOperators()},
      {"Reductions", reductionOperators()},
      {"Normalization", normalizationOperators()},
      {"Matrix products", matrixOperators()},
      {"Attention", attentionOperators()},
      {"Convolution", convolutionOperators()},
      {"Pooling", poolingOperators()},
      {"Resampling", resamplingOperators()},
      {"Quantization", quantizationOperators()},
      {"Bit packing", packingOperators()},
      {"Detection", detectionOperators()},
      {"Signals", signalOperators()},
      {"Recurrent layers", recurrentOperators()},
      {"Branches", controlOperators()},
      {"Loops", loopOperators()},
      {"Sequences and optionals", sequenceOperators()},
      {"ONNX Runtime's fused operators", microsoftOperators()},
  };
  return families;
}

std::string operatorNameOf(const tenon::Node& node) {
  return node.domain.empty() || node.domain == "ai.onnx" ? node.type : node.domain + "::" + node.type;
}

const Operator* findOperator(const tenon::Node& node) {
  static const auto byName = [] {
    std::unordered_map<std::string_view, const Operator*> table;
    for (const Family& family : operatorFamilies()) {
      for (const Operator& entry : family.operators) table.emplace(entry.name, &entry);
    }
    return table;
  }();
  const auto found = byName.find(operatorNameOf(node));
  return found == byName.end() ? nullptr : found->second;
}

Values lowerNode(const tenon::Node& node, Scope& scope, const Environment& environment, const Network& network) {
  Node::Inputs inputs;
  for (const std::string& name : node.inputs) {
    inputs.push_back(name.empty() ? std::nullopt : std::optional(environment.at(name)));
  }
  return call(node, std::move(inputs), scope, environment, network);
}

Values lowerAs(const Node& parent, std::string_view type, Node::Inputs inputs, Attributes attributes) {
  tenon::Node node{std::string(type), {}, {"result"}, std::move(attributes)};
  while (node.inputs.size() < inputs.size()) node.inputs.push_back(fmt::format("{} of {}", node.inputs.size(), type));
  Scope& scope = inputs.front().value().scope();
  return call(node, std::move(inputs), scope, parent.environment(), parent.network());
}

}  // namespace tenon::lower
