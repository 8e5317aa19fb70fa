#include "cuda/source_writer.h"

#include <algorithm>

namespace tenon::cuda {

std::string_view typeName(DataType type) {
  switch (type) {
#define TENON_CASE(Name, Type, text) \
  case DataType::Name: return #Type;
    TENON_DATA_TYPES(TENON_CASE)
#undef TENON_CASE
  }
  return {};
}

std::string indexInPosition(int axis) { return fmt::format("at.index[{}]", axis); }

std::string SourceWriter::argument(const Expr& expr, bool wide) {
  if (const auto value = expr.constant()) {
    const bool plain = !wide && *value > INT32_MIN && *value <= INT32_MAX;
    return plain ? std::to_string(*value)
                 : fmt::format("{}({:#x}ULL)", wide ? "int64_t" : "int", static_cast<uint64_t>(*value));
  }
  if (std::ranges::find(spec_.sizes, expr) == spec_.sizes.end()) spec_.sizes.push_back(expr);
  return fmt::format("{}(arguments.sizes[{}])", wide ? "" : "int",
                     std::ranges::find(spec_.sizes, expr) - spec_.sizes.begin());
}

std::string SourceWriter::printAtom(const Expr& atom, const IndexNames& indices, bool wide) {
  const std::string_view type = wide ? "int64_t" : "int";
  if (atom.kind() == sym::Kind::Index)
    return wide ? fmt::format("int64_t({})", indices(atom.id())) : indices(atom.id());
  const Dims& operands = atom.operands();
  const std::string a = print(operands[0], indices, wide);
  const std::string b = print(operands[1], indices, wide);
  if (atom.kind() == sym::Kind::Select)
    return fmt::format("({} >= 0 ? {} : {})", a, b, print(operands[2], indices, wide));
  if (atom.kind() == sym::Kind::Min || atom.kind() == sym::Kind::Max) {
    return fmt::format("{}({}, {})", atom.kind() == sym::Kind::Min ? "min" : "max", a, b);
  }
  const bool quotient = atom.kind() == sym::Kind::FloorDiv;
  if (operands[0].range().min < 0 || operands[1].range().min < 0)
    return fmt::format("{}<{}>({}, {})", quotient ? "floorDiv" : "floorMod", type, a, b);
  return fmt::format("{0}({1}({2}) {3} {1}({4}))", type, wide ? "uint64_t" : "unsigned", a, quotient ? '/' : '%', b);
}

std::string SourceWriter::print(const Expr& expr, const IndexNames& indices, bool wide) {
  if (expr.axes() == 0) return argument(expr, wide);
  // Terms with the same indices share one coefficient.
  std::vector<std::pair<Dims, Expr>> groups;
  Expr fixed = expr.offset();
  for (sym::Term& term : expr.terms()) {
    Dims varying;
    std::ranges::copy_if(term.factors, std::back_inserter(varying),
                         [](const Expr& factor) { return factor.axes() != 0; });
    std::erase_if(term.factors, [](const Expr& factor) { return factor.axes() != 0; });
    const auto group = std::ranges::find(groups, varying, &std::pair<Dims, Expr>::first);
    Expr& coefficient = varying.empty()         ? fixed
                        : group != groups.end() ? group->second
                                                : groups.emplace_back(varying, 0).second;
    coefficient = coefficient + term.toExpr();
  }
  std::string text = fixed == 0 ? "" : argument(fixed, wide);
  for (const auto& [factors, coefficient] : groups) {
    std::string product = coefficient == 1 ? "" : argument(coefficient, wide);
    for (const Expr& factor : factors) product += (product.empty() ? "" : " * ") + printAtom(factor, indices, wide);
    text += (text.empty() ? "" : " + ") + product;
  }
  return "(" + text + ")";
}

std::string SourceWriter::address(int slot, const Expr& offset) {
  return fmt::format("(arguments.slot{} + {})", slot, print(offset, indexInPosition));
}

void SourceWriter::size(std::string_view name, const Expr& value) {
  config_ +=
      fmt::format("  TENON_INLINE static int {}(const Arguments& arguments) {{ return {}; }}\n", name, print(value));
}

void SourceWriter::operand(std::string_view name, const plan::Operand& operand) {
  config_ += fmt::format(
      "  TENON_INLINE static auto {}(const Arguments& arguments, Position<{}> at) {{ return {}; }}\n", name,
      operand.shape.size(),
      address(operand.slot, operand.offset + sym::offsetOf(sym::indicesOf(operand.shape), operand.strides)));
}

std::string SourceWriter::mapping(std::string_view name, size_t rank, const Dims& position) {
  std::string indices;
  for (const Expr& index : position) indices += print(index, indexInPosition) + ", ";
  return fmt::format(
      "  TENON_INLINE static Position<{}> {}(const Arguments& arguments, Position<{}> at) {{ return {{{}}}; }}\n",
      position.size(), name, rank, indices);
}

KernelSpec SourceWriter::finish(std::string_view header, std::string_view kernel, int boundThreads, int blocks) && {
  constant("threads", spec_.threads);
  std::string fields = spec_.maps.empty() ? "" : fmt::format("  TensorMap maps[{}];\n", spec_.maps.size());
  fields += "  int32_t* fault;\n  int32_t faultCode;\n";
  for (size_t number = 0; const plan::Slot& slot : step_.slots) {
    fields += fmt::format("  {}{}* slot{};\n", slot.isWritten ? "" : "const ", typeName(slot.type), number++);
  }
  if (!spec_.sizes.empty()) fields += fmt::format("  int64_t sizes[{}];\n", spec_.sizes.size());
  const std::string cluster = spec_.clusterSize > 1 ? fmt::format(" __cluster_dims__({})", spec_.clusterSize) : "";
  spec_.source = fmt::format(
      "#include \"cuda/kernels/{}.cuh\"\n\nnamespace tenon {{\n\nstruct Arguments {{\n{}}};\n\nstruct Config "
      "{{\n{}}};\n\nstruct Program {{\n{}}};\n\n"
      "extern \"C\" __global__ void __launch_bounds__({}, {}){} run(const __grid_constant__ Arguments arguments) {{\n"
      "  {}<Config, Program>(arguments);\n}}\n\n}}\n",
      header, fields, config_, program_, boundThreads, blocks, cluster, kernel);
  return std::move(spec_);
}

}  // namespace tenon::cuda
