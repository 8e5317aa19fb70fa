// Serializes a Network as a ModelProto.
#include "network/stored_tensor.h"
#include "network/wire.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

using Writer = protozero::pbf_writer;

/// It has every element type and field written here, and older runtimes refuse later ones.
constexpr int64_t irVersion = 10;

// A nested Writer drops a message that stays empty, but an empty shape is a scalar's and an empty dimension is a
// dynamic one. These two are therefore serialized apart.
std::string serialize(const Dimension& dimension) {
  std::string message;
  Writer writer(message);
  if (!dimension.isDynamic()) {
    writer.add_int64(DimensionField::Value, dimension.size);
  } else if (!dimension.name.empty()) {
    writer.add_string(DimensionField::Name, dimension.name);
  }
  return message;
}

std::string serialize(const std::vector<Dimension>& shape) {
  std::string message;
  Writer writer(message);
  for (const Dimension& dimension : shape) writer.add_message(ShapeField::Dimension, serialize(dimension));
  return message;
}

void writeDeclaration(Writer message, const TensorDeclaration& declaration) {
  message.add_string(ValueInfoField::Name, declaration.name);
  Writer type(message, ValueInfoField::Type);
  Writer tensor(type, TypeField::Tensor);
  if (declaration.type) tensor.add_int32(TensorTypeField::ElementType, static_cast<int32_t>(*declaration.type));
  if (declaration.shape) tensor.add_message(TensorTypeField::Shape, serialize(*declaration.shape));
}

class GraphWriter {
 public:
  explicit GraphWriter(const StoreExternal& store) : store_(store) {}

  void writeGraph(Writer message, const Graph& graph, const std::string& name) {
    if (depth_++ > maxGraphDepth) fail("graphs are nested more than {} deep", maxGraphDepth);
    for (const Node& node : graph.nodes) writeNode({message, GraphField::Node}, node);
    message.add_string(GraphField::Name, name);
    for (const auto& [weightName, tensor] : graph.weights) {
      Writer weight(message, GraphField::Initializer);
      writeTensor(weight, weightName, tensor, store_(tensor));
    }
    for (const TensorDeclaration& input : graph.inputs) writeDeclaration({message, GraphField::Input}, input);
    for (const TensorDeclaration& output : graph.outputs) writeDeclaration({message, GraphField::Output}, output);
    --depth_;
  }

 private:
  void writeNode(Writer message, const Node& node) {
    for (const std::string& input : node.inputs) message.add_string(NodeField::Input, input);
    for (const std::string& output : node.outputs) message.add_string(NodeField::Output, output);
    if (!node.name.empty()) message.add_string(NodeField::Name, node.name);
    message.add_string(NodeField::Type, node.type);
    for (const auto& [name, value] : node.attributes) {
      Writer attribute(message, NodeField::Attribute);
      attribute.add_string(AttributeField::Name, name);
      attribute.add_int64(AttributeField::Type, attributeTypeOf(writeValue(attribute, name, value)));
    }
    if (!node.domain.empty()) message.add_string(NodeField::Domain, node.domain);
  }

  /// Returns the field that it wrote.
  uint32_t writeValue(Writer& message, const std::string& name, const Attribute& value) {
    if (const auto* integer = std::get_if<int64_t>(&value)) {
      message.add_int64(AttributeField::Int, *integer);
      return AttributeField::Int;
    }
    if (const auto* real = std::get_if<float>(&value)) {
      message.add_float(AttributeField::Float, *real);
      return AttributeField::Float;
    }
    if (const auto* text = std::get_if<std::string>(&value)) {
      message.add_string(AttributeField::String, *text);
      return AttributeField::String;
    }
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      Writer nested(message, AttributeField::Tensor);
      writeTensor(nested, {}, *tensor, store_(*tensor));
      return AttributeField::Tensor;
    }
    if (const auto* graph = std::get_if<std::shared_ptr<Graph>>(&value)) {
      if (*graph == nullptr) fail("attribute '{}' is a null graph", name);
      writeGraph({message, AttributeField::Graph}, **graph, name);
      return AttributeField::Graph;
    }
    if (const auto* integers = std::get_if<std::vector<int64_t>>(&value)) {
      for (const int64_t integer : *integers) message.add_int64(AttributeField::Ints, integer);
      return AttributeField::Ints;
    }
    if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
      for (const float real : *reals) message.add_float(AttributeField::Floats, real);
      return AttributeField::Floats;
    }
    for (const std::string& text : std::get<std::vector<std::string>>(value)) {
      message.add_string(AttributeField::Strings, text);
    }
    return AttributeField::Strings;
  }

  const StoreExternal& store_;
  int depth_ = 0;
};

}  // namespace

std::string write(const Network& network, const StoreExternal& store) {
  std::string model;
  Writer message(model);
  message.add_int64(ModelField::IrVersion, irVersion);
  message.add_string(ModelField::ProducerName, "tenon");
  GraphWriter(store).writeGraph({message, ModelField::Graph}, network.graph, "main");
  for (const auto& [domain, version] : network.opsets) {
    Writer opset(message, ModelField::OpsetImport);
    opset.add_string(OpsetField::Domain, domain);
    opset.add_int64(OpsetField::Version, version);
  }
  if (model.size() > maxMessageBytes) fail("an ONNX file holds at most 2 GB, but this needs {} bytes", model.size());
  return model;
}

}  // namespace tenon::onnx
