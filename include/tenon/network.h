// The editable graph of ONNX operators from which an engine is built.
#pragma once

#include <list>
#include <optional>
#include <variant>

#include "tenon/tensor.h"

namespace tenon {

struct Graph;

using Attribute = std::variant<int64_t, float, std::string, Tensor, std::shared_ptr<Graph>, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>>;

/// One operator. Tensors are connected by name; an empty name is an omitted optional input or output.
struct Node {
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes = {};
  std::string name = {};
  /// Empty for ONNX's standard operators.
  std::string domain = {};
};

/// An input or output of a graph. Those of a network's inputs need a type and a shape.
struct TensorDeclaration {
  std::string name;
  std::optional<DataType> type = {};
  std::optional<std::vector<Dimension>> shape = {};
};

struct Graph {
  /// Without the weights, which some files list among the inputs too.
  std::vector<TensorDeclaration> inputs;
  std::vector<TensorDeclaration> outputs;
  Tensors weights;
  /// In any order. A list, so that a reference to a node survives edits around it.
  std::list<Node> nodes;
};

struct Network {
  /// Reads an ONNX file. Its weights, external ones too, stay in the mapped files.
  static Network load(const std::filesystem::path& path);

  /// Reads a serialized ModelProto, copying it. External weights are looked for in `folder`.
  static Network parse(std::span<const std::byte> bytes, const std::filesystem::path& folder = {});

  /// Writes an ONNX file. Weights that would take it past 2 GB go into `<path>.data`.
  void save(const std::filesystem::path& path) const;

  Graph graph;
  /// The operator set's version for each domain.
  std::map<std::string, int64_t, std::less<>> opsets = {{"", 23}};
};

}  // namespace tenon
