// Reads and validates a node's inputs and attributes.
#include "lower/node.h"

#include <algorithm>

namespace tenon::lower {

int64_t Node::opset() const {
  const auto found = network_.opsets.find("");
  if (found == network_.opsets.end()) fail("the model gives no version for the standard operator set");
  return found->second;
}

Value Node::input(size_t index) const {
  if (!hasInput(index)) fail("input {} is missing", index);
  return *inputs_[index];
}

Value Node::input(size_t index, size_t leastRank, size_t mostRank) const {
  const Value value = input(index);
  if (value.rank() >= leastRank && value.rank() <= mostRank) return value;
  const std::string ranks = leastRank == mostRank     ? std::to_string(leastRank)
                            : mostRank == largestRank ? fmt::format("{} or more", leastRank)
                                                      : fmt::format("{} to {}", leastRank, mostRank);
  fail("input '{}' must have rank {}, but has the shape {}", source_.inputs[index], ranks,
       sym::toString(value.shape()));
}

Values Node::inputs() const {
  Values all;
  for (size_t index = 0; index < inputs_.size(); ++index) all.push_back(input(index));
  return all;
}

Dims Node::integers(size_t index, std::optional<size_t> count) const {
  Value value = input(index, 0, 1);
  if (count) value = conform(flatten(value), {static_cast<int64_t>(*count)}, fmt::format("input {}", index));
  return scope_.integersOf(value.node());
}

std::optional<Dims> Node::integersOr(size_t index, std::string_view attribute, std::optional<size_t> count) const {
  if (hasInput(index)) return integers(index, count);
  if (!has(attribute)) return std::nullopt;
  Dims values;
  for (const int64_t value : list(attribute)) values.emplace_back(std::clamp(value, -saturation, saturation));
  if (count && values.size() != *count) fail("'{}' must have {} values, not {}", attribute, *count, values.size());
  return values;
}

Dims Node::shapeFrom(size_t index) const {
  const Dims given = integers(index);
  expectSupportedRank(given.size());
  Dims shape;
  for (const Expr& size : given) shape.push_back(scope_.nonNegative(size, {"the shape {} has a negative size", given}));
  return shape;
}

template <typename T>
const T& Node::attribute(std::string_view name, std::string_view kind) const {
  const auto found = source_.attributes.find(name);
  if (found == source_.attributes.end()) fail("the attribute '{}' is missing", name);
  const T* value = std::get_if<T>(&found->second);
  if (value == nullptr) fail("the attribute '{}' must be {}", name, kind);
  return *value;
}

int64_t Node::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (fallback && !has(name)) return *fallback;
  return attribute<int64_t>(name, "an integer");
}

int64_t Node::positive(std::string_view name, std::optional<int64_t> fallback) const {
  const int64_t value = integer(name, fallback);
  if (value < 1) fail("the attribute '{}' must be positive, not {}", name, value);
  return value;
}

double Node::real(std::string_view name, std::optional<float> fallback) const {
  return fallback && !has(name) ? *fallback : attribute<float>(name, "a float");
}

const std::string& Node::text(std::string_view name) const { return attribute<std::string>(name, "a string"); }

std::string_view Node::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return *choices.begin();
  const std::string& given = text(name);
  if (std::ranges::find(choices, given) != choices.end()) return given;
  std::string all;
  for (const std::string_view choice : choices) all.append(all.empty() ? "" : ", ").append(choice);
  fail("the attribute '{}' is '{}', but must be one of: {}", name, given, all);
}

Shape Node::list(std::string_view name, std::optional<Shape> fallback) const {
  return fallback && !has(name) ? *std::move(fallback) : attribute<Shape>(name, "a list of integers");
}

const std::vector<float>& Node::reals(std::string_view name) const {
  return attribute<std::vector<float>>(name, "a list of floats");
}

const Tensor& Node::tensor(std::string_view name) const { return attribute<Tensor>(name, "a tensor"); }

const Graph& Node::graph(std::string_view name) const {
  const auto& graph = attribute<std::shared_ptr<Graph>>(name, "a graph");
  if (!graph) fail("the attribute '{}' holds no graph", name);
  return *graph;
}

DataType Node::type(std::string_view name, std::optional<DataType> fallback) const {
  return fallback && integer(name, 0) == 0 ? *fallback : dataTypeFromOnnx(integer(name));
}

size_t Node::axis(size_t rank, std::optional<int64_t> fallback) const {
  return normalizeAxis(integer("axis", fallback), rank);
}

Axes Node::axes(size_t rank) const {
  if (!has("axes")) return axesBetween(0, rank);
  return AxisList(scope_, sym::toDims(list("axes")), rank).constants().value();
}

Expr Node::divide(const Expr& size, const Expr& divisor, std::string_view what) const {
  if (divisor != 0) {
    if (const std::optional<Expr> quotient = divideExactly(size, divisor)) return *quotient;
  }
  const std::string text = fmt::format("{} must be a multiple of {{}}, but is {{}}", what);
  require(equal(mod(size, divisor), 0), {text, divisor, size});
  return floorDiv(size, divisor);
}

size_t normalizeAxis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

Dims firstAxes(size_t count) {
  const Axes axes = axesBetween(0, count);
  return sym::toDims(Shape(axes.begin(), axes.end()));
}

AxisList::AxisList(Scope& scope, const Dims& axes, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axes.size() > rank) fail("{} axes are too many for rank {}", axes.size(), rank);
  for (const Expr& given : axes) {
    scope.require(lessEqual(-count, given) * less(given, count),
                  {"axis {} is out of range for rank {}", given, Expr(count)});
    const Expr axis = mod(given, count);
    for (const Expr& earlier : axes_) scope.require(1 - equal(axis, earlier), {"the axes {} name one twice", axes});
    axes_.push_back(axis);
  }
}

std::optional<Axes> AxisList::constants() const {
  const std::optional<Shape> axes = sym::toShape(axes_);
  if (!axes) return std::nullopt;
  return Axes(axes->begin(), axes->end());
}

Expr AxisList::valueFor(size_t axis, const Dims& values, const Expr& fallback) const {
  Expr value = fallback;
  for (size_t entry = 0; entry < size(); ++entry) {
    value = select(equal(axes_[entry], static_cast<int64_t>(axis)), values[entry], value);
  }
  return value;
}

Dims AxisList::removeFrom(const Dims& shape) const {
  Dims result(shape.size() - size(), 1);
  Expr next = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr kept = 1 - contains(axis);
    for (size_t target = 0; target < result.size(); ++target) {
      result[target] = select(kept * equal(next, static_cast<int64_t>(target)), shape[axis], result[target]);
    }
    next = next + kept;
  }
  return result;
}

Dims AxisList::insertInto(const Dims& shape) const {
  Dims result(shape.size() + size(), 1);
  Expr next = 0;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    const Expr kept = 1 - contains(axis);
    for (size_t source = 0; source < shape.size(); ++source) {
      result[axis] = select(kept * equal(next, static_cast<int64_t>(source)), shape[source], result[axis]);
    }
    next = next + kept;
  }
  return result;
}

}  // namespace tenon::lower
