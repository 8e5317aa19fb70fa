// Assembles a kernel's source: its arguments, the constants of its Config, its Program, and the call of its template.
#pragma once

#include "cuda/kernel_spec.h"

namespace tenon::cuda {

/// The name of an element type in device code.
std::string_view typeName(DataType type);

class SourceWriter {
 public:
  /// Code for the index of an axis.
  using IndexNames = std::function<std::string(int axis)>;

  explicit SourceWriter(const plan::Step& step) : step_(step) {}

  const plan::Step& step() const { return step_; }
  KernelSpec& spec() { return spec_; }

  /// Code for an expression, in 32 bits or in 64. Its parts that use no index are worked out by the host.
  std::string print(const Expr& expr, const IndexNames& indices = {}, bool wide = false);

  /// Code for the address of a slot's element, with the indices taken from a Position called `at`.
  std::string address(int slot, const Expr& offset);

  void constant(std::string_view name, int64_t value) {
    config_ += fmt::format("  static constexpr int {} = {};\n", name, value);
  }
  void flag(std::string_view name, bool value) {
    config_ += fmt::format("  static constexpr bool {} = {};\n", name, value);
  }
  void elementType(DataType type) { config_ += fmt::format("  using Element = {};\n", typeName(type)); }
  /// A function of the arguments.
  void size(std::string_view name, const Expr& value);
  /// A function from the arguments and a Position to the address of that element.
  void operand(std::string_view name, const plan::Operand& operand);
  /// A function from a Position of `rank` to another.
  std::string mapping(std::string_view name, size_t rank, const Dims& position);

  void addToConfig(std::string_view code) { config_ += code; }
  void addToProgram(std::string_view code) { program_ += code; }

  /// `boundThreads` and `blocks` are what the compiler divides the registers by.
  KernelSpec finish(std::string_view header, std::string_view kernel, int boundThreads, int blocks = 1) &&;

 private:
  std::string argument(const Expr& expr, bool wide);
  std::string printAtom(const Expr& atom, const IndexNames& indices, bool wide);

  const plan::Step& step_;
  KernelSpec spec_;
  std::string config_;
  std::string program_;
};

/// "at.index[2]".
std::string indexInPosition(int axis);

}  // namespace tenon::cuda
