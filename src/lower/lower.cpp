// Checks a network as a whole, then lowers its nodes in rounds until its inputs' dimensions are settled.
#include "lower/lower.h"

#include <algorithm>

#include "lower/graph.h"
#include "lower/operators.h"
#include "lower/schedule.h"
#include "support/log.h"

namespace tenon::lower {
namespace {

using NodesByOperator = std::map<std::string, std::vector<const tenon::Node*>>;

void collectUnsupported(const Graph& graph, NodesByOperator& unsupported) {
  for (const tenon::Node* node : scheduleOf(graph).nodes) {
    if (findOperator(*node) == nullptr) unsupported[operatorNameOf(*node)].push_back(node);
    for (const Graph* subgraph : subgraphsOf(*node)) collectUnsupported(*subgraph, unsupported);
  }
}

void checkOperators(const Network& network) {
  NodesByOperator unsupported;
  collectUnsupported(network.graph, unsupported);
  if (!unsupported.empty()) {
    std::string list;
    for (const auto& [name, nodes] : unsupported) {
      const std::string count = nodes.size() == 1 ? "node" : fmt::format("{} nodes, such as", nodes.size());
      list += fmt::format("\n  {} ({} '{}')", name, count, nameOf(*nodes.front()));
    }
    fail("the model uses unsupported operators; docs/operators.md lists those that Tenon has:{}", list);
  }

  if (const auto opset = network.opsets.find(""); opset != network.opsets.end() && opset->second > newestOpset) {
    report(Severity::Warning, "the model's opset {} is read as {}, the newest that Tenon knows", opset->second,
           newestOpset);
  }
}

void checkDeclarations(const Graph& graph) {
  if (graph.outputs.empty()) fail("the model has no outputs");
  for (const TensorDeclaration& input : graph.inputs) {
    if (!input.type) fail("input '{}' has no type", input.name);
    if (!input.shape) fail("input '{}' has no shape; declare its rank, even if every size is dynamic", input.name);
    withContext(fmt::format("input '{}'", input.name), [&] { expectSupportedRank(input.shape->size()); });
  }
}

Lowered lowerRound(const Network& network, Symbols& symbols, const ir::ConstantEvaluator& evaluate) {
  Lowered lowered;
  lowered.inputs = symbols.beginRound();
  Scope scope(symbols, evaluate);
  Environment environment;
  for (size_t index = 0; index < lowered.inputs.size(); ++index) {
    const TensorDeclaration& input = network.graph.inputs[index];
    Dims shape;
    for (const InputDimension& dimension : lowered.inputs[index]) shape.push_back(dimension.size);
    environment.emplace(input.name, Value(scope, scope.builder().input(input.type.value(), std::move(shape))));
  }

  const Values outputs = lowerGraph(network.graph, scope, std::move(environment), network);
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index].isTensor()) continue;
    const std::string& name = network.graph.outputs[index].name;
    const auto producer = std::ranges::find_if(
        network.graph.nodes, [&](const tenon::Node& node) { return std::ranges::count(node.outputs, name) > 0; });
    fail("{}: '{}' is a sequence or an empty optional, but a model's outputs must be tensors", describe(*producer),
         name);
  }
  lowered.graph = std::move(scope.builder()).finish(nodesOf(outputs));
  lowered.inputSymbolCount = symbols.inputCount();
  lowered.symbolCount = symbols.count();
  return lowered;
}

}  // namespace

Values lowerGraph(const Graph& graph, Scope& scope, Environment environment, const Network& network) {
  const auto define = [&](std::string_view name) {
    if (const auto weight = graph.weights.find(name); weight != graph.weights.end()) {
      expectSupportedRank(weight->second.shape().size());
      environment.insert_or_assign(name, Value(scope, scope.builder().constant(weight->second)));
    } else if (!environment.contains(name)) {
      fail("no input, weight or node defines the tensor '{}'", name);
    }
  };

  for (const tenon::Node* node : scheduleOf(graph).nodes) {
    scope.symbols().countNode();
    scope.enter(*node);
    try {
      for (const std::string_view name : namesReadBy(*node)) define(name);
      const Values results = lowerNode(*node, scope, environment, network);
      for (size_t index = 0; index < std::min(results.size(), node->outputs.size()); ++index) {
        environment.insert_or_assign(node->outputs[index], results[index]);
      }
    } catch (const Violation& violation) {
      throw Violation(describe(*node) + ": " + violation.what());
    } catch (const Error& error) {
      fail("{}: {}", describe(*node), error.what());
    }
  }

  Values outputs;
  for (const TensorDeclaration& output : graph.outputs) {
    if (output.name.empty()) fail("an output has no name");
    define(output.name);
    const Value value = environment.at(output.name);
    outputs.push_back(value.isTensor() && output.type ? cast(value, *output.type) : value);
  }
  return outputs;
}

Values lowerBody(const Node& node, const Graph& body, Scope& scope, const Values& inputs,
                 const std::function<Value(Value)>& import) {
  if (body.inputs.size() != inputs.size())
    fail("its body must have {} inputs, not {}", inputs.size(), body.inputs.size());
  Environment environment;
  for (size_t k = 0; k < inputs.size(); ++k) environment.emplace(body.inputs[k].name, inputs[k]);
  for (const std::string_view name : scheduleOf(body).captures)
    environment.emplace(name, import(node.environment().at(name)));
  Values outputs = lowerGraph(body, scope, std::move(environment), node.network());
  scope.enter(node.source());
  return outputs;
}

Lowered lower(const Network& network, const ir::ConstantEvaluator& evaluate) {
  checkDeclarations(network.graph);
  checkOperators(network);
  Symbols symbols(network.graph.inputs);
  while (true) {
    try {
      Lowered lowered = lowerRound(network, symbols, evaluate);
      if (!symbols.hasLearned()) return lowered;
    } catch (const Symbols::Stale&) {
      continue;
    } catch (const Error&) {
      // What has been learned may cure it, as when a size that had to be fixed now is.
      if (!symbols.hasLearned()) throw;
    }
  }
}

}  // namespace tenon::lower
