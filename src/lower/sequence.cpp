// Sequences and optionals. They exist only while lowering, so their lengths and positions must be known by then.
#include <algorithm>

#include "lower/graph.h"
#include "lower/operators.h"

namespace tenon::lower {
namespace {

constexpr int64_t longestSequence = 1 << 16;

int64_t known(const Expr& number, std::string_view what) {
  if (!number.constant()) fail("{} is {}, but must be known when the engine is built", what, number.toString());
  return number.offset();
}

/// The position that an input gives, which is at most `last`; and that if the input is absent.
int64_t positionOf(const Node& node, size_t index, int64_t last) {
  const int64_t length = std::ssize(node.input(0).items());
  const int64_t given = node.hasInput(index) ? known(node.integers(index, 1).front(), "the position") : last;
  const int64_t position = given < 0 ? given + length : given;
  if (position < 0 || position > last) fail("position {} is out of range for a sequence of {}", given, length);
  return position;
}

Value sequenceOf(const Node& node, const Values& items) {
  for (const Value& item : items) {
    if (item.type() != items[0].type()) fail("the tensors of a sequence must have one type");
  }
  return Value::sequence(node.scope(), items);
}

Value at(Node& node) {
  const Values items = node.input(0).items();
  return items[positionOf(node, 1, std::ssize(items) - 1)];
}

Value insert(Node& node) {
  Values items = node.input(0).items();
  items.insert(items.begin() + positionOf(node, 2, std::ssize(items)), node.input(1));
  return sequenceOf(node, items);
}

Value erase(Node& node) {
  Values items = node.input(0).items();
  items.erase(items.begin() + positionOf(node, 1, std::ssize(items) - 1));
  return sequenceOf(node, items);
}

Value length(Node& node) { return iota(node.scope(), DataType::Int64, {}, std::ssize(node.input(0).items())); }

Value concatenate(Node& node) {
  Values items = node.input(0).items();
  if (items.empty()) fail("the sequence is empty");
  const bool stacks = node.flag("new_axis");
  const size_t rank = items[0].rank();
  const size_t axis = node.axis(rank + (stacks ? 1 : 0));
  for (Value& item : items) {
    if (item.rank() != rank) fail("the tensors must have one rank");
    if (stacks) item = insertAxis(item, axis);
  }
  return concat(items, axis);
}

Value split(Node& node) {
  const Value x = node.input(0, 1);
  const size_t axis = node.axis(x.rank(), 0);
  const Expr& size = x.size(axis);
  Dims lengths = node.hasInput(1) ? node.integers(1) : Dims{1};
  if (!node.hasInput(1) || node.input(1).rank() == 0) {
    const Expr piece = lengths[0];
    node.require(less(0, piece), "the length of a piece must be positive");
    const int64_t count = known(ceilDiv(size, max(piece, 1)), "the number of pieces");
    if (count > longestSequence) fail("the sequence would have {} tensors; the limit is {}", count, longestSequence);
    lengths.clear();
    for (int64_t k = 0; k < count; ++k) lengths.push_back(min(piece, size - piece * k));
  }
  const Rule rule("cannot split a size of {} into {}", size, lengths);
  const bool keepsAxis = node.hasInput(1) || node.flag("keepdims", true);
  Values items;
  Expr start = 0;
  for (const Expr& each : lengths) {
    items.push_back(keepsAxis ? slice(x, axis, start, node.scope().nonNegative(each, rule)) : pick(x, axis, start));
    start = start + each;
  }
  node.requireEqual(start, size, rule);
  return sequenceOf(node, items);
}

Values mapItems(Node& node) {
  const Graph& body = node.graph("body");
  const size_t count = node.input(0).items().size();
  std::vector<Values> columns(body.outputs.size());
  for (size_t k = 0; k < count; ++k) {
    Values inputs = node.inputs();
    for (Value& input : inputs) {
      if (!input.isSequence()) continue;
      if (input.items().size() != count) fail("the sequences must have one length");
      input = input.items()[k];
    }
    const Values outputs = lowerBody(node, body, node.scope(), inputs, std::identity());
    for (size_t column = 0; column < columns.size(); ++column) columns[column].push_back(outputs[column]);
  }
  Values results;
  for (const Values& column : columns) results.push_back(sequenceOf(node, column));
  return results;
}

bool holdsElement(const Node& node) {
  return node.hasInput(0) && (node.input(0).isTensor() || node.input(0).isSequence());
}

Value elementOf(Node& node) {
  node.require(holdsElement(node) ? 1 : 0, "the optional is empty");
  return node.input(0);
}

}  // namespace

Operators sequenceOperators() {
  return {
      {"ConcatFromSequence", "sequence", concatenate},
      {"Optional", "value?",
       [](Node& node) { return node.hasInput(0) ? node.input(0) : Value::nothing(node.scope()); }},
      {"OptionalGetElement", "value", elementOf},
      {"OptionalHasElement", "value?",
       [](Node& node) { return fill(node.scope(), DataType::Bool, holdsElement(node) ? 1 : 0); }},
      {"SequenceAt", "sequence index", at},
      {"SequenceConstruct", "any same*", [](Node& node) { return sequenceOf(node, node.inputs()); }},
      {"SequenceEmpty", "", [](Node& node) { return sequenceOf(node, {}); }},
      {"SequenceErase", "sequence index?", erase},
      {"SequenceInsert", "sequence any index?", insert},
      {"SequenceLength", "sequence", length},
      {"SequenceMap", "sequence value*", mapItems},
      {"SplitToSequence", "any index?", split},
  };
}

}  // namespace tenon::lower
