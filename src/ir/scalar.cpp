#include "ir/scalar.h"

#include <array>
#include <limits>

namespace tenon::ir {
namespace {

constexpr std::array infos{
#define TENON_INFO(Name, function, arity, domain) ScalarOpInfo{#function, arity, Domain::domain},
    TENON_SCALAR_OPS(TENON_INFO)
#undef TENON_INFO
        ScalarOpInfo{"select", 3, Domain::Any},
    ScalarOpInfo{"cast", 1, Domain::Any}};

template <typename T, typename Result>
Result call(Result (*function)(T), std::span<const Scalar> operands) {
  return function(operands[0].as<T>());
}

template <typename T, typename Result>
Result call(Result (*function)(T, T), std::span<const Scalar> operands) {
  return function(operands[0].as<T>(), operands[1].as<T>());
}

template <typename T>
Scalar evaluateAs(ScalarOp op, DataType result, std::span<const Scalar> operands) {
  switch (op) {
#define TENON_CASE(Name, function, arity, domain)                                                     \
  case ScalarOp::Name:                                                                                \
    if constexpr (inDomain<T>(Domain::domain)) return {result, call(&scalar::function<T>, operands)}; \
    break;
    TENON_SCALAR_OPS(TENON_CASE)
#undef TENON_CASE
    case ScalarOp::Select: return operands[operands[0].as<bool>() ? 1 : 2];
    case ScalarOp::Cast: return {result, operands[0].as<T>()};
  }
  fail("{} does not take {}", infoOf(op).function, nameOf(operands[0].type()));
}

}  // namespace

const ScalarOpInfo& infoOf(ScalarOp op) { return infos.at(static_cast<size_t>(op)); }

bool accepts(ScalarOp op, DataType operand) {
  return visitType(operand, [&]<typename T>() { return inDomain<typename Computed<T>::Type>(infoOf(op).domain); });
}

bool isPredicate(ScalarOp op) {
  return op == ScalarOp::Equal || op == ScalarOp::Less || op == ScalarOp::LessEqual || op == ScalarOp::IsNan;
}

Scalar Scalar::at(const Tensor& tensor, int64_t offset) {
  Scalar result;
  result.type_ = tensor.type();
  const size_t size = sizeOf(tensor.type());
  std::memcpy(&result.bits_, static_cast<const std::byte*>(tensor.data()) + offset * size, size);
  if (tensor.type() == DataType::Bool) result.bits_ = result.bits_ != 0 ? 1 : 0;
  return result;
}

Tensor toTensor(DataType type, Shape shape, std::span<const Scalar> elements) {
  Tensor tensor(type, std::move(shape));
  auto* next = static_cast<std::byte*>(tensor.mutableData());
  for (const Scalar& element : elements) {
    const uint64_t bits = element.bits();
    std::memcpy(next, &bits, sizeOf(type));
    next += sizeOf(type);
  }
  return tensor;
}

Scalar evaluate(ScalarOp op, DataType result, std::span<const Scalar> operands) {
  return visitType(operands[0].type(),
                   [&]<typename T>() { return evaluateAs<typename Computed<T>::Type>(op, result, operands); });
}

Scalar identityOf(ScalarOp op, DataType type) {
  if (op == ScalarOp::Add || op == ScalarOp::Mul) return {type, op == ScalarOp::Mul ? 1 : 0};
  if (isFloat(type)) return {type, op == ScalarOp::Min ? HUGE_VALF : -HUGE_VALF};
  return visitType(type, [&]<typename T>() {
    using Limits = std::numeric_limits<typename Computed<T>::Type>;
    return Scalar(type, op == ScalarOp::Min ? Limits::max() : Limits::lowest());
  });
}

}  // namespace tenon::ir
