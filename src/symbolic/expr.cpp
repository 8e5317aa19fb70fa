// Interning, inspection, evaluation and printing of expressions.
#include <algorithm>
#include <mutex>
#include <tuple>
#include <unordered_map>

#include "support/error.h"
#include "support/hash.h"
#include "symbolic/node.h"

namespace tenon::sym {
namespace {

/// Parts are shared, so a formula can double with each node of a model, and soon take forever to evaluate.
constexpr int64_t lengthLimit = 1 << 20;

/// Holds no expression alive: the last owner of one removes it.
struct InternTable {
  struct Entry {
    const ExprNode* address;
    std::weak_ptr<const ExprNode> node;
  };
  std::mutex mutex;
  std::unordered_multimap<uint64_t, Entry> entries;
};

InternTable& internTable() {
  static auto* table = new InternTable;  // Never destroyed, because static expressions may outlive it.
  return *table;
}

void release(const ExprNode* node) {
  {
    InternTable& table = internTable();
    const std::lock_guard lock(table.mutex);
    auto entry = table.entries.equal_range(node->hash).first;
    while (entry->second.address != node) ++entry;
    table.entries.erase(entry);
  }
  delete node;
}

bool sameForm(const ExprNode& a, const ExprNode& b) {
  const auto form = [](const ExprNode& n) {
    return std::tie(n.kind, n.id, n.offset, n.operands, n.terms, n.name, n.range);
  };
  return form(a) == form(b);
}

std::string grouped(const Expr& expr) {
  const bool bare =
      expr.constant() || (expr.kind() != Kind::Sum && expr.kind() != Kind::FloorDiv && expr.kind() != Kind::Mod);
  return bare ? expr.toString() : "(" + expr.toString() + ")";
}

std::string sumToString(const ExprNode& node) {
  std::string text;
  const auto append = [&](int64_t coefficient, std::string factors) {
    std::string digits = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (!factors.empty()) digits = digits == "1" ? std::move(factors) : digits + " * " + factors;
    text += text.empty() ? (coefficient < 0 ? "-" : "") : (coefficient < 0 ? " - " : " + ");
    text += digits;
  };
  for (const Term& term : node.terms) {
    std::string factors;
    for (const Expr& factor : term.factors) factors += (factors.empty() ? "" : " * ") + grouped(factor);
    append(term.coefficient, factors);
  }
  if (node.offset != 0 || text.empty()) append(node.offset, "");
  return text;
}

}  // namespace

Expr ExprNode::intern(ExprNode node) {
  node.range = rangeOf(node);
  Hasher hasher;
  hasher.add(node.kind).add(node.id).add(node.offset).add(node.range.min).add(node.range.max);
  int64_t indexedLength = 1;
  const auto include = [&](const Expr& part) {
    node.length += part.length();
    indexedLength += part.axes() != 0 ? part.length() : 1;
    hasher.add(part.hash());
    node.axes |= part.axes();
    node.symbolCount = std::max(node.symbolCount, part.symbolCount());
  };
  std::ranges::for_each(node.operands, include);
  for (const Term& term : node.terms) {
    hasher.add(term.coefficient);
    std::ranges::for_each(term.factors, include);
  }
  node.hash = hasher.value();
  if (node.axes != 0) node.length = indexedLength;
  if (node.length > lengthLimit) {
    throw Overflow(
        fmt::format("a size or index has a formula of over {} parts; give the inputs fixed shapes", lengthLimit));
  }

  InternTable& table = internTable();
  const std::lock_guard lock(table.mutex);
  for (auto [entry, end] = table.entries.equal_range(node.hash); entry != end; ++entry) {
    // An entry's node is deleted only after the entry is erased, so it can be compared even if it has expired.
    if (!sameForm(*entry->second.address, node)) continue;
    if (auto known = entry->second.node.lock()) return Expr(std::move(known));
  }
  std::shared_ptr<const ExprNode> fresh(new ExprNode(std::move(node)), release);
  table.entries.emplace(fresh->hash, InternTable::Entry{fresh.get(), fresh});
  return Expr(std::move(fresh));
}

Expr ExprNode::atom(Kind kind, std::vector<Expr> operands) {
  Expr result = intern({.kind = kind, .operands = std::move(operands)});
  const Range range = result.range();
  return range.min == range.max ? Expr(range.min) : result;
}

Expr::Expr(int64_t value) {
  // Small constants are made so often that they are neither looked up nor counted.
  constexpr int64_t lowest = -2;
  constexpr int64_t highest = 128;
  static const auto* small = [] {
    auto* constants = new std::vector<Expr>;  // Never destroyed, like the table.
    for (int64_t k = lowest; k <= highest; ++k) constants->push_back(ExprNode::intern({.offset = k}));
    return constants;
  }();
  node_ = value < lowest || value > highest
              ? ExprNode::intern({.offset = value}).node_
              : std::shared_ptr<const ExprNode>(std::shared_ptr<void>(), (*small)[value - lowest].node_.get());
}

Expr Expr::symbol(int id, std::string name, Range range) {
  if (range.min == range.max) return range.min;
  return ExprNode::intern(
      {.kind = Kind::Symbol, .id = id, .name = std::move(name), .range = range, .symbolCount = id + 1});
}

Expr Expr::index(int axis, const Expr& extent) {
  if (axis >= 64) fail("tensors have at most 64 axes");
  if (extent == 1) return 0;
  return ExprNode::intern({.kind = Kind::Index, .id = axis, .operands = {extent}, .axes = uint64_t{1} << axis});
}

Kind Expr::kind() const { return node_->kind; }
int Expr::id() const { return node_->id; }
const std::string& Expr::name() const { return node_->name; }
const std::vector<Expr>& Expr::operands() const { return node_->operands; }
int64_t Expr::offset() const { return node_->offset; }
Range Expr::range() const { return node_->range; }
uint64_t Expr::hash() const { return node_->hash; }
uint64_t Expr::axes() const { return node_->axes; }
int Expr::symbolCount() const { return node_->symbolCount; }
int64_t Expr::length() const { return node_->length; }

std::vector<Term> Expr::terms() const { return kind() == Kind::Sum ? node_->terms : std::vector<Term>{{1, {*this}}}; }

std::optional<int64_t> Expr::constant() const {
  if (kind() == Kind::Sum && node_->terms.empty()) return node_->offset;
  return std::nullopt;
}

int64_t Expr::evaluate(std::span<const int64_t> symbols, std::span<const int64_t> indices) const {
  const auto operand = [&](size_t k) { return operands()[k].evaluate(symbols, indices); };
  switch (kind()) {
    case Kind::Sum: break;
    case Kind::Symbol:
    case Kind::Index: {
      const auto values = kind() == Kind::Symbol ? symbols : indices;
      if (static_cast<size_t>(id()) >= values.size()) fail("{} has no value yet", toString());
      return values[id()];
    }
    case Kind::FloorDiv: return floorDivide(operand(0), operand(1));
    case Kind::Mod: {
      const int64_t a = operand(0);
      const int64_t b = operand(1);
      return checkedAdd(a, checkedMul(-1, checkedMul(b, floorDivide(a, b))));
    }
    case Kind::Min: return std::min(operand(0), operand(1));
    case Kind::Max: return std::max(operand(0), operand(1));
    case Kind::Select: return operand(operand(0) >= 0 ? 1 : 2);
  }
  int64_t total = offset();
  for (const Term& term : node_->terms) {
    int64_t product = term.coefficient;
    for (const Expr& factor : term.factors) product = checkedMul(product, factor.evaluate(symbols, indices));
    total = checkedAdd(total, product);
  }
  return total;
}

std::string Expr::toString() const {
  const auto operand = [&](size_t k) { return operands()[k].toString(); };
  switch (kind()) {
    case Kind::Sum: break;
    case Kind::Symbol: return name();
    case Kind::Index: return fmt::format("i{}", id());
    case Kind::FloorDiv: return grouped(operands()[0]) + " / " + grouped(operands()[1]);
    case Kind::Mod: return grouped(operands()[0]) + " % " + grouped(operands()[1]);
    case Kind::Min: return fmt::format("min({}, {})", operand(0), operand(1));
    case Kind::Max: return fmt::format("max({}, {})", operand(0), operand(1));
    case Kind::Select: return fmt::format("({} >= 0 ? {} : {})", operand(0), operand(1), operand(2));
  }
  return sumToString(*node_);
}

bool precedes(const Expr& a, const Expr& b) {
  const auto key = [](const Expr& e) { return std::tuple(e.kind(), e.id(), e.hash()); };
  return key(a) < key(b);
}

}  // namespace tenon::sym
