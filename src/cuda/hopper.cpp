#include "cuda/hopper.h"

namespace tenon::cuda {
namespace {

constexpr int groupThreads = 128;
constexpr int registerFile = 65536;
constexpr int mostRegisters = 248;
constexpr int sharedMemory = 228 * 1024;
constexpr int reservedPerBlock = 1024;

}  // namespace

int tileBytesAvailable(int blocks) { return sharedMemory / blocks / 1024 * 1024 - reservedPerBlock - barrierBytes; }

TensorMapSpec mapOf(const plan::Operand& operand, Shape box) {
  return {operand.slot,
          operand.offset,
          {operand.shape.rbegin(), operand.shape.rend()},
          {operand.strides.rbegin() + 1, operand.strides.rend()},
          std::move(box)};
}

std::optional<Crew> Crew::fit(int groups, int blocks, int registers, int widestProduct) {
  const int even = registerFile / ((groups + 1) * groupThreads * blocks) / 8 * 8;
  // The assembler wants each instruction to fit the registers that threads start with.
  if (widestProduct / 2 + 32 > even) return std::nullopt;
  if (registers <= std::min(even, mostRegisters)) return Crew{groups, blocks, std::min(even, mostRegisters), 0};
  const int kept = groups * blocks > 2 ? 32 : 40;
  const int grown = std::min((even * (groups + 1) - kept) / groups / 8 * 8, mostRegisters);
  return registers <= grown ? std::optional(Crew{groups, blocks, grown, kept}) : std::nullopt;
}

KernelSpec Crew::finish(SourceWriter&& writer, std::string_view header, std::string_view kernel) const {
  writer.constant("groups", groups);
  writer.constant("copyRegisters", copyRegisters);
  writer.constant("computeRegisters", copyRegisters > 0 ? registers : 0);
  writer.spec().threads = groups * groupThreads + (copyRegisters > 0 ? groupThreads : 64);

  return std::move(writer).finish(header, kernel, (groups + 1) * groupThreads, blocks);
}

std::string Wgmma::print(std::string_view name) const {
  const int count = columns / 2;
  std::string places;
  std::string sums;
  for (int k = 0; k < count; ++k) {
    places += fmt::format("{}%{}", k == 0 ? "" : ", ", k);
    sums += fmt::format("{}\"+f\"(sums[{}])", k == 0 ? "" : ", ", k);
  }
  const bool tf32 = type == DataType::Float32;
  const std::string left = leftInRegisters
                               ? fmt::format("{{%{}, %{}, %{}, %{}}}", count + 2, count + 3, count + 4, count + 5)
                               : fmt::format("%{}", count + 2);
  const std::string transposes = tf32 ? "" : fmt::format("{}, {:d}", leftInRegisters ? "" : ", 0", rightTransposed);
  return fmt::format(
      "  template <int accumulate = 1>\n  TENON_INLINE static void {0}(float* sums, {1} left, uint64_t right) {{\n"
      "    asm volatile(\"wgmma.mma_async.sync.aligned.m64n{2}k{3}.f32.{4}.{4} {{{5}}}, {6}, %{7}, %{8}, 1, 1{9};\"\n"
      "        : {10} : \"l\"(right), \"n\"(accumulate), {11});\n  }}\n",
      name, leftInRegisters ? "const uint32_t*" : "uint64_t", columns, tf32 ? 8 : 16,
      tf32                        ? "tf32"
      : type == DataType::Float16 ? "f16"
                                  : "bf16",
      places, left, count, count + 1, transposes, sums,
      leftInRegisters ? R"("r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]))" : R"("l"(left))");
}

}  // namespace tenon::cuda
