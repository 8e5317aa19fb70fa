// Turns requirements into errors, checks and facts, and small tensors into integer expressions.
#include "lower/scope.h"

#include <algorithm>

#include "ir/query.h"

namespace tenon::lower {
namespace {

/// The most elements that one tensor may give to shapes: Split needs one for each output.
constexpr int64_t mostIntegers = 1 << 16;

std::string escapeBraces(std::string_view text) {
  std::string escaped;
  for (const char letter : text) escaped.append(letter == '{' || letter == '}' ? 2 : 1, letter);
  return escaped;
}

/// The rule's text before each detail, and after the last.
std::vector<std::string_view> piecesOf(const Rule& rule) {
  std::vector<std::string_view> pieces{rule.text};
  while (pieces.size() <= rule.details.size()) {
    const std::string_view rest = pieces.back();
    pieces.back() = rest.substr(0, rest.find("{}"));
    pieces.push_back(rest.substr(pieces.back().size() + 2));
  }
  return pieces;
}

std::string wordingOf(const Rule& rule) {
  const std::vector<std::string_view> pieces = piecesOf(rule);
  std::string text(pieces.front());
  for (size_t index = 0; index < rule.details.size(); ++index) {
    const auto* shape = std::get_if<Dims>(&rule.details[index]);
    text += shape != nullptr ? sym::toString(*shape) : std::get<Expr>(rule.details[index]).toString();
    text += pieces[index + 1];
  }
  return text;
}

ir::Check checkOf(const Expr& condition, std::string_view subject, const Rule& rule) {
  const std::vector<std::string_view> pieces = piecesOf(rule);
  ir::Check check{condition, escapeBraces(subject) + ": " + escapeBraces(pieces.front()), {}};
  for (size_t index = 0; index < rule.details.size(); ++index) {
    const auto* shape = std::get_if<Dims>(&rule.details[index]);
    check.details.push_back(shape != nullptr ? *shape : Dims{std::get<Expr>(rule.details[index])});
    // A check prints a lone expression as a number.
    check.message += shape != nullptr && shape->size() == 1 ? "[{}]" : "{}";
    check.message += escapeBraces(pieces[index + 1]);
  }
  return check;
}

/// Rewrites remainders as quotients, so that a size padded to a multiple, n + (4 - n % 4) % 4, shows that it is one.
Expr withoutRemainders(const Expr& size) {
  return substitute(size, [](const Expr& atom) -> std::optional<Expr> {
    if (atom.kind() != sym::Kind::Mod || atom.operands()[1].constant().value_or(0) < 2) return std::nullopt;
    const Expr& divisor = atom.operands()[1];
    const Expr dividend = withoutRemainders(atom.operands()[0]);
    // What pads n is (-n) % d, which for d = 2 is spelled n % 2. It should leave the usual form of rounding up.
    if (divisor == 2) return 2 * ceilDiv(dividend, 2) - dividend;
    if (atom.operands()[0].range().max <= 0) return dividend + divisor * ceilDiv(-dividend, divisor);
    return dividend - divisor * floorDiv(dividend, divisor);
  });
}

Expr normalized(const Expr& integer) {
  const std::optional<int64_t> constant = integer.constant();
  return constant ? std::clamp(*constant, -saturation, saturation) : withoutRemainders(integer);
}

}  // namespace

void expectSupportedRank(size_t rank) {
  if (rank > largestRank) fail("a tensor has {} axes, but Tenon takes at most {}", rank, largestRank);
}

const std::string& nameOf(const tenon::Node& node) {
  const auto output = std::ranges::find_if_not(node.outputs, &std::string::empty);
  return node.name.empty() && output != node.outputs.end() ? *output : node.name;
}

std::string describe(const tenon::Node& node) { return fmt::format("node '{}' ({})", nameOf(node), node.type); }

Scope Scope::branch() const {
  Scope inner(symbols_, evaluate_);
  inner.isConditional_ = true;
  inner.enter(*node_);
  return inner;
}

void Scope::enter(const tenon::Node& node) {
  node_ = &node;
  builder_.setOrigins({nameOf(node)});
}

std::string Scope::reasonOf(const Rule& rule) const { return describe(*node_) + ": " + wordingOf(rule); }

void Scope::require(const Expr& condition, const Rule& rule) {
  if (condition.range().min >= 1) return;
  if (condition.range().max <= 0) throw Violation(wordingOf(rule));
  // Every layer of a model repeats the same conditions.
  if (!required_.insert(condition).second) return;
  builder_.check(checkOf(condition, describe(*node_), rule));
  if (!isConditional_) symbols_.assume(condition, [&] { return reasonOf(rule); });
}

void Scope::requireEqual(const Expr& a, const Expr& b, const Rule& rule) {
  if (a == b) return;
  require(equal(a, b), rule);
  if (!isConditional_) symbols_.assumeEqual(a, b, [&] { return reasonOf(rule); });
}

Expr Scope::nonNegative(const Expr& size, const Rule& rule) {
  require(lessEqual(0, size), rule);
  return max(size, 0);
}

std::optional<Tensor> Scope::constantOf(ir::Value value) const {
  if (!value->isConstant) return std::nullopt;
  if (const auto* constant = value->as<ir::Constant>()) return constant->tensor.aligned();
  if (const auto scalars = ir::scalarsOf(value)) {
    return ir::toTensor(value->type, sym::toShape(value->shape).value(), *scalars);
  }
  return evaluate_(value);
}

Dims Scope::integersOf(ir::Value value) {
  if (const auto known = integers_.find(value); known != integers_.end()) return known->second;
  const std::optional<Shape> shape = sym::toShape(value->shape);
  if (!shape) {
    fail("a tensor of sizes or axes has the shape {}, but its length must be fixed when the engine is built",
         sym::toString(value->shape));
  }
  const int64_t count = elementCount(*shape);
  if (count > mostIntegers) fail("a tensor of sizes or axes has {} elements; the limit is {}", count, mostIntegers);
  Dims integers = count == 0 ? Dims() : findIntegers(value, count);
  std::ranges::transform(integers, integers.begin(), normalized);
  return integers_[value] = std::move(integers);
}

Dims Scope::findIntegers(ir::Value value, int64_t count) {
  if (std::optional<Dims> elements = ir::elementsOf(value)) return *std::move(elements);

  Dims integers;
  if (const std::optional<Tensor> tensor = constantOf(value)) {
    for (int64_t at = 0; at < count; ++at) integers.emplace_back(ir::Scalar::at(*tensor, at).as<int64_t>());
    return integers;
  }

  // In a shape like [batch, n, 768], only n need wait for the device.
  const auto isSimple = [](ir::Value piece) { return !piece->is<ir::Concat>() && sym::toShape(piece->shape); };
  if (value->is<ir::Concat>() && value->rank() == 1 && std::ranges::all_of(value->inputs, isSimple)) {
    for (const ir::Value piece : value->inputs) std::ranges::copy(integersOf(piece), std::back_inserter(integers));
    return integers;
  }

  const bool isTruth = value->type == DataType::Bool;
  const sym::Range range = isTruth ? sym::Range{0, 1} : sym::Range{-saturation, saturation};
  ir::Value flat = builder_.cast(builder_.reshape(value, {count}), DataType::Int64);
  if (!isTruth) {
    flat = builder_.map(ir::ScalarOp::Max, {flat, builder_.fillLike(flat, -saturation)});
    flat = builder_.map(ir::ScalarOp::Min, {flat, builder_.fillLike(flat, saturation)});
  }
  for (int64_t at = 0; at < count; ++at) integers.push_back(freshSymbol(range));
  builder_.bind(flat, integers);
  return integers;
}

Expr Scope::bind(ir::Value value, sym::Range range) {
  if (range.min == range.max) return range.min;
  if (ir::elementsOf(value) || value->isConstant) return integersOf(value).front();
  const auto [entry, isNew] = integers_.try_emplace(value);
  if (isNew) {
    entry->second = {freshSymbol(range)};
    builder_.bind(builder_.reshape(value, {1}), entry->second);
  }
  return entry->second.front();
}

Expr Scope::freshSymbol(sym::Range range) {
  if (range.min == range.max) return range.min;
  return symbols_.fresh(fmt::format("{}#{}", nameOf(*node_), symbols_.count()), range);
}

}  // namespace tenon::lower
