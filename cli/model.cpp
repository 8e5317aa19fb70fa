// Opens the MODEL argument, and matches files to its inputs.
#include "model.h"

#include <algorithm>

#include "support/error.h"

namespace tenon::cli {
namespace {

struct InputFile {
  const TensorDeclaration* input = nullptr;
  std::string path;
};

/// Names and paths may both hold colons, so the longest name that the model has decides where to split.
InputFile splitArgument(const std::string& argument, const std::vector<TensorDeclaration>& inputs) {
  InputFile file{nullptr, argument};
  for (const TensorDeclaration& input : inputs) {
    for (const std::string_view quote : {"", "'", "\""}) {
      const std::string prefix = fmt::format("{0}{1}{0}:", quote, input.name);
      if (argument.starts_with(prefix) && argument.size() - prefix.size() < file.path.size()) {
        file = {&input, argument.substr(prefix.size())};
      }
    }
  }
  return file;
}

Tensor loadInput(const TensorDeclaration& input, const std::string& path) {
  Tensor tensor = Tensor::load(path);
  // A .npy file has no other way to hold bfloat16.
  if (input.type == DataType::BFloat16 && tensor.type() == DataType::Float32) return tensor.converted(*input.type);
  if (input.type && tensor.type() != input.type) {
    fail("input '{}' must be {}, but '{}' holds {}", input.name, nameOf(*input.type), path, nameOf(tensor.type()));
  }
  return tensor;
}

}  // namespace

Model::Model(const ModelOptions& options) : options_(options) {
  if (Engine::isEngineFile(options.path)) {
    const Engine& engine = source_.emplace<Engine>(Engine::load(options.path, options.runtime));
    for (const TensorInfo& input : engine.inputs()) inputs_.push_back({input.name, input.type, input.shape});
  } else {
    inputs_ = source_.emplace<Network>(Network::load(options.path)).graph.inputs;
  }
}

Tensors Model::loadInputs(const std::vector<std::string>& arguments) const {
  Tensors tensors;
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const InputFile file = splitArgument(argument, inputs_);
    if (file.input != nullptr) {
      if (tensors.contains(file.input->name)) fail("input '{}' is given twice", file.input->name);
      tensors[file.input->name] = loadInput(*file.input, file.path);
    } else if (argument.find(':') == std::string::npos || std::filesystem::exists(argument)) {
      unnamed.push_back(argument);
    } else {
      fail("'{}' is no file, and the model has no input called '{}'; it has {}", argument,
           argument.substr(0, argument.rfind(':')), inputNames());
    }
  }
  for (const std::string& path : unnamed) {
    const auto input = std::ranges::find_if(inputs_, [&](const auto& each) { return !tensors.contains(each.name); });
    if (input == inputs_.end()) fail("no input is left for '{}'; the model has {}", path, inputNames());
    tensors[input->name] = loadInput(*input, path);
  }
  return tensors;
}

void Model::expectAllInputs(const Tensors& tensors) const {
  for (const TensorDeclaration& input : inputs_) {
    if (!tensors.contains(input.name)) {
      fail("no file is given for input '{}'; the model has {}", input.name, inputNames());
    }
  }
}

Engine Model::engine(const Shapes& shapes) const {
  if (const auto* engine = std::get_if<Engine>(&source_)) return *engine;
  BuildConfig config = options_.config;
  if (config.profiles.empty() && !shapes.empty()) config.profiles.push_back({.opt = shapes});
  return Engine::build(std::get<Network>(source_), config, options_.runtime);
}

std::string Model::inputNames() const {
  std::string names;
  for (const TensorDeclaration& input : inputs_) names += fmt::format("{}'{}'", names.empty() ? "" : ", ", input.name);
  return names.empty() ? "none" : names;
}

Shapes shapesOf(const Tensors& tensors) {
  Shapes shapes;
  for (const auto& [name, tensor] : tensors) shapes[name] = tensor.shape();
  return shapes;
}

Context contextFor(const Engine& engine, Shapes shapes) {
  shapes.merge(engine.typicalShapes());
  Context context = engine.createContext();
  for (const auto& [name, shape] : shapes) context.setInputShape(name, shape);
  return context;
}

}  // namespace tenon::cli
