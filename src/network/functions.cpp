#include "network/functions.h"

#include "network/wire.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// A small file can nest calls that multiply without end.
constexpr size_t mostInlinedNodes = 1 << 20;

std::shared_ptr<Graph>* subgraphIn(Attribute& attribute) { return std::get_if<std::shared_ptr<Graph>>(&attribute); }

/// Copies a function's body for one call.
class Call {
 public:
  Call(const Node& call, const Function& function, std::string prefix)
      : call_(call), function_(function), prefix_(std::move(prefix)) {
    const Graph& body = function.body;
    if (call.inputs.size() > body.inputs.size() || call.outputs.size() > body.outputs.size())
      fail("the function '{}' takes {} inputs and gives {} outputs, but is called with {} and {}", call.type,
           body.inputs.size(), body.outputs.size(), call.inputs.size(), call.outputs.size());
    for (size_t k = 0; k < body.inputs.size(); ++k)
      arguments_[body.inputs[k].name] = k < call.inputs.size() ? call.inputs[k] : "";
  }

  std::list<Node> nodes() const {
    Graph body = copy(function_.body);
    for (size_t k = 0; k < call_.outputs.size(); ++k) {
      if (!call_.outputs[k].empty()) body.nodes.push_back({"Identity", {body.outputs[k].name}, {call_.outputs[k]}});
    }
    return std::move(body.nodes);
  }

 private:
  void rename(std::string& name) const {
    const auto argument = arguments_.find(name);
    if (!name.empty()) name = argument != arguments_.end() ? argument->second : prefix_ + name;
  }

  Graph copy(Graph graph) const {
    for (TensorDeclaration& input : graph.inputs) rename(input.name);
    for (TensorDeclaration& output : graph.outputs) rename(output.name);
    Tensors weights;
    for (const auto& [name, weight] : graph.weights) weights.emplace(prefix_ + name, weight);
    graph.weights = std::move(weights);
    for (Node& node : graph.nodes) {
      if (!node.name.empty()) node.name.insert(0, prefix_);
      for (std::string& name : node.inputs) rename(name);
      for (std::string& name : node.outputs) rename(name);
      node.attributes = resolve(node.attributes);
    }
    return graph;
  }

  decltype(Node::attributes) resolve(const decltype(Node::attributes)& attributes) const {
    decltype(Node::attributes) resolved;
    for (const auto& [name, value] : attributes) {
      const auto* source = std::get_if<std::string>(&value);
      if (source == nullptr || !name.starts_with(referenceMark)) {
        if (auto* graph = subgraphIn(resolved[name] = value)) *graph = std::make_shared<Graph>(copy(**graph));
        continue;
      }
      for (const auto* given : {&call_.attributes, &function_.defaults}) {
        if (const auto found = given->find(*source); found != given->end())
          resolved.emplace(name.substr(1), found->second);
      }
    }
    return resolved;
  }

  const Node& call_;
  const Function& function_;
  std::string prefix_;
  std::map<std::string, std::string> arguments_;
};

class Inliner {
 public:
  explicit Inliner(const Functions& functions) : functions_(functions) {}

  void expand(std::list<Node>& nodes, int depth) {
    if (depth > maxGraphDepth) fail("functions call themselves, or are nested more than {} deep", maxGraphDepth);
    nodeCount_ += depth > 0 ? nodes.size() : 0;
    if (nodeCount_ > mostInlinedNodes) fail("the model's functions expand to more than {} nodes", mostInlinedNodes);
    for (auto node = nodes.begin(); node != nodes.end();) {
      const auto function = functions_.find({node->domain, node->type});
      if (function == functions_.end()) {
        for (auto& [name, attribute] : node->attributes) {
          if (auto* graph = subgraphIn(attribute)) expand((*graph)->nodes, depth + 1);
        }
        ++node;
        continue;
      }
      // The number keeps apart calls that have one name, and keeps their tensors apart from the caller's.
      const std::string prefix = fmt::format("{}#{}/", node->name.empty() ? node->type : node->name, callCount_++);
      std::list<Node> body = Call(*node, function->second, prefix).nodes();
      expand(body, depth + 1);
      nodes.splice(node, body);
      node = nodes.erase(node);
    }
  }

 private:
  const Functions& functions_;
  size_t callCount_ = 0;
  size_t nodeCount_ = 0;
};

}  // namespace

void inlineFunctions(Graph& graph, const Functions& functions) {
  if (!functions.empty()) Inliner(functions).expand(graph.nodes, 0);
}

}  // namespace tenon::onnx
