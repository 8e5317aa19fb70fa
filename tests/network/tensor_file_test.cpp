// Tests of reading and writing .npy and TensorProto files.
#include "expect_error.h"
#include "network/proto.h"
#include "scratch_folder.h"

namespace tenon::test {
namespace {

using namespace std::string_literals;

Tensor load(const std::string& content) {
  const ScratchFolder folder;
  return Tensor::load(folder.write("tensor", content));
}

std::string npy(const std::string& type, const std::string& shape, const std::string& data, bool fortran = false,
                char version = 1) {
  const std::string header =
      "{'descr': '" + type + "', 'fortran_order': " + (fortran ? "True" : "False") + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) + std::string(version == 1 ? 1 : 3, '\0') +
         header + data;
}

TEST(Npy, ReadsEveryVersion) {
  for (const char version : {'\1', '\2', '\3'}) {
    const Tensor tensor = load(npy("<f4", "(2, 1)", bytesOf<float>({1.5, -2}), false, version));
    EXPECT_EQ(tensor.shape(), (Shape{2, 1}));
    EXPECT_EQ(valuesOf<float>(tensor), (std::vector<float>{1.5, -2}));
  }
  EXPECT_TRUE(failsWith([] { load(npy("<f4", "()", "1234", false, 4)); }, {"version 4"}));
}

TEST(Npy, ReadsScalarsAndEmptyArrays) {
  EXPECT_EQ(load(npy("|u1", "()", "x")).shape(), Shape{});
  EXPECT_EQ(load(npy("<i8", "(3, 0)", "", true)).shape(), (Shape{3, 0}));
}

TEST(Npy, ReordersFortranAndBigEndianArrays) {
  EXPECT_EQ(valuesOf<int8_t>(load(npy("|i1", "(2, 3, 2)", "agciekbhdjfl", true))),
            (std::vector<int8_t>{'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'j', 'k', 'l'}));
  EXPECT_EQ(valuesOf<int16_t>(load(npy(">i2", "(2,)", "\1\2\xFF\xFE"))), (std::vector<int16_t>{258, -2}));
}

TEST(Npy, ReadsAnyNonzeroBoolAsOne) {
  const Tensor tensor = load(npy("|b1", "(3,)", "\0\xFF\1"s));
  EXPECT_EQ(std::string(static_cast<const char*>(tensor.data()), 3), "\0\1\1"s);
}

TEST(Npy, RefusesOtherTypesAndCorruptHeaders) {
  EXPECT_TRUE(failsWith([] { load(npy("<U3", "()", "")); }, {"tensor'", "<U3", "not supported"}));
  EXPECT_TRUE(failsWith([] { load(npy("<f4", "(a,)", "")); }, {"header is corrupt"}));
  EXPECT_TRUE(failsWith([] { load(npy("<f4", "(-1,)", "")); }, {"negative"}));
}

TEST(Npy, WritesBFloat16AsFloat32AfterAnAlignedHeader) {
  const ScratchFolder folder;
  Tensor({2}, std::vector<float>{1, -3}).converted(DataType::BFloat16).save(folder / "a.npy");
  const std::string content = folder.read("a.npy");
  EXPECT_TRUE(content.starts_with("\x93NUMPY\1\0\x76\0{'descr': '<f4'"s));
  EXPECT_EQ(content.substr(127), "\n" + bytesOf<float>({1, -3}));
}

TEST(TensorProto, ReadsEachTypedFieldPackedOrNot) {
  EXPECT_EQ(
      valuesOf<float>(load(tensorHead("t", 1, {3}) + field(4, bytesOf<float>({1, 2})) + "\x25" + bytesOf<float>({3}))),
      (std::vector<float>{1, 2, 3}));
  EXPECT_EQ(valuesOf<double>(
                load(tensorHead("t", 11, {2}) + field(10, bytesOf<double>({0.1})) + "\x51" + bytesOf<double>({0.2}))),
            (std::vector<double>{0.1, 0.2}));
  EXPECT_EQ(valuesOf<int8_t>(load(tensorHead("t", 3, {2}) + field(5, varint(-128) + varint(7)))),
            (std::vector<int8_t>{-128, 7}));
  EXPECT_EQ(valuesOf<int64_t>(load(tensorHead("t", 7, {2}) + field(7, INT64_MIN) + field(7, 1))),
            (std::vector<int64_t>{INT64_MIN, 1}));
  EXPECT_EQ(valuesOf<uint64_t>(load(tensorHead("t", 13, {}) + field(11, -1))), std::vector<uint64_t>{UINT64_MAX});
  EXPECT_EQ(valuesOf<bool>(load(tensorHead("t", 9, {2}) + field(5, "\0\1"s))), (std::vector<bool>{false, true}));
  EXPECT_EQ(valuesOf<float>(load(tensorHead("t", 10, {}) + field(5, 0xC000)).converted(DataType::Float32)),
            std::vector<float>{-2});
  EXPECT_EQ(valuesOf<float>(load(tensorHead("t", 16, {}) + field(5, 0x3F80)).converted(DataType::Float32)),
            std::vector<float>{1});
}

TEST(TensorProto, RefusesDataThatDoesNotFillTheShape) {
  EXPECT_TRUE(failsWith([] { load(tensorHead("t", 7, {1LL << 40}) + field(7, 1)); }, {"'t'", "1 are stored"}));
  EXPECT_TRUE(failsWith([] { load(tensorHead("t", 1, {2}) + field(9, "1234")); }, {"needs 8 bytes", "are 4"}));
  EXPECT_TRUE(failsWith([] { load(tensorHead("t", 8, {})); }, {"'t'", "string"}));
}

TEST(TensorProto, IsWrittenWithItsNameAndRawData) {
  const ScratchFolder folder;
  Tensor({1, 2}, std::vector<int32_t>{5, 6}).save(folder / "a.pb", "out");
  EXPECT_EQ(folder.read("a.pb"), tensorHead("out", 6, {1, 2}) + field(9, bytesOf<int32_t>({5, 6})));
}

TEST(TensorFile, CutAtAnyByteIsRefused) {
  const std::string data = bytesOf<float>({1, 2});
  for (const std::string& whole : {npy("<f4", "(2,)", data), tensorHead("t", 1, {2}) + field(9, data)}) {
    for (size_t size = 0; size < whole.size(); ++size) {
      EXPECT_TRUE(failsWith([&] { load(whole.substr(0, size)); }, {"/tensor'"})) << size;
    }
  }
}

}  // namespace
}  // namespace tenon::test
