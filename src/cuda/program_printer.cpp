#include "cuda/program_printer.h"

#include <algorithm>
#include <array>

namespace tenon::cuda {
namespace {

using ir::ScalarOp;
using plan::Instruction;
using Kind = Instruction::Kind;

constexpr std::array approximated{ScalarOp::Div, ScalarOp::Exp, ScalarOp::Erf, ScalarOp::Tanh, ScalarOp::Sigmoid};

bool isStore(const Instruction& instruction) { return instruction.kind == Kind::Store; }

/// Code for the current lane's entry in a list of numbers below 16.
std::string pick(const std::vector<int>& numbers) {
  uint64_t digits = 0;
  for (size_t lane = 0; lane < numbers.size(); ++lane) digits |= static_cast<uint64_t>(numbers[lane]) << 4 * lane;
  return fmt::format("{:#x}U >> 4 * lane & 15", digits);
}

std::string literal(const ir::Scalar& value) {
  const DataType type = computedType(value.type());
  if (type == DataType::Float32) return fmt::format("floatOf({:#x}U)", bitsOf(value.as<float>()));
  if (type == DataType::Float64) return fmt::format("__longlong_as_double({:#x}ULL)", value.bits());
  return fmt::format("{}({:#x}ULL)", typeName(type), value.bits());
}

std::string function(std::string_view signature, std::string_view body) {
  return fmt::format("  TENON_INLINE static {} {{\n{}  }}\n", signature, body);
}

}  // namespace

ProgramPrinter::ProgramPrinter(SourceWriter& writer, int width)
    : writer_(writer), program_(writer.step().program), lanes_(writer.step(), width) {
  writer_.addToProgram(fmt::format("  static constexpr int width = {};\n  using At = const Position<{}>&;\n", width,
                                   program_.extents.size()));
  // What is computed from a 16-bit product and only rounded to 16 bits again has no use for exact transcendentals.
  const plan::Step& step = writer.step();
  const bool narrow = !step.operands.empty() && isNarrowFloat(step.typeOf(step.operands[0])) &&
                      std::ranges::all_of(select(isStore), [&](int store) { return isNarrowFloat(at(store).type); });
  for (const Instruction& instruction : program_.instructions) {
    approximate_.push_back(
        (narrow && instruction.kind == Kind::Accumulator) ||
        std::ranges::any_of(instruction.operands, [&](int operand) { return approximate_[operand]; }));
  }
}

std::vector<int> ProgramPrinter::select(const std::function<bool(const Instruction&)>& wanted) const {
  std::vector<int> numbers;
  for (int number = 0; const Instruction& instruction : program_.instructions) {
    if (wanted(instruction)) numbers.push_back(number);
    ++number;
  }
  return numbers;
}

std::string ProgramPrinter::offsetCode(const Expr& offset, bool wide) { return splitCode(lanes_.split(offset), wide); }

std::string ProgramPrinter::splitCode(const Expr& split, bool wide) {
  return writer_.print(
      split, [&](int axis) { return lanes_.indexName(axis); }, wide);
}

std::string ProgramPrinter::printField(int load) const {
  const auto window = lanes_.windowOf(at(load));
  return fmt::format("    Pack<{}, {}> v{};\n", typeName(at(load).type), window ? window->size : lanes_.count(), load);
}

std::string ProgramPrinter::printFetch(int number) {
  const Instruction& load = at(number);
  if (const auto window = lanes_.windowOf(load)) {
    return fmt::format("    loaded.v{} = loadPack<{}>(arguments.slot{} + {});\n", number, window->size, load.slot,
                       splitCode(window->start));
  }
  return fmt::format(
      "#pragma unroll\n    for (int lane = 0; lane < {}; ++lane) loaded.v{}.at[lane] = arguments.slot{}[{}];\n",
      lanes_.count(), number, load.slot, offsetCode(load.expr));
}

std::string ProgramPrinter::expressionOf(int number) {
  const Instruction& instruction = at(number);
  const std::string_view stored = typeName(instruction.type);
  const std::string_view computed = typeName(computedType(instruction.type));
  std::string operands;
  for (const int operand : instruction.operands)
    operands += fmt::format("{}v{}", operands.empty() ? "" : ", ", operand);
  switch (instruction.kind) {
    case Kind::Constant: return literal(instruction.constant);
    case Kind::Index:
      return fmt::format("convert<{}>(convert<{}>({}))", computed, stored, offsetCode(instruction.expr, true));
    case Kind::Accumulator: return fmt::format("results[{}]", pick(lanes_.resultsOf(instruction)));
    case Kind::Reduce: return fmt::format("reduced{}.at[lane]", number);
    case Kind::Bound: return fmt::format("bound(arguments, {}, {})", operands, offsetCode(instruction.expr, true));
    case Kind::Load:
      if (std::ranges::binary_search(fetched_, number)) {
        const auto window = lanes_.windowOf(instruction);
        return fmt::format("convert<{}>(loaded.v{}.at[{}])", computed, number,
                           window ? pick(window->elements) : "lane");
      }
      return fmt::format("convert<{}>(arguments.slot{}[{}{}{}])", computed, instruction.slot,
                         offsetCode(instruction.expr), operands.empty() ? "" : " + ", operands);
    default: break;
  }
  if (instruction.op == ScalarOp::Cast) return fmt::format("convert<{}>(convert<{}>({}))", computed, stored, operands);
  const bool cheap =
      approximate_[number] && computed == "float" && std::ranges::count(approximated, instruction.op) > 0;
  return fmt::format("{}::{}({})", cheap ? "approximate" : "scalar", ir::infoOf(instruction.op).function, operands);
}

/// Defines the wanted values for the current lane. The results of reductions are already in scope.
std::string ProgramPrinter::printValues(const std::vector<int>& wanted) {
  std::vector<bool> needed(program_.instructions.size());
  for (const int number : wanted) needed[number] = true;
  for (size_t number = needed.size(); number-- > 0;) {
    const Instruction& instruction = program_.instructions[number];
    if (instruction.kind == Kind::Reduce) continue;
    for (const int operand : instruction.operands) needed[operand] = needed[operand] || needed[number];
  }
  std::string code;
  for (int number = 0; number < static_cast<int>(needed.size()); ++number) {
    if (needed[number])
      code += fmt::format("      const {} v{} = {};\n", typeName(computedType(at(number).type)), number,
                          expressionOf(number));
  }
  return code;
}

std::string ProgramPrinter::printStores(const std::vector<int>& stores, std::string_view condition) {
  std::vector<int> values;
  std::string before;
  std::string each;
  std::string after;
  for (const int number : stores) {
    const Instruction& store = at(number);
    int value = store.operands[0];
    // The store rounds by itself, two elements at a time.
    const bool onlyRounds =
        at(value).kind == Kind::Apply && at(value).op == ScalarOp::Cast && isNarrowFloat(store.type);
    if (onlyRounds && at(at(value).operands[0]).type == DataType::Float32) value = at(value).operands[0];
    values.push_back(value);
    if (const auto window = lanes_.windowOf(store); window && window->isDense()) {
      before += fmt::format("    {} out{}[{}];\n", typeName(computedType(store.type)), number, lanes_.count());
      each += fmt::format("      out{}[lane] = v{};\n", number, value);
      after += fmt::format("    storePack({}, arguments.slot{} + {}, out{});\n", condition, store.slot,
                           splitCode(window->start), number);
    } else {
      each += fmt::format("      if ({}) arguments.slot{}[{}] = convert<{}>(v{});\n", condition, store.slot,
                          offsetCode(store.expr), typeName(store.type), value);
    }
  }
  return fmt::format("{}#pragma unroll\n    for (int lane = 0; lane < {}; ++lane) {{\n{}{}    }}\n{}", before,
                     lanes_.count(), printValues(values), each, after);
}

void ProgramPrinter::printLocate(const Dims& position) {
  writer_.addToProgram(writer_.mapping("spread", 2, position));
  writer_.addToProgram(function("auto locate(const Arguments& arguments, int outer, int inner)",
                                "    return spread(arguments, {outer, inner});\n"));
}

void ProgramPrinter::printLoads() {
  fetched_ = select(isPlainLoad);
  std::string fields;
  std::array<std::string, 2> bodies;
  for (const int number : fetched_) {
    fields += printField(number);
    bodies.at(writer_.step().slots[at(number).slot].isConstant ? 0 : 1) += printFetch(number);
  }
  writer_.addToProgram(fmt::format("  struct Loaded {{\n{}  }};\n", fields));
  writer_.addToProgram(function("void loadConstants(const Arguments& arguments, At at, Loaded& loaded)", bodies[0]));
  writer_.addToProgram(function("void loadVariables(const Arguments& arguments, At at, Loaded& loaded)", bodies[1]));
}

void ProgramPrinter::printPointwise() {
  writer_.addToProgram(
      function("void finish(const Arguments& arguments, At at, const Loaded& loaded)", printStores(select(isStore))));
}

void ProgramPrinter::printEpilogue() {
  std::string prefetches;
  for (const int number : fetched_)
    prefetches += fmt::format("    prefetch(arguments.slot{} + {});\n", at(number).slot,
                              splitCode(lanes_.atLane(at(number).expr, 0)));
  writer_.addToProgram(function("void prefetchLoads(const Arguments& arguments, At at)", prefetches));
  const std::string_view sum = typeName(computedType(writer_.step().typeOf(writer_.step().operands[0])));
  writer_.addToProgram(function(
      fmt::format(
          "void finish(const Arguments& arguments, At at, const Loaded& loaded, const {}* results, bool inside)", sum),
      printStores(select(isStore), "inside")));
}

void ProgramPrinter::printTransposing(const std::vector<int>& staged) {
  fetched_ = staged;
  std::string fields;
  std::string body;
  for (const int number : fetched_) {
    fields += printField(number);
    body += printFetch(number);
  }
  writer_.addToProgram(fmt::format("  struct Loaded {{\n{}  }};\n  using Staged = Loaded;\n", fields));
  writer_.addToProgram(function("void stage(const Arguments& arguments, At at, Staged& loaded)", body));
  printPointwise();
}

void ProgramPrinter::printReducing() {
  std::string body;
  for (const int number : select([](const Instruction& instruction) { return instruction.kind == Kind::Reduce; })) {
    const Instruction& reduce = at(number);
    body += fmt::format(
        "    const auto reduced{1} = row.reduce({2}, []({0} a, {0} b) {{ return scalar::{3}(a, b); }}, [&](At at, "
        "const "
        "Loaded& loaded, int lane) {{\n{4}      return v{5};\n    }});\n",
        typeName(computedType(reduce.type)), number, literal(ir::identityOf(reduce.op, reduce.type)),
        ir::infoOf(reduce.op).function, printValues(reduce.operands), reduce.operands[0]);
  }
  const auto storesWhere = [&](bool alongRow) {
    return select([&](const Instruction& store) {
      return isStore(store) && ((store.expr.axes() & program_.innerAxes) != 0) == alongRow;
    });
  };
  if (const auto stores = storesWhere(true); !stores.empty()) {
    body += fmt::format("    row.forEach([&](At at, const Loaded& loaded) {{\n{}    }});\n", printStores(stores));
  }
  if (const auto stores = storesWhere(false); !stores.empty()) {
    fetched_.clear();
    if ((program_.innerAxes >> (program_.extents.size() - 1) & 1U) != 0) lanes_ = Lanes(writer_.step(), 1);
    body += fmt::format("    if (!row.leads()) return;\n    At at = row.start();\n{}", printStores(stores));
  }
  writer_.addToProgram("  template <typename Row>\n" +
                       function("void run(const Arguments& arguments, Row& row)", body));
}

}  // namespace tenon::cuda
