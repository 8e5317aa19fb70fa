// The shapes that an engine's inputs may have, and the symbol values that they give.
#pragma once

#include "lower/lower.h"
#include "tenon/engine.h"

namespace tenon::engine {

class InputRules {
 public:
  /// Throws if a profile contradicts the model or itself.
  InputRules(const Network& network, const lower::Lowered& lowered, std::vector<Profile> profiles);

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  int inputSymbolCount() const { return inputSymbolCount_; }

  /// Throws, naming the inputs that there are.
  size_t indexOf(std::string_view name) const;

  /// Throws unless the engine has that profile. One with none has a profile 0 that allows everything.
  void expectProfile(size_t profile) const;
  size_t profileCount() const { return profiles_.size(); }

  /// Throws if the model or the profile rules the shape out.
  void check(size_t input, const Shape& shape, size_t profile) const;

  /// The symbols' values, with zero for those that depend on data. Throws if dimensions that must be equal differ.
  sym::Bindings bind(std::span<const Shape> shapes) const;

  /// The profile's `opt` shapes, with guesses for what it leaves out, the sizes that depend on data among them.
  sym::Bindings typical(size_t profile) const;
  /// The profile's `max` shapes, if it limits every dimension.
  std::optional<sym::Bindings> largest(size_t profile) const;
  /// The typical sizes of every profile, and after them smaller and larger ones within it.
  std::vector<sym::Bindings> ladder() const;

  Shapes shapesAt(const sym::Bindings& sizes) const;

 private:
  void checkModel(size_t input, const Shape& shape) const;
  /// For each input symbol, the values that the model and the profile allow.
  std::vector<sym::Range> rangesOf(size_t profile) const;
  void forEachSymbol(const Shapes& shapes, const std::function<void(int symbol, int64_t size)>& visit) const;

  std::vector<TensorInfo> inputs_;
  std::vector<std::vector<lower::InputDimension>> dimensions_;
  std::vector<Profile> profiles_;
  int inputSymbolCount_;
  int symbolCount_;
};

TensorInfo describe(std::string name, ir::Value value);

/// "'a', 'b'".
std::string listNames(const std::vector<TensorInfo>& tensors);

}  // namespace tenon::engine
