#include "engine/compile.h"

#include <map>

#include "cpu/backend.h"
#include "ir/builder.h"
#include "passes/passes.h"
#include "plan/constants.h"
#include "plan/fuse.h"
#include "plan/tactics.h"

namespace tenon::engine {
namespace {

/// A graph of only what `value` depends on.
ir::Graph extract(ir::Value value) {
  std::map<size_t, ir::Value> needed;
  for (std::vector<ir::Value> waiting{value}; !waiting.empty();) {
    ir::Value node = waiting.back();
    waiting.pop_back();
    if (needed.emplace(node->id, node).second) waiting.insert(waiting.end(), node->inputs.begin(), node->inputs.end());
  }
  ir::Builder builder;
  for (auto& [id, node] : needed) {
    std::vector<ir::Value> inputs;
    for (ir::Value input : node->inputs) inputs.push_back(needed.at(input->id));
    builder.setOrigins(node->origins);
    node = builder.copy(*node, std::move(inputs));
  }
  return std::move(builder).finish({needed.at(value->id)});
}

}  // namespace

plan::Plan makePlan(const ir::Graph& lowered, Precision precision, const plan::Target& target) {
  ir::verify(lowered);
  ir::Graph graph = passes::recogniseAttention(passes::recogniseNorms(lowered));
  if (target.mergeProducts) graph = passes::mergeProducts(graph);
  if (target.pairedColumns) graph = passes::pairRotations(passes::pairGates(graph));
  if (!target.narrowFloats) {
    graph = passes::widenOperands(graph);
  } else if (precision != Precision::Float32) {
    graph = passes::narrowOperands(graph, precision == Precision::Float16 ? DataType::Float16 : DataType::BFloat16,
                                   evaluateConstant);
  }
  return plan::fuse(passes::decompose(graph, target.runs), target);
}

Tensor evaluateConstant(ir::Value value) {
  if (const auto* constant = value->as<ir::Constant>()) return constant->tensor.aligned();
  const auto backend = cpu::createBackend(1);
  const plan::Plan plan = makePlan(extract(value), Precision::Float32, backend->target());
  plan::Binaries none;
  const plan::Constants constants(plan, *backend, plan::compileUntimed(*backend, plan.preparation, none));

  // The output is a constant, so all that is left to run is the one step that writes it.
  Tensor result(value->type, sym::toShape(value->shape).value());
  std::vector<void*> addresses = constants.addresses();
  addresses[plan.outputs[0].buffer] = result.mutableData();
  const std::shared_ptr<plan::Kernel> copy = plan::compileUntimed(*backend, plan.stages[0].steps, none).at(0);
  copy->prepare(addresses);
  const plan::Kernel* kernel = copy.get();
  int32_t fault = 0;
  backend->bind({&kernel, 1}, {})->run(addresses, &fault, nullptr);
  return result;
}

}  // namespace tenon::engine
