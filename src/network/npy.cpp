// Reads and writes NumPy's .npy format.
#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "network/stored_tensor.h"
#include "support/error.h"

namespace tenon::npy {
namespace {

struct TypeCode {
  DataType type;
  std::string_view code;
};

constexpr std::array<TypeCode, 12> typeCodes{{
    {DataType::Float16, "f2"},
    {DataType::Float32, "f4"},
    {DataType::Float64, "f8"},
    {DataType::Int8, "i1"},
    {DataType::Int16, "i2"},
    {DataType::Int32, "i4"},
    {DataType::Int64, "i8"},
    {DataType::UInt8, "u1"},
    {DataType::UInt16, "u2"},
    {DataType::UInt32, "u4"},
    {DataType::UInt64, "u8"},
    {DataType::Bool, "b1"},
}};

struct Header {
  DataType type = DataType::Float32;
  bool bigEndian = false;
  bool fortranOrder = false;
  Shape shape;
};

/// Parses the Python dictionary that describes the array.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    Header header;
    expect("{");
    std::vector<std::string_view> missing{"descr", "fortran_order", "shape"};
    while (!missing.empty()) {
      const std::string_view key = quoted();
      if (std::erase(missing, key) == 0) malformed();
      expect(":");
      if (key == "descr") {
        parseType(header);
      } else if (key == "shape") {
        header.shape = tuple();
      } else {
        header.fortranOrder = accept("True");
        if (!header.fortranOrder) expect("False");
      }
      accept(",");
    }
    expect("}");
    return header;
  }

 private:
  [[noreturn]] static void malformed() { fail("the .npy header is corrupt"); }

  void skipSpaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  bool accept(std::string_view token) {
    skipSpaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed();
  }

  std::string_view quoted() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  void parseType(Header& header) {
    if (accept("[")) fail("structured arrays are not supported; save a plain array of numbers");
    const std::string_view description = quoted();
    const std::string_view code = description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
    const auto* entry = std::ranges::find(typeCodes, code, &TypeCode::code);
    if (entry == typeCodes.end()) {
      fail("NumPy type '{}' is not supported; save floats, integers or bools, and bfloat16 as float32", description);
    }
    header.type = entry->type;
    header.bigEndian = description.starts_with('>');
  }

  Shape tuple() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), shape.emplace_back());
      if (error != std::errc()) malformed();
      rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
      accept("L");  // Python 2's suffix.
      accept(",");
    }
    return shape;
  }

  std::string_view rest_;
};

/// Copies column-major or big-endian elements into the usual order.
Tensor reordered(const Tensor& stored, const Header& header) {
  const size_t elementSize = sizeOf(header.type);
  const Shape& shape = header.shape;
  Tensor result(header.type, shape);
  const auto* from = static_cast<const std::byte*>(stored.data());
  auto* to = static_cast<std::byte*>(result.mutableData());
  for (int64_t index = 0, count = stored.size(); index < count; ++index, to += elementSize) {
    int64_t source = index;
    if (header.fortranOrder) {
      source = 0;
      int64_t rest = index;
      for (auto size = shape.rbegin(); size != shape.rend(); rest /= *size++) source = source * *size + rest % *size;
    }
    std::memcpy(to, from + static_cast<size_t>(source) * elementSize, elementSize);
    if (header.bigEndian) std::reverse(to, to + elementSize);
  }
  return result;
}

}  // namespace

Tensor read(const SharedBytes& file) {
  std::string_view rest = file.text().substr(magic.size());
  const auto take = [&](size_t size) {
    if (size > rest.size()) fail("the .npy header is truncated");
    return std::exchange(rest, rest.substr(size)).substr(0, size);
  };
  const int version = static_cast<unsigned char>(take(2)[0]);
  if (version < 1 || version > 3) fail(".npy version {} is not supported; versions 1 to 3 are", version);
  const std::string_view lengthBytes = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, lengthBytes.data(), lengthBytes.size());
  const Header header = HeaderParser(take(length)).parse();
  const Tensor stored = tensorOver(header.type, header.shape, rest, file.owner);
  return header.bigEndian || header.fortranOrder ? reordered(stored, header) : stored;
}

void write(AtomicFile& file, const Tensor& tensor) {
  const Tensor stored = tensor.type() == DataType::BFloat16 ? tensor.converted(DataType::Float32) : tensor;
  std::string sizes;
  for (const int64_t size : stored.shape()) sizes += fmt::format("{}, ", size);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   sizeOf(stored.type()) == 1 ? '|' : '<',
                                   std::ranges::find(typeCodes, stored.type(), &TypeCode::type)->code, sizes);
  // The elements start at a multiple of 64, after the magic, two bytes of version, two of length and a line end.
  header.append(63 - (magic.size() + 4 + header.size()) % 64, ' ') += '\n';
  if (header.size() > UINT16_MAX) fail("a .npy file can't hold {} dimensions", stored.shape().size());
  const std::array<uint16_t, 2> versionAndLength{1, static_cast<uint16_t>(header.size())};
  file.write(magic);
  file.write(versionAndLength.data(), sizeof(versionAndLength));
  file.write(header);
  file.write(stored.data(), stored.byteSize());
}

}  // namespace tenon::npy
