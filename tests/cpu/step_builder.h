// Builds steps by hand, and runs them on the CPU back end.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "cpu/backend.h"

namespace tenon::cpu {

using ir::ScalarOp;
using sym::Dims;
using sym::Expr;

inline Expr sizeSymbol(int id) { return Expr::symbol(id, fmt::format("size{}", id), {0, 1 << 30}); }

inline std::vector<float> randomValues(int64_t count, float low = -1, float high = 1) {
  static std::mt19937 generator(1);
  std::vector<float> values(static_cast<size_t>(count));
  for (float& value : values) value = std::uniform_real_distribution(low, high)(generator);
  return values;
}

/// NaN matches NaN. The tolerance is absolute up to 1, and relative above.
inline testing::AssertionResult areClose(const std::vector<float>& actual, const std::vector<double>& expected,
                                         double tolerance = 1e-5) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  for (size_t k = 0; k < actual.size(); ++k) {
    if (actual[k] == expected[k] || (std::isnan(actual[k]) && std::isnan(expected[k]))) continue;
    if (std::abs(actual[k] - expected[k]) / std::max(1.0, std::abs(expected[k])) <= tolerance) continue;
    return testing::AssertionFailure() << "element " << k << " is " << actual[k] << ", not " << expected[k];
  }
  return testing::AssertionSuccess();
}

/// Slots and buffers have the same numbers. The methods that add instructions return their positions.
class StepBuilder {
 public:
  using Kind = plan::Instruction::Kind;

  explicit StepBuilder(Dims extents, uint64_t innerAxes = 0) {
    step.primitive = ir::Map{};
    step.program = {std::move(extents), innerAxes, {}};
  }

  Expr index(int axis) const { return Expr::index(axis, step.program.extents[axis]); }

  Expr denseOffset() const {
    const Dims& extents = step.program.extents;
    return sym::offsetOf(sym::indicesOf(extents), sym::rowMajorStrides(extents));
  }

  int input(const Tensor& tensor, bool isConstant = false) {
    step.slots.push_back({buffers.size(), tensor.type(), isConstant, false});
    buffers.push_back(tensor);
    return static_cast<int>(buffers.size()) - 1;
  }

  template <typename T>
  int input(const std::vector<T>& values, bool isConstant = false) {
    return input(Tensor({std::ssize(values)}, values), isConstant);
  }

  /// Its bytes are all ones, which is NaN, so that a missed element shows.
  int output(int64_t count, DataType type = DataType::Float32) {
    Tensor tensor(type, {count});
    std::fill_n(static_cast<uint8_t*>(tensor.mutableData()), tensor.byteSize(), type == DataType::Bool ? 1 : 0xFF);
    const int slot = input(tensor);
    step.slots.back().isWritten = true;
    return slot;
  }

  template <typename T>
  int constant(T value) {
    return add({.kind = Kind::Constant, .type = dataTypeOf<T>, .constant = ir::Scalar(dataTypeOf<T>, value)});
  }
  int iota(const Expr& expr, DataType type = DataType::Int64) {
    return add({.kind = Kind::Index, .type = type, .expr = expr});
  }
  int load(int slot, const Expr& offset, std::vector<int> operands = {}) {
    return add({Kind::Load, step.slots[slot].type, std::move(operands), {}, offset, slot});
  }
  int accumulator() {
    return add({.kind = Kind::Accumulator, .type = DataType::Float32, .axes = (1U << step.program.extents.size()) - 1});
  }
  int apply(ScalarOp op, const std::vector<int>& operands) {
    return add({Kind::Apply, ir::isPredicate(op) ? DataType::Bool : typeOf(operands.back()), operands, op});
  }
  int cast(int value, DataType type) { return add({Kind::Apply, type, {value}, ScalarOp::Cast}); }
  int bound(int value, const Expr& limit) { return add({Kind::Bound, DataType::Int64, {value}, {}, limit}); }
  int reduce(ScalarOp op, int value) { return add({Kind::Reduce, typeOf(value), {value}, op}); }

  /// Returns the slot of a new output.
  int store(int value, const Expr& offset, int64_t count) {
    const int slot = output(count, typeOf(value));
    add({Kind::Store, typeOf(value), {value}, {}, offset, slot});
    return slot;
  }

  /// Returns the fault word. Weights that the kernel says it has copied are taken away.
  int32_t run(const sym::Bindings& sizes = {}, int threads = 3) {
    const auto backend = createBackend(threads);
    const plan::KernelRequest request{&step, backend->tactics(step, sizes).front()};
    plan::Binaries binaries;
    const auto kernel = backend->compile({&request, 1}, binaries).front();
    std::vector<void*> addresses;
    for (const Tensor& buffer : buffers) addresses.push_back(const_cast<void*>(buffer.data()));
    released = kernel->prepare(addresses);
    for (const int slot : released) addresses[slot] = nullptr;
    const plan::Kernel* launched = kernel.get();
    int32_t fault = 0;
    backend->bind({&launched, 1}, sizes)->run(addresses, &fault, nullptr);
    return fault;
  }

  template <typename T = float>
  std::vector<T> result(int slot) const {
    const Tensor tensor = buffers[slot].converted(dataTypeOf<T>);
    return {tensor.values<T>().begin(), tensor.values<T>().end()};
  }

  DataType typeOf(int value) const { return step.program.instructions[value].type; }

  plan::Step step;
  std::vector<Tensor> buffers;
  std::vector<int> released;

 private:
  int add(plan::Instruction instruction) {
    std::vector<plan::Instruction>& instructions = step.program.instructions;
    instruction.axes |= instruction.expr.axes();
    for (const int operand : instruction.operands) instruction.axes |= instructions[operand].axes;
    if (instruction.kind == Kind::Reduce) instruction.axes &= ~step.program.innerAxes;
    instructions.push_back(std::move(instruction));
    return static_cast<int>(instructions.size()) - 1;
  }
};

}  // namespace tenon::cpu
