// The numbers of the fields of ONNX's messages, and a reader that checks each field's wire type.
#pragma once

#include <bit>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace tenon::onnx {

static_assert(std::endian::native == std::endian::little, "tensors are used as they lie in little-endian files");

/// The most that protobuf's own readers take.
inline constexpr size_t maxMessageBytes = INT32_MAX;

/// Graphs within graphs. It keeps every recursion over a network shallow.
inline constexpr int maxGraphDepth = 32;

struct ModelField {
  enum : uint32_t { IrVersion = 1, ProducerName = 2, Graph = 7, OpsetImport = 8, Function = 25 };
};
struct FunctionField {
  enum : uint32_t {
    Name = 1,
    Input = 4,
    Output = 5,
    Node = 7,
    OpsetImport = 9,
    Domain = 10,
    Default = 11,
    Overload = 13
  };
};
struct OpsetField {
  enum : uint32_t { Domain = 1, Version = 2 };
};
struct GraphField {
  enum : uint32_t { Node = 1, Name = 2, Initializer = 5, Input = 11, Output = 12, SparseInitializer = 15 };
};
struct NodeField {
  enum : uint32_t { Input = 1, Output = 2, Name = 3, Type = 4, Attribute = 5, Domain = 7, Overload = 8 };
};
struct AttributeField {
  enum : uint32_t {
    Name = 1,
    Float = 2,
    Int = 3,
    String = 4,
    Tensor = 5,
    Graph = 6,
    Floats = 7,
    Ints = 8,
    Strings = 9,
    Type = 20,
    Reference = 21,
  };
};
/// AttributeProto.AttributeType's TYPE_PROTO.
inline constexpr int64_t typeAttribute = 13;
struct ValueInfoField {
  enum : uint32_t { Name = 1, Type = 2 };
};
struct TypeField {
  enum : uint32_t { Tensor = 1, Sequence = 4, Map = 5, SparseTensor = 8, Optional = 9 };
};
struct TensorTypeField {
  enum : uint32_t { ElementType = 1, Shape = 2 };
};
struct ShapeField {
  enum : uint32_t { Dimension = 1 };
};
struct DimensionField {
  enum : uint32_t { Value = 1, Name = 2 };
};
struct TensorField {
  enum : uint32_t {
    Dimensions = 1,
    ElementType = 2,
    Floats = 4,
    Int32s = 5,
    Int64s = 7,
    Name = 8,
    Raw = 9,
    Doubles = 10,
    UInt64s = 11,
    ExternalData = 13,
    DataLocation = 14,
  };
};
struct EntryField {
  enum : uint32_t { Key = 1, Value = 2 };
};

/// TensorProto.DataLocation's EXTERNAL.
inline constexpr int64_t externalLocation = 1;

/// An AttributeProto.AttributeType is one less than the number of the field that holds such a value.
constexpr int64_t attributeTypeOf(uint32_t field) { return int64_t{field} - 1; }

/// Walks the fields of a message. Malformed bytes throw a protozero::exception.
class MessageReader {
 public:
  explicit MessageReader(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  bool next() { return reader_.next(); }
  uint32_t field() const { return reader_.tag(); }
  void skip() { reader_.skip(); }

  int64_t integer() { return expect(Wire::varint).get_int64(); }
  float real() { return expect(Wire::fixed32).get_float(); }

  std::string_view bytes() {
    const protozero::data_view view = expect(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  /// Reads one occurrence of a repeated field, which a writer may or may not have packed.
  void append(std::vector<int64_t>& values) {
    if (!isPacked()) return values.push_back(integer());
    for (const int64_t value : reader_.get_packed_int64()) values.push_back(value);
  }

  void append(std::vector<float>& values) {
    if (!isPacked()) return values.push_back(real());
    for (const float value : reader_.get_packed_float()) values.push_back(value);
  }

  void append(std::vector<double>& values) {
    if (!isPacked()) return values.push_back(expect(Wire::fixed64).get_double());
    for (const double value : reader_.get_packed_double()) values.push_back(value);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  bool isPacked() const { return reader_.wire_type() == Wire::length_delimited; }

  protozero::pbf_reader& expect(Wire wire) {
    if (reader_.wire_type() != wire) throw protozero::unknown_pbf_wire_type_exception();
    return reader_;
  }

  protozero::pbf_reader reader_;
};

}  // namespace tenon::onnx
