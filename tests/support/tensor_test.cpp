// Tests of host tensors and element types.
#include "tenon/tensor.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "expect_error.h"
#include "support/data_type.h"

namespace tenon {
namespace {

using test::failsWith;

template <typename T>
std::vector<T> valuesOf(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

std::vector<uint16_t> narrowed(const std::vector<float>& values, DataType type) {
  const Tensor result = Tensor({std::ssize(values)}, values).converted(type);
  return valuesOf<uint16_t>(Tensor::borrow(DataType::UInt16, result.shape(), result.data()));
}

TEST(Tensor, StartsZeroedAndAligned) {
  const Tensor tensor(DataType::Int16, {3, 5});
  EXPECT_EQ(valuesOf<int16_t>(tensor), std::vector<int16_t>(15, 0));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data()) % 64, 0);
  EXPECT_EQ(tensor.byteSize(), 30);
}

TEST(Tensor, LeavesThePagesOfALargeAllocationUntouched) {
  Tensor tensor(DataType::UInt8, {1 << 28});
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  auto* middle = static_cast<std::byte*>(tensor.mutableData()) + (1 << 27);
  unsigned char resident = 1;
  ASSERT_EQ(mincore(middle - reinterpret_cast<uintptr_t>(middle) % page, page, &resident), 0);
  EXPECT_EQ(resident & 1, 0);
}

TEST(Tensor, RefusesImpossibleShapes) {
  constexpr int64_t huge = int64_t{1} << 62;
  EXPECT_TRUE(failsWith([] { Tensor(DataType::Float32, {2, -1}); }, {"[2, -1]", "negative"}));
  EXPECT_TRUE(failsWith([] { Tensor(DataType::Float32, {huge, 4}); }, {"too many elements"}));
  EXPECT_TRUE(failsWith([] { Tensor(DataType::Float64, {huge}); }, {"too many elements"}));
  EXPECT_EQ(elementCount({huge, huge, 0}), 0);
}

TEST(Tensor, RefusesTheWrongTypeCountOrShape) {
  const Tensor tensor({2}, std::vector<float>{1, 2});
  EXPECT_TRUE(failsWith([&] { tensor.values<int32_t>(); }, {"float32", "int32"}));
  EXPECT_TRUE(failsWith([&] { tensor.reshaped({3}); }, {"[2]", "[3]"}));
  EXPECT_TRUE(failsWith([] { Tensor({3}, std::vector<float>{1, 2}); }, {"3 elements", "2 were given"}));
}

TEST(Tensor, BorrowsReadOnlyAndKeepsTheOwnerAlive) {
  auto owner = std::make_shared<float>(2.5F);
  const std::weak_ptr<float> watcher = owner;
  Tensor tensor = Tensor::borrow(DataType::Float32, {}, owner.get(), owner).reshaped({1, 1});
  owner.reset();
  EXPECT_FALSE(watcher.expired());
  EXPECT_EQ(tensor.values<float>()[0], 2.5F);
  EXPECT_TRUE(failsWith([&] { tensor.mutableData(); }, {"read-only"}));
}

TEST(Tensor, AlignsAndConvertsAnUnalignedSource) {
  std::vector<float> values(100);
  for (size_t index = 0; index < values.size(); ++index) values[index] = static_cast<float>(index) - 50;
  std::vector<std::byte> bytes(401);
  std::memcpy(&bytes[1], values.data(), 400);
  const Tensor unaligned = Tensor::borrow(DataType::Float32, {100}, &bytes[1]);
  EXPECT_EQ(valuesOf<float>(unaligned.aligned()), values);
  for (const DataType type : {DataType::Float16, DataType::BFloat16, DataType::Int8, DataType::Float32}) {
    EXPECT_EQ(valuesOf<float>(unaligned.converted(type).converted(DataType::Float32)), values) << nameOf(type);
  }
}

TEST(Tensor, NarrowsToTheNearestEvenAndOverflowsToInfinity) {
  EXPECT_EQ(narrowed({1, -2, 1 + 0x1p-11F, 1 + 0x3p-11F, 65519, 65520, 0x1p-25F, 0x3p-25F, -0.0F}, DataType::Float16),
            (std::vector<uint16_t>{0x3C00, 0xC000, 0x3C00, 0x3C02, 0x7BFF, 0x7C00, 0, 2, 0x8000}));
  EXPECT_EQ(narrowed({1, 1 + 0x1p-8F, 1 + 0x3p-8F, std::numeric_limits<float>::max()}, DataType::BFloat16),
            (std::vector<uint16_t>{0x3F80, 0x3F80, 0x3F82, 0x7F80}));
}

TEST(Tensor, WidensEveryFloat16AsIeeeDefinesIt) {
  std::vector<uint16_t> all(0x8000);
  for (size_t bits = 0; bits < all.size(); ++bits) all[bits] = static_cast<uint16_t>(bits);
  const Tensor wide = Tensor::borrow(DataType::Float16, {0x8000}, all.data()).converted(DataType::Float32);
  const auto values = wide.values<float>();
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    ASSERT_EQ(values[bits], std::ldexp((bits & 0x3FF) + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25));
  }
  EXPECT_TRUE(std::isinf(values[0x7C00]));
  EXPECT_TRUE(std::isnan(values[0x7C01]));
}

TEST(Tensor, CastsTowardZeroAndToBoolByComparingWithZero) {
  const Tensor tensor({4}, std::vector<float>{-1.9F, 0, 0.5F, 256});
  EXPECT_EQ(valuesOf<int32_t>(tensor.converted(DataType::Int32)), (std::vector<int32_t>{-1, 0, 0, 256}));
  EXPECT_EQ(valuesOf<bool>(tensor.converted(DataType::Bool)), (std::vector<bool>{true, false, true, true}));
}

TEST(DataType, NamesTheOnnxTypesThatItLacks) {
  EXPECT_EQ(dataTypeFromOnnx(16), DataType::BFloat16);
  EXPECT_TRUE(failsWith([] { dataTypeFromOnnx(8); }, {"string"}));
  EXPECT_TRUE(failsWith([] { dataTypeFromOnnx(99); }, {"99"}));
}

}  // namespace
}  // namespace tenon
