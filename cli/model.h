// The MODEL argument of a command, which is an ONNX file or an engine, and the tensors given for its inputs.
#pragma once

#include "tenon/engine.h"

namespace tenon::cli {

/// What the flags that all commands share have said.
struct ModelOptions {
  std::string path;
  BuildConfig config;
  RuntimeOptions runtime;
  bool verbose = false;
};

/// An ONNX file is compiled only once the shapes to tune for are known.
class Model {
 public:
  explicit Model(const ModelOptions& options);

  /// Loads files for some of the inputs. Each argument is name:FILE, or FILE for the first input that is left.
  Tensors loadInputs(const std::vector<std::string>& arguments) const;

  /// Throws unless every input has a tensor.
  void expectAllInputs(const Tensors& tensors) const;

  /// `shapes` are those about to be used. An ONNX file is tuned for them, unless a flag gave it a profile.
  Engine engine(const Shapes& shapes) const;

 private:
  std::string inputNames() const;

  const ModelOptions& options_;
  std::variant<Network, Engine> source_;
  std::vector<TensorDeclaration> inputs_;
};

Shapes shapesOf(const Tensors& tensors);

/// A context with the given input shapes, and typical ones for the other inputs.
Context contextFor(const Engine& engine, Shapes shapes);

}  // namespace tenon::cli
