#include "ir/fold.h"

#include <algorithm>

#include "ir/query.h"

namespace tenon::ir {
namespace {

/// What `query` says of each value, if it says something of all.
template <typename Query>
auto allOf(const std::vector<Value>& values, Query query) {
  std::optional<std::vector<typename decltype(query(nullptr))::value_type>> answers(std::in_place);
  for (Value value : values) {
    auto answer = query(value);
    if (!answer) return decltype(answers){};
    answers->push_back(std::move(*answer));
  }
  return answers;
}

template <typename T>
std::vector<T> column(const std::vector<std::vector<T>>& rows, size_t index) {
  std::vector<T> result;
  result.reserve(rows.size());
  for (const auto& row : rows) result.push_back(row[index]);
  return result;
}

/// Small and short enough that arithmetic on two such formulas neither overflows nor swells.
bool isModest(const Expr& expr) {
  const auto modest = [](int64_t value) { return value >= INT32_MIN && value <= INT32_MAX; };
  const std::vector<sym::Term> terms = expr.terms();
  return modest(expr.offset()) && terms.size() <= 16 && std::ranges::all_of(terms, [&](const sym::Term& term) {
           return modest(term.coefficient) && term.factors.size() <= 8;
         });
}

/// Division that rounds toward zero.
std::optional<Expr> truncatedDiv(const Expr& a, const Expr& b) {
  if (b.range().min < 0) return std::nullopt;
  // Symbolic division cancels common factors, which is wrong for a zero divisor; only sizes may be divided so.
  if (b.range().min == 0 && (a.axes() | b.axes()) != 0) return std::nullopt;
  return sym::selectNonNegative(a, sym::floorDiv(a, b), -sym::floorDiv(-a, b));
}

std::optional<Expr> applyToFormulas(ScalarOp op, DataType from, DataType to, const Dims& x) {
  if (isUnwieldy(x)) return std::nullopt;
  if (op == ScalarOp::Select) return sym::select(x[0], x[1], x[2]);
  if (op == ScalarOp::Min) return sym::min(x[0], x[1]);
  if (op == ScalarOp::Max) return sym::max(x[0], x[1]);
  if (std::ranges::all_of(x, [](const Expr& e) { return e.constant().has_value(); }) && !isFloat(to) &&
      to != DataType::UInt64) {
    std::vector<Scalar> operands;
    for (const Expr& e : x) operands.emplace_back(from, e.offset());
    return evaluate(op, to, operands).as<int64_t>();
  }
  if (!std::ranges::all_of(x, isModest)) return std::nullopt;
  const bool logical = from == DataType::Bool;
  switch (op) {
    case ScalarOp::Add: return x[0] + x[1];
    case ScalarOp::Sub: return x[0] - x[1];
    case ScalarOp::Mul: return x[0] * x[1];
    case ScalarOp::Neg: return -x[0];
    case ScalarOp::Abs: return sym::max(x[0], -x[0]);
    case ScalarOp::Div: return truncatedDiv(x[0], x[1]);
    case ScalarOp::Mod: return x[1].range().min > 0 ? std::optional(sym::mod(x[0], x[1])) : std::nullopt;
    case ScalarOp::Rem:
      if (x[1].range().min > 0) return x[0] - x[1] * *truncatedDiv(x[0], x[1]);
      return std::nullopt;
    case ScalarOp::Equal: return sym::equal(x[0], x[1]);
    case ScalarOp::Less: return sym::less(x[0], x[1]);
    case ScalarOp::LessEqual: return sym::lessEqual(x[0], x[1]);
    case ScalarOp::And: return logical ? std::optional(sym::min(x[0], x[1])) : std::nullopt;
    case ScalarOp::Or: return logical ? std::optional(sym::max(x[0], x[1])) : std::nullopt;
    case ScalarOp::Xor: return logical ? std::optional(sym::select(x[1], 1 - x[0], x[0])) : std::nullopt;
    case ScalarOp::Cast: return to == DataType::Bool ? 1 - sym::equal(x[0], 0) : x[0];
    default: return std::nullopt;
  }
}

/// The operand that an operation returns unchanged, given what is known of the others.
Value survivorOf(ScalarOp op, const std::vector<Value>& operands) {
  const auto is = [&](size_t k, double value) {
    const auto uniform = uniformValueOf(operands[k]);
    return uniform && uniform->as<double>() == value;
  };
  const auto other = [&](double value) { return is(1, value) ? operands[0] : is(0, value) ? operands[1] : nullptr; };
  const bool logical = operands[0]->type == DataType::Bool;
  switch (op) {
    case ScalarOp::Add:  // Adding zero would turn -0 into +0, which nothing in inference depends on.
    case ScalarOp::Or:
    case ScalarOp::Xor: return other(0);
    case ScalarOp::Mul: return other(1);
    case ScalarOp::And: return logical ? other(1) : nullptr;
    case ScalarOp::Sub: return is(1, 0) ? operands[0] : nullptr;
    case ScalarOp::Div: return is(1, 1) ? operands[0] : nullptr;
    case ScalarOp::Select:
      if (is(0, 1) || operands[1] == operands[2]) return operands[1];
      return is(0, 0) ? operands[2] : nullptr;
    default: return nullptr;
  }
}

/// Joins row-major pieces, each of which is `outer` equal runs.
template <typename T>
std::vector<T> interleave(const std::vector<std::vector<T>>& pieces, size_t outer) {
  std::vector<T> joined;
  for (size_t run = 0; run < outer; ++run) {
    for (const auto& piece : pieces) {
      const size_t length = piece.size() / outer;
      std::ranges::copy(std::span(piece).subspan(run * length, length), std::back_inserter(joined));
    }
  }
  return joined;
}

}  // namespace

Value foldMap(Builder& builder, ScalarOp op, const std::vector<Value>& operands, DataType type) {
  const Dims& shape = operands[0]->shape;
  const DataType from = operands.back()->type;
  if (Value survivor = survivorOf(op, operands)) return survivor;
  if (const auto uniforms = allOf(operands, uniformValueOf)) return builder.fill(evaluate(op, type, *uniforms), shape);
  if (const auto scalars = allOf(operands, scalarsOf)) {
    std::vector<Scalar> results;
    for (size_t k = 0; k < scalars->front().size(); ++k) results.push_back(evaluate(op, type, column(*scalars, k)));
    return builder.constant(toTensor(type, *sym::toShape(shape), results));
  }
  if (const auto elements = allOf(operands, elementsOf); elements && !isFloat(type)) {
    Dims results;
    for (size_t k = 0; k < elements->front().size(); ++k) {
      const auto result = applyToFormulas(op, from, type, column(*elements, k));
      if (!result) return nullptr;
      results.push_back(*result);
    }
    return builder.literal(type, *sym::toShape(shape), results);
  }
  if (const auto formulas = allOf(operands, formulaOf)) {
    if (const auto result = applyToFormulas(op, from, type, *formulas)) return builder.iota(type, shape, *result);
  }
  return nullptr;
}

Value foldConcat(Builder& builder, const std::vector<Value>& pieces, size_t axis, const Dims& dims) {
  const auto shape = sym::toShape(dims);
  if (!shape || elementCount(*shape) > smallTensorLimit) return nullptr;
  const auto outer = static_cast<size_t>(sym::product(std::span(dims).first(axis)).offset());
  const DataType type = pieces[0]->type;
  if (const auto scalars = allOf(pieces, scalarsOf)) {
    return builder.constant(toTensor(type, *shape, interleave(*scalars, outer)));
  }
  const auto elements = allOf(pieces, elementsOf);
  return elements ? builder.literal(type, *shape, interleave(*elements, outer)) : nullptr;
}

Value foldGather(Builder& builder, Value data, const std::vector<Value>& positions) {
  const Dims& shape = positions[0]->shape;
  const auto inRange = [&](const Dims& position) {
    return std::ranges::equal(position, data->shape, [](const Expr& at, const Expr& extent) {
      return sym::provablyLessEqual(0, at) && sym::less(at, extent) == 1;
    });
  };
  if (const auto formulas = allOf(positions, formulaOf); formulas && inRange(*formulas)) {
    return builder.view(data, shape, *formulas);
  }
  const auto elements = elementsOf(data);
  const auto places = elements ? allOf(positions, elementsOf) : std::nullopt;
  if (!places) return nullptr;
  Dims results;
  for (size_t k = 0; k < places->front().size(); ++k) {
    const Dims position = column(*places, k);
    const auto offset =
        inRange(position) ? sym::offsetOf(position, sym::rowMajorStrides(data->shape)).constant() : std::nullopt;
    if (!offset) return nullptr;
    results.push_back((*elements)[*offset]);
  }
  return builder.literal(data->type, *sym::toShape(shape), results);
}

Value foldReduce(Builder& builder, ScalarOp op, Value value, const Dims& shape) {
  const auto elements = elementsOf(value);
  if (!elements || elements->empty() || sym::product(shape) != 1) return nullptr;
  std::optional<Expr> total = elements->front();
  for (size_t k = 1; total && k < elements->size(); ++k) {
    total = applyToFormulas(op, value->type, value->type, {*total, (*elements)[k]});
  }
  return total ? builder.iota(value->type, shape, *total) : nullptr;
}

}  // namespace tenon::ir
