// Reads and writes ONNX's TensorProto.
#include <algorithm>
#include <charconv>

#include "network/foreign_file.h"
#include "network/stored_tensor.h"
#include "network/wire.h"
#include "support/data_type.h"

namespace tenon {

Tensor tensorOver(DataType type, const Shape& shape, std::string_view bytes, std::shared_ptr<const void> owner) {
  Tensor tensor = Tensor::borrow(type, shape, bytes.empty() ? "" : bytes.data(), owner);
  if (tensor.byteSize() != bytes.size()) {
    fail("{} {} needs {} bytes, but there are {}; the file is truncated or corrupt", nameOf(type), toString(shape),
         tensor.byteSize(), bytes.size());
  }
  // Some writers store true as 255, but kernels rely on 1.
  if (type == DataType::Bool && std::ranges::any_of(bytes, [](char byte) { return (byte & ~1) != 0; })) {
    return Tensor::borrow(DataType::UInt8, shape, bytes.data(), std::move(owner)).converted(DataType::Bool);
  }
  return tensor;
}

namespace onnx {
namespace {

using Entries = std::map<std::string_view, std::string_view>;

struct TensorProto {
  std::string_view name;
  int64_t elementType = 0;
  Shape shape;
  std::string_view raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;
  bool isExternal = false;
  Entries externalData;
};

void readEntry(std::string_view message, Entries& entries) {
  std::string_view key;
  std::string_view value;
  for (MessageReader reader(message); reader.next();) {
    switch (reader.field()) {
      case EntryField::Key: key = reader.bytes(); break;
      case EntryField::Value: value = reader.bytes(); break;
      default: reader.skip();
    }
  }
  entries[key] = value;
}

TensorProto readFields(std::string_view message) {
  TensorProto proto;
  for (MessageReader reader(message); reader.next();) {
    switch (reader.field()) {
      case TensorField::Name: proto.name = reader.bytes(); break;
      case TensorField::ElementType: proto.elementType = reader.integer(); break;
      case TensorField::Dimensions: reader.append(proto.shape); break;
      case TensorField::Raw: proto.raw = reader.bytes(); break;
      case TensorField::Floats: reader.append(proto.floats); break;
      case TensorField::Doubles: reader.append(proto.doubles); break;
      case TensorField::Int32s:
      case TensorField::Int64s:
      case TensorField::UInt64s: reader.append(proto.integers); break;
      case TensorField::DataLocation: proto.isExternal = reader.integer() == externalLocation; break;
      case TensorField::ExternalData: readEntry(reader.bytes(), proto.externalData); break;
      default: reader.skip();
    }
  }
  return proto;
}

/// Zero if the entry is absent.
uint64_t byteCount(const Entries& entries, std::string_view key) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return 0;
  const std::string_view text = entry->second;
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("the external data's {} is '{}', which is not a number of bytes", key, text);
  }
  return count;
}

Tensor externalTensor(DataType type, const TensorProto& proto, const OpenExternal& open) {
  const auto location = proto.externalData.find("location");
  if (location == proto.externalData.end()) fail("the external data has no location");
  const size_t size = Tensor::borrow(type, proto.shape, "").byteSize();
  const uint64_t offset = byteCount(proto.externalData, "offset");
  if (const uint64_t length = byteCount(proto.externalData, "length"); length != 0 && length != size) {
    fail("{} {} needs {} bytes, but the external data's length is {}", nameOf(type), toString(proto.shape), size,
         length);
  }
  const SharedBytes file = open(std::string(location->second));
  return withContext(fmt::format("external data '{}'", location->second), [&] {
    if (file.text().starts_with(gitLfsPointer)) refuseForeignFile(file.text());
    if (offset > file.bytes.size() || size > file.bytes.size() - offset) {
      fail("{} bytes are needed at offset {}, but the file has only {}; it is truncated, or belongs to another model",
           size, offset, file.bytes.size());
    }
    return tensorOver(type, proto.shape, file.text().substr(offset, size), file.owner);
  });
}

Tensor listedTensor(DataType type, const TensorProto& proto) {
  if (type == DataType::Float32) return {proto.shape, proto.floats};
  if (type == DataType::Float64) return {proto.shape, proto.doubles};
  const Tensor integers(proto.shape, proto.integers);
  if (!isNarrowFloat(type)) return integers.converted(type);
  const auto bits = std::make_shared<Tensor>(integers.converted(DataType::UInt16));
  return Tensor::borrow(type, proto.shape, bits->data(), bits);
}

void writeEntry(protozero::pbf_writer& tensor, const char* key, const std::string& value) {
  protozero::pbf_writer entry(tensor, TensorField::ExternalData);
  entry.add_string(EntryField::Key, key);
  entry.add_string(EntryField::Value, value);
}

}  // namespace

NamedTensor readTensor(std::string_view message, const std::shared_ptr<const void>& owner, const OpenExternal& open) {
  const TensorProto proto = readFields(message);
  const auto decode = [&] {
    const DataType type = dataTypeFromOnnx(proto.elementType);
    if (proto.isExternal) return externalTensor(type, proto, open);
    const auto listed = static_cast<int64_t>(proto.floats.size() + proto.doubles.size() + proto.integers.size());
    if (listed == 0 || !proto.raw.empty()) return tensorOver(type, proto.shape, proto.raw, owner);
    // Before anything is allocated for a shape that may be corrupt.
    if (listed != elementCount(proto.shape)) {
      fail("shape {} holds {} elements, but {} are stored", toString(proto.shape), elementCount(proto.shape), listed);
    }
    return listedTensor(type, proto);
  };
  return {std::string(proto.name),
          proto.name.empty() ? decode() : withContext(fmt::format("tensor '{}'", proto.name), decode)};
}

void writeTensor(protozero::pbf_writer& message, std::string_view name, const Tensor& tensor,
                 const std::optional<ExternalData>& external) {
  for (const int64_t size : tensor.shape()) message.add_int64(TensorField::Dimensions, size);
  message.add_int32(TensorField::ElementType, static_cast<int32_t>(tensor.type()));
  if (!name.empty()) message.add_string(TensorField::Name, name.data(), name.size());
  if (external) {
    writeEntry(message, "location", external->location);
    writeEntry(message, "offset", std::to_string(external->offset));
    writeEntry(message, "length", std::to_string(tensor.byteSize()));
    message.add_int64(TensorField::DataLocation, externalLocation);
    return;
  }
  if (tensor.byteSize() > maxMessageBytes) {
    fail("a TensorProto holds at most 2 GB, but this tensor has {} bytes; use a .npy file", tensor.byteSize());
  }
  message.add_bytes(TensorField::Raw, static_cast<const char*>(tensor.data()), tensor.byteSize());
}

}  // namespace onnx
}  // namespace tenon
