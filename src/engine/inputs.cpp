#include "engine/inputs.h"

#include <algorithm>
#include <cmath>

namespace tenon::engine {
namespace {

/// For a dimension that no profile speaks of: a batch, the side of an image, or the length of a sequence.
int64_t guessSize(size_t axis, size_t rank) { return axis == 0 ? 1 : rank >= 4 ? (axis + 2 >= rank ? 224 : 3) : 128; }

bool fitsWithin(const Shape& shape, const Shape& limit) { return std::ranges::equal(shape, limit, std::less_equal{}); }

}  // namespace

TensorInfo describe(std::string name, ir::Value value) {
  TensorInfo info{std::move(name), value->type, {}};
  for (const sym::Expr& size : value->shape) {
    info.shape.push_back(size.constant() ? Dimension{size.offset(), ""} : Dimension{-1, size.toString()});
  }
  return info;
}

std::string listNames(const std::vector<TensorInfo>& tensors) {
  std::string text;
  for (const TensorInfo& tensor : tensors) text += fmt::format("{}'{}'", text.empty() ? "" : ", ", tensor.name);
  return text.empty() ? "none" : text;
}

InputRules::InputRules(const Network& network, const lower::Lowered& lowered, std::vector<Profile> profiles)
    : dimensions_(lowered.inputs),
      profiles_(std::move(profiles)),
      inputSymbolCount_(lowered.inputSymbolCount),
      symbolCount_(lowered.symbolCount) {
  for (size_t k = 0; k < dimensions_.size(); ++k)
    inputs_.push_back(describe(network.graph.inputs[k].name, lowered.graph.inputs[k]));
  if (profiles_.empty()) profiles_.emplace_back();
  for (size_t index = 0; index < profiles_.size(); ++index) {
    const Profile& profile = profiles_[index];
    for (const auto& [which, shapes] : {std::pair("min", &profile.min), {"opt", &profile.opt}, {"max", &profile.max}}) {
      withContext(fmt::format("the {} shapes of profile {}", which, index), [&, shapes = shapes] {
        for (const auto& [name, shape] : *shapes) check(indexOf(name), shape, index);
      });
    }
  }
}

size_t InputRules::indexOf(std::string_view name) const {
  const auto found = std::ranges::find(inputs_, name, &TensorInfo::name);
  if (found == inputs_.end()) fail("the model has no input '{}'; its inputs are {}", name, listNames(inputs_));
  return static_cast<size_t>(found - inputs_.begin());
}

void InputRules::expectProfile(size_t profile) const {
  if (profile >= profiles_.size())
    fail("there is no profile {}; the engine's last is {}", profile, profiles_.size() - 1);
}

void InputRules::checkModel(size_t input, const Shape& shape) const {
  const std::vector<lower::InputDimension>& dimensions = dimensions_[input];
  const auto refuse = [&](std::string_view detail) {
    sym::Dims expected;
    for (const lower::InputDimension& dimension : dimensions) expected.push_back(dimension.size);
    fail("input '{}' has shape {}, but the model takes {}{}", inputs_[input].name, toString(shape),
         sym::toString(expected), detail);
  };
  if (shape.size() != dimensions.size()) refuse("");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto& [size, reason] = dimensions[axis];
    const sym::Range range = size.range();
    if (shape[axis] >= range.min && shape[axis] <= range.max) continue;
    const bool small = shape[axis] < range.min;
    const std::string bound = size.constant() ? ""
                                              : fmt::format(" with {} at {} {}", size.toString(),
                                                            small ? "least" : "most", small ? range.min : range.max);
    refuse(reason.empty() ? bound : fmt::format("{} ({})", bound, reason));
  }
}

void InputRules::check(size_t input, const Shape& shape, size_t profile) const {
  checkModel(input, shape);
  const std::string& name = inputs_[input].name;
  const Profile& limits = profiles_[profile];
  if (const auto least = limits.min.find(name); least != limits.min.end() && !fitsWithin(least->second, shape)) {
    fail("input '{}' has shape {}, but profile {} allows at least {}; rebuild with a smaller --minShapes", name,
         toString(shape), profile, toString(least->second));
  }
  if (const auto most = limits.max.find(name); most != limits.max.end() && !fitsWithin(shape, most->second)) {
    fail("input '{}' has shape {}, but profile {} allows at most {}; rebuild with a larger --maxShapes", name,
         toString(shape), profile, toString(most->second));
  }
}

sym::Bindings InputRules::bind(std::span<const Shape> shapes) const {
  sym::Bindings sizes(symbolCount_, 0);
  std::vector<std::optional<size_t>> setters(inputSymbolCount_);
  for (size_t input = 0; input < shapes.size(); ++input) {
    for (size_t axis = 0; axis < shapes[input].size(); ++axis) {
      const auto& [size, reason] = dimensions_[input][axis];
      if (size.constant()) continue;
      std::optional<size_t>& setter = setters[size.id()];
      if (setter && sizes[size.id()] != shapes[input][axis]) {
        fail("input '{}' has shape {} and input '{}' has shape {}, but '{}' must be the same in both, not {} and {}{}",
             inputs_[*setter].name, toString(shapes[*setter]), inputs_[input].name, toString(shapes[input]),
             size.name(), sizes[size.id()], shapes[input][axis], reason.empty() ? "" : " (" + reason + ")");
      }
      setter = input;
      sizes[size.id()] = shapes[input][axis];
    }
  }
  return sizes;
}

void InputRules::forEachSymbol(const Shapes& shapes, const std::function<void(int, int64_t)>& visit) const {
  for (const auto& [name, shape] : shapes) {
    for (size_t axis = 0; const lower::InputDimension& dimension : dimensions_[indexOf(name)]) {
      if (!dimension.size.constant()) visit(dimension.size.id(), shape[axis]);
      ++axis;
    }
  }
}

std::vector<sym::Range> InputRules::rangesOf(size_t profile) const {
  std::vector<sym::Range> ranges(inputSymbolCount_);
  for (const auto& dimensions : dimensions_) {
    for (const lower::InputDimension& dimension : dimensions) {
      if (!dimension.size.constant()) ranges[dimension.size.id()] = dimension.size.range();
    }
  }
  forEachSymbol(profiles_[profile].min,
                [&](int symbol, int64_t size) { ranges[symbol].min = std::max(ranges[symbol].min, size); });
  forEachSymbol(profiles_[profile].max,
                [&](int symbol, int64_t size) { ranges[symbol].max = std::min(ranges[symbol].max, size); });
  return ranges;
}

sym::Bindings InputRules::typical(size_t profile) const {
  expectProfile(profile);
  const std::vector<sym::Range> ranges = rangesOf(profile);
  // One is the only count that data is nearly sure to allow.
  sym::Bindings sizes(symbolCount_, 1);
  for (const auto& dimensions : dimensions_) {
    for (size_t axis = 0; axis < dimensions.size(); ++axis) {
      if (dimensions[axis].size.constant()) continue;
      const int symbol = dimensions[axis].size.id();
      sizes[symbol] = std::max(std::min(guessSize(axis, dimensions.size()), ranges[symbol].max), ranges[symbol].min);
    }
  }
  forEachSymbol(profiles_[profile].opt, [&](int symbol, int64_t size) { sizes[symbol] = size; });
  return sizes;
}

std::optional<sym::Bindings> InputRules::largest(size_t profile) const {
  sym::Bindings sizes(inputSymbolCount_, -1);
  forEachSymbol(profiles_[profile].max, [&](int symbol, int64_t size) { sizes[symbol] = size; });
  if (std::ranges::count(sizes, -1) > 0) return std::nullopt;
  sizes.resize(symbolCount_);
  return sizes;
}

std::vector<sym::Bindings> InputRules::ladder() const {
  std::vector<sym::Bindings> rungs;
  for (size_t profile = 0; profile < profiles_.size(); ++profile) rungs.push_back(typical(profile));
  for (size_t profile = 0; profile < profiles_.size(); ++profile) {
    const std::vector<sym::Range> ranges = rangesOf(profile);
    for (const int power : {1, -1, 2, -2, 3, -3, 4, -4, 5, 6, 7, 8, 9}) {
      const double factor = std::pow(3, power);
      // The first symbol, which is usually the batch, takes as much of the factor as it may.
      sym::Bindings sizes = rungs[profile];
      double left = factor;
      for (size_t symbol = 0; symbol < ranges.size() && std::max(left, 1 / left) > 1.5; ++symbol) {
        const auto from = static_cast<double>(std::max<int64_t>(sizes[symbol], 1));
        sizes[symbol] =
            std::max(std::min(std::max<int64_t>(std::llround(from * left), 1), ranges[symbol].max), ranges[symbol].min);
        left *= from / static_cast<double>(std::max<int64_t>(sizes[symbol], 1));
      }
      std::fill(sizes.begin() + inputSymbolCount_, sizes.end(), std::llround(std::max(factor, 1.0)));
      rungs.push_back(std::move(sizes));
    }
  }
  return rungs;
}

Shapes InputRules::shapesAt(const sym::Bindings& sizes) const {
  Shapes shapes;
  for (size_t input = 0; input < inputs_.size(); ++input) {
    Shape& shape = shapes[inputs_[input].name];
    for (const lower::InputDimension& dimension : dimensions_[input]) shape.push_back(dimension.size.evaluate(sizes));
  }
  return shapes;
}

}  // namespace tenon::engine
