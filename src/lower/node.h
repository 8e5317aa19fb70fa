// One ONNX node as its operator's function sees it: lowered inputs, and attributes that are checked as they are read.
#pragma once

#include "lower/layout.h"

namespace tenon::lower {

/// The tensors that a graph's nodes can name.
using Environment = std::unordered_map<std::string_view, Value>;

class Node {
 public:
  using Inputs = std::vector<std::optional<Value>>;

  Node(const tenon::Node& source, Inputs inputs, Scope& scope, const Environment& environment, const Network& network)
      : source_(source), inputs_(std::move(inputs)), scope_(scope), environment_(environment), network_(network) {}

  const tenon::Node& source() const { return source_; }
  Scope& scope() const { return scope_; }
  const Environment& environment() const { return environment_; }
  const Network& network() const { return network_; }
  /// The version of the standard operator set.
  int64_t opset() const;

  bool hasInput(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  Value input(size_t index) const;
  /// Throws unless the input's rank is within the bounds.
  Value input(size_t index, size_t leastRank, size_t mostRank = largestRank) const;
  Values inputs() const;
  size_t outputCount() const { return source_.outputs.size(); }
  bool hasOutput(size_t index) const { return index < outputCount() && !source_.outputs[index].empty(); }

  /// The elements of an input of rank 0 or 1, of which there must be `count` if that is given.
  Dims integers(size_t index, std::optional<size_t> count = {}) const;
  /// The same for a list that older opsets give as an attribute. Nothing if it is given neither way.
  std::optional<Dims> integersOr(size_t index, std::string_view attribute, std::optional<size_t> count = {}) const;
  /// The elements of an input that is a shape.
  Dims shapeFrom(size_t index) const;

  bool has(std::string_view name) const { return source_.attributes.contains(name); }
  /// An attribute with no fallback is required.
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  int64_t positive(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  double real(std::string_view name, std::optional<float> fallback = {}) const;
  const std::string& text(std::string_view name) const;
  /// One of `choices`; the first if the attribute is absent.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  Shape list(std::string_view name, std::optional<Shape> fallback = {}) const;
  const std::vector<float>& reals(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;
  const Graph& graph(std::string_view name) const;
  DataType type(std::string_view name, std::optional<DataType> fallback = {}) const;
  /// The attribute "axis", counted from the front of a tensor of that rank.
  size_t axis(size_t rank, std::optional<int64_t> fallback = {}) const;
  /// The attribute "axes", or else every axis.
  Axes axes(size_t rank) const;

  void require(const Expr& condition, const Rule& rule) const { scope_.require(condition, rule); }
  void requireEqual(const Expr& a, const Expr& b, const Rule& rule) const { scope_.requireEqual(a, b, rule); }
  /// Requires `size` to be a multiple of `divisor`, and returns the quotient.
  Expr divide(const Expr& size, const Expr& divisor, std::string_view what) const;

 private:
  template <typename T>
  const T& attribute(std::string_view name, std::string_view kind) const;

  const tenon::Node& source_;
  Inputs inputs_;
  Scope& scope_;
  const Environment& environment_;
  const Network& network_;
};

/// Counts a negative axis from the back. Throws if it is out of range.
size_t normalizeAxis(int64_t axis, size_t rank);

/// The axes 0 to count - 1.
Dims firstAxes(size_t count);

/// Distinct axes of a tensor, which may be known only when the engine runs. With constants, every choice folds away.
class AxisList {
 public:
  AxisList(Scope& scope, const Dims& axes, size_t rank);

  size_t size() const { return axes_.size(); }
  /// The axes, if they are known now.
  std::optional<Axes> constants() const;
  /// The entry of `values` that stands where the list has `axis`, or `fallback` if the list lacks it.
  Expr valueFor(size_t axis, const Dims& values, const Expr& fallback) const;
  Expr contains(size_t axis) const { return valueFor(axis, Dims(size(), 1), 0); }
  /// `shape` without the listed axes.
  Dims removeFrom(const Dims& shape) const;
  /// `shape` with a one at each listed axis.
  Dims insertInto(const Dims& shape) const;

 private:
  Dims axes_;
};

}  // namespace tenon::lower
