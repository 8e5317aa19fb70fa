// Writes graphs of primitives in a few words, and runs them on the CPU back end.
#pragma once

#include "cpu/backend.h"
#include "engine/compile.h"
#include "ir/builder.h"
#include "plan/constants.h"
#include "plan/memory.h"
#include "plan/tactics.h"
#include "tensors.h"

namespace tenon::test {

using ir::ScalarOp;
using ir::Value;
using sym::Dims;
using sym::Expr;

/// A size that is chosen at run time: symbol 0.
inline Expr anySize(int64_t least = 0) { return Expr::symbol(0, "n", {least, INT32_MAX}); }

class Sketch : public ir::Builder {
 public:
  Value floats(Dims shape) { return input(DataType::Float32, std::move(shape)); }
  Value weight(Shape shape, float scale = 1) { return constant(noise(std::move(shape), ++seed_, scale)); }

  Value unary(ScalarOp op, Value x) { return map(op, {x}); }
  /// `b` broadcasts to the shape of `a`.
  Value binary(ScalarOp op, Value a, Value b) { return map(op, {a, broadcast(b, a->shape)}); }
  Value binary(ScalarOp op, Value a, double b) { return map(op, {a, fillLike(a, b)}); }
  Value plus(Value a, Value b) { return binary(ScalarOp::Add, a, b); }
  Value product(Value a, Value b) { return matMul(a, b, DataType::Float32); }
  Value linear(Value x, int64_t width, float scale = 1) {
    return product(x, weight({width, x->shape.back().offset()}, scale));
  }
  Value normalized(Value x, ir::Norm::Kind kind = ir::Norm::Kind::Layer) { return norm(x, {kind, {x->rank() - 1}}); }
  Value softmax(Value x) { return normalized(x, ir::Norm::Kind::Softmax); }

  ir::Graph returning(std::vector<Value> outputs) { return std::move(*this).finish(std::move(outputs)); }
  std::string text(Value output) { return toString(returning({output})); }

 private:
  unsigned seed_ = 0;
};

template <typename Primitive>
std::vector<Value> nodesOf(const ir::Graph& graph) {
  std::vector<Value> found;
  for (const auto& node : graph.nodes) {
    if (node->is<Primitive>()) found.push_back(node.get());
  }
  return found;
}

inline plan::Target cpuTarget() { return cpu::createBackend(1)->target(); }

/// The outputs of a plan of one stage.
inline std::vector<Tensor> run(const plan::Plan& plan, std::vector<Tensor> inputs, const sym::Bindings& sizes = {}) {
  const auto backend = cpu::createBackend(1);
  plan::Binaries none;
  plan::Constants constants(plan, *backend, plan::compileUntimed(*backend, plan.preparation, none));
  const std::vector<plan::Step>& steps = plan.stages.at(0).steps;
  const auto owners = plan::compileUntimed(*backend, steps, none);
  std::vector<const plan::Kernel*> kernels;
  for (const auto& kernel : owners) {
    constants.share(steps[kernels.size()], {&kernel, 1});
    kernels.push_back(kernel.get());
  }

  std::vector<void*> addresses = constants.addresses();
  std::vector<std::shared_ptr<void>> temporaries;
  for (size_t k = 0; k < addresses.size(); ++k) {
    if (plan.buffers[k].role != plan::Buffer::Role::Temporary) continue;
    const size_t bytes = plan::byteSize(plan.buffers[k], sizes);
    // All ones are NaN, so that reading what nothing wrote shows.
    addresses[k] = std::memset(temporaries.emplace_back(cpu::driver().allocate(bytes)).get(), 0xFF, bytes);
  }
  for (size_t k = 0; k < inputs.size(); ++k)
    addresses[plan.inputs[k].buffer] = inputs[k].size() > 0 ? inputs[k].mutableData() : nullptr;
  std::vector<Tensor> outputs;
  for (const auto& [buffer, shape] : plan.outputs)
    addresses[buffer] = outputs.emplace_back(plan.buffers[buffer].type, sym::evaluate(shape, sizes)).mutableData();
  int32_t fault = 0;
  backend->bind(kernels, sizes)->run(addresses, &fault, nullptr);
  EXPECT_EQ(fault, 0);
  return outputs;
}

inline plan::Plan planOf(const ir::Graph& graph, const plan::Target& target = cpuTarget()) {
  return engine::makePlan(graph, Precision::Float32, target);
}

/// Seeded values for each input of a graph, which are all floats.
inline std::vector<Tensor> noiseFor(const ir::Graph& graph, const sym::Bindings& sizes = {}) {
  std::vector<Tensor> inputs;
  for (Value input : graph.inputs)
    inputs.push_back(noise(sym::evaluate(input->shape, sizes), 100 + inputs.size()).converted(input->type));
  return inputs;
}

}  // namespace tenon::test
