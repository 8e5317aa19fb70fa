// Parses a ModelProto into a Network.
#include "network/functions.h"
#include "network/stored_tensor.h"
#include "network/wire.h"
#include "support/data_type.h"

namespace tenon::onnx {
namespace {

/// Every occurrence of a string or message field, for those that can be read only once their siblings are known.
std::vector<std::string_view> occurrences(std::string_view message, uint32_t field) {
  std::vector<std::string_view> found;
  for (MessageReader reader(message); reader.next();) {
    if (reader.field() == field) {
      found.push_back(reader.bytes());
    } else {
      reader.skip();
    }
  }
  return found;
}

/// A string or message field. As in protobuf, an absent one reads as empty.
std::string_view single(std::string_view message, uint32_t field) {
  const std::vector<std::string_view> found = occurrences(message, field);
  return found.empty() ? std::string_view() : found.back();
}

std::string domainOf(std::string_view name) { return std::string(name == "ai.onnx" ? "" : name); }

Dimension readDimension(std::string_view message) {
  Dimension dimension;
  for (MessageReader reader(message); reader.next();) {
    switch (reader.field()) {
      case DimensionField::Value: dimension = {.size = std::max<int64_t>(reader.integer(), -1)}; break;
      case DimensionField::Name: dimension = {.name = std::string(reader.bytes())}; break;
      default: reader.skip();
    }
  }
  // Converters write this for every unknown size, without meaning that they are equal.
  if (dimension.name == "?") dimension.name.clear();
  return dimension;
}

/// A value that is no tensor gets neither a type nor a shape.
TensorDeclaration readDeclaration(std::string_view role, std::string_view message) {
  TensorDeclaration declaration{std::string(single(message, ValueInfoField::Name))};
  for (MessageReader reader(single(single(message, ValueInfoField::Type), TypeField::Tensor)); reader.next();) {
    if (reader.field() == TensorTypeField::ElementType) {
      if (const int64_t number = reader.integer(); number != 0) {
        declaration.type =
            withContext(fmt::format("{} '{}'", role, declaration.name), [&] { return dataTypeFromOnnx(number); });
      }
    } else if (reader.field() == TensorTypeField::Shape) {
      declaration.shape.emplace();
      for (const std::string_view dimension : occurrences(reader.bytes(), ShapeField::Dimension)) {
        declaration.shape->push_back(readDimension(dimension));
      }
    } else {
      reader.skip();
    }
  }
  return declaration;
}

void expectTensorInput(std::string_view message) {
  static const std::map<uint32_t, std::string_view> otherKinds{{TypeField::Sequence, "a sequence"},
                                                               {TypeField::Map, "a map"},
                                                               {TypeField::SparseTensor, "a sparse tensor"},
                                                               {TypeField::Optional, "optional"}};
  for (MessageReader reader(single(message, ValueInfoField::Type)); reader.next(); reader.skip()) {
    if (const auto kind = otherKinds.find(reader.field()); kind != otherKinds.end()) {
      fail("input '{}' is {}, but only dense tensors are supported", single(message, ValueInfoField::Name),
           kind->second);
    }
  }
}

void readOpset(std::string_view message, decltype(Network::opsets)& opsets) {
  int64_t& version = opsets[domainOf(single(message, OpsetField::Domain))];
  for (MessageReader reader(message); reader.next();) {
    if (reader.field() == OpsetField::Version) {
      version = std::max(version, reader.integer());
    } else {
      reader.skip();
    }
  }
}

/// An operator's type, with the name of its overload if it has one.
std::string typeOf(std::string_view name, std::string_view overload) {
  return overload.empty() ? std::string(name) : fmt::format("{}:{}", name, overload);
}

class ModelReader {
 public:
  ModelReader(const SharedBytes& model, const OpenExternal& open) : model_(model), open_(open) {}

  Network read() {
    Network network{.opsets = {}};
    const std::vector<std::string_view> graphs = occurrences(model_.text(), ModelField::Graph);
    for (const std::string_view opset : occurrences(model_.text(), ModelField::OpsetImport))
      readOpset(opset, network.opsets);
    // A file cut between two fields is still valid protobuf. Writers put these two after everything else that matters.
    if (graphs.empty()) fail("there is no graph: this is not an ONNX model, or it is truncated");
    if (network.opsets.empty()) fail("no operator set is imported: the model is truncated, or older than ONNX 1.0");
    network.graph = readGraph(graphs.back(), 0);
    inlineFunctions(network.graph, readFunctions(network));
    if (usesStandardOperators_ && !network.opsets.contains("")) {
      fail("ONNX's standard operators are used, but their operator set is not imported: the model may be truncated");
    }
    return network;
  }

 private:
  Functions readFunctions(Network& network) {
    Functions functions;
    decltype(Network::opsets) opsets;
    for (const std::string_view message : occurrences(model_.text(), ModelField::Function)) {
      const std::string type = typeOf(single(message, FunctionField::Name), single(message, FunctionField::Overload));
      Function& function = functions[{domainOf(single(message, FunctionField::Domain)), type}] = {};
      for (const auto name : occurrences(message, FunctionField::Input))
        function.body.inputs.push_back({std::string(name)});
      for (const auto name : occurrences(message, FunctionField::Output))
        function.body.outputs.push_back({std::string(name)});
      for (const auto node : occurrences(message, FunctionField::Node))
        function.body.nodes.push_back(readNode(node, 0));
      for (const auto opset : occurrences(message, FunctionField::OpsetImport)) readOpset(opset, opsets);
      for (const auto value : occurrences(message, FunctionField::Default))
        function.defaults[std::string(single(value, AttributeField::Name))] = readAttribute(value, 0);
    }
    // ONNX requires that the operators in a function mean the same in the model's own versions.
    network.opsets.merge(opsets);
    return functions;
  }

  Graph readGraph(std::string_view message, int depth) {
    if (depth > maxGraphDepth) fail("graphs are nested more than {} deep", maxGraphDepth);
    Graph graph;
    for (MessageReader reader(message); reader.next();) {
      switch (reader.field()) {
        case GraphField::Node: graph.nodes.push_back(readNode(reader.bytes(), depth)); break;
        case GraphField::Output: graph.outputs.push_back(readDeclaration("output", reader.bytes())); break;
        case GraphField::SparseInitializer: fail("sparse weights are not supported; export them as dense tensors");
        case GraphField::Input: {
          const std::string_view input = reader.bytes();
          if (depth == 0) expectTensorInput(input);
          graph.inputs.push_back(readDeclaration("input", input));
          break;
        }
        case GraphField::Initializer: {
          const auto [name, tensor] = readTensor(reader.bytes(), model_.owner, open_);
          if (!graph.weights.emplace(name, tensor).second) fail("two weights are called '{}'", name);
          break;
        }
        default: reader.skip();
      }
    }
    std::erase_if(graph.inputs, [&](const TensorDeclaration& input) { return graph.weights.contains(input.name); });
    return graph;
  }

  Node readNode(std::string_view message, int depth) {
    Node node;
    std::vector<std::string_view> attributes;
    for (MessageReader reader(message); reader.next();) {
      switch (reader.field()) {
        case NodeField::Input: node.inputs.emplace_back(reader.bytes()); break;
        case NodeField::Output: node.outputs.emplace_back(reader.bytes()); break;
        case NodeField::Name: node.name = reader.bytes(); break;
        case NodeField::Type: node.type = reader.bytes(); break;
        case NodeField::Domain: node.domain = domainOf(reader.bytes()); break;
        case NodeField::Attribute: attributes.push_back(reader.bytes()); break;
        default: reader.skip();
      }
    }
    node.type = typeOf(node.type, single(message, NodeField::Overload));
    usesStandardOperators_ |= node.domain.empty();
    const std::string_view label = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    for (const std::string_view attribute : attributes) {
      const std::string name(single(attribute, AttributeField::Name));
      if (const std::string_view source = single(attribute, AttributeField::Reference); !source.empty()) {
        node.attributes[referenceMark + name] = std::string(source);
        continue;
      }
      node.attributes[name] = withContext(fmt::format("node '{}' ({}): attribute '{}'", label, node.type, name),
                                          [&] { return readAttribute(attribute, depth); });
    }
    return node;
  }

  Attribute readAttribute(std::string_view message, int depth) {
    int64_t declaredType = 0;
    int64_t impliedType = 0;
    float real = 0;
    int64_t integer = 0;
    std::vector<float> reals;
    std::vector<int64_t> integers;
    for (MessageReader reader(message); reader.next();) {
      const uint32_t field = reader.field();
      if (field >= AttributeField::Float && field <= AttributeField::Strings) impliedType = attributeTypeOf(field);
      switch (field) {
        case AttributeField::Type: declaredType = reader.integer(); break;
        case AttributeField::Float: real = reader.real(); break;
        case AttributeField::Int: integer = reader.integer(); break;
        case AttributeField::Floats: reader.append(reals); break;
        case AttributeField::Ints: reader.append(integers); break;
        default: reader.skip();
      }
    }
    switch (declaredType != 0 ? declaredType : impliedType) {
      case attributeTypeOf(AttributeField::Float): return real;
      case attributeTypeOf(AttributeField::Int): return integer;
      case attributeTypeOf(AttributeField::Floats): return reals;
      case attributeTypeOf(AttributeField::Ints): return integers;
      case attributeTypeOf(AttributeField::String): return std::string(single(message, AttributeField::String));
      case attributeTypeOf(AttributeField::Strings): {
        const std::vector<std::string_view> strings = occurrences(message, AttributeField::Strings);
        return std::vector<std::string>(strings.begin(), strings.end());
      }
      case attributeTypeOf(AttributeField::Tensor):
        return readTensor(single(message, AttributeField::Tensor), model_.owner, open_).tensor;
      case attributeTypeOf(AttributeField::Graph):
        return std::make_shared<Graph>(readGraph(single(message, AttributeField::Graph), depth + 1));
      // Only Optional has one, to say what it would have held.
      case typeAttribute: return std::string();
      default: fail("only numbers, strings, lists of them, a dense tensor or a graph are supported");
    }
  }

  const SharedBytes& model_;
  const OpenExternal& open_;
  bool usesStandardOperators_ = false;
};

}  // namespace

Network read(const SharedBytes& model, const OpenExternal& open) {
  try {
    return ModelReader(model, open).read();
  } catch (const protozero::end_of_buffer_exception&) {
    fail("a field runs past the end of the data: the model is truncated or corrupt, or is not ONNX");
  } catch (const protozero::exception&) {
    fail("this is not an ONNX model, or it is corrupt");
  }
}

}  // namespace tenon::onnx
