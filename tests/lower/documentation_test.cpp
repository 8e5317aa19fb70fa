// Writes docs/operators.md from the operator table, and checks that the committed page is current.
#include <gtest/gtest.h>

#include <fstream>
#include <set>
#include <sstream>

#include "lower/operators.h"

namespace tenon::lower {
namespace {

constexpr std::string_view introduction = R"(# Operators

Tenon reads ONNX opsets 7 to {}, each with its own meaning, and has the {} operators below. A model that needs others
is refused with a list of them all. Nodes that no output depends on are ignored.

Tensors have at most {} axes, and hold floats (16, 32 or 64 bits, or bfloat16), integers (8 to 64 bits) or bools. Sizes
and axes may be computed when the engine runs, but a tensor's rank must be known when it is built. A model's own
functions are replaced with their bodies when it is read. Sequences and optionals can be used inside a graph, where
their lengths and the positions in them are known when the engine is built.

The second column gives each input's type. `index` is int32 or int64, and `same` is the first input's type. A `value`
may be a sequence or an optional. `?` marks an optional input, and `*` one that repeats.

This page is generated from the table in `src/lower`: `TENON_UPDATE_DOCS=1 build/bin/lower_tests` rewrites it.
)";

std::string page() {
  std::string tables;
  size_t count = 0;
  for (const Family& family : operatorFamilies()) {
    tables += fmt::format("\n## {}\n\n| Operator | Inputs | Notes |\n|---|---|---|\n", family.title);
    for (const Operator& entry : family.operators) {
      const std::string inputs = entry.inputs.empty() ? "" : fmt::format("`{}`", entry.inputs);
      tables += fmt::format("| {} | {} | {} |\n", entry.name, inputs, entry.note);
    }
    count += family.operators.size();
  }
  return fmt::format(introduction, newestOpset, count, largestRank) + tables;
}

TEST(OperatorTable, IsWhatTheDocumentationLists) {
  const std::string path = TENON_SOURCE_DIR "/docs/operators.md";
  if (std::getenv("TENON_UPDATE_DOCS") != nullptr) std::ofstream(path) << page();
  std::ostringstream committed;
  committed << std::ifstream(path).rdbuf();
  EXPECT_EQ(committed.str(), page()) << "run this test with TENON_UPDATE_DOCS=1";
}

TEST(OperatorTable, ListsEachOperatorOnce) {
  std::set<std::string_view> names;
  for (const Family& family : operatorFamilies()) {
    for (const Operator& entry : family.operators) EXPECT_TRUE(names.insert(entry.name).second) << entry.name;
  }
}

}  // namespace
}  // namespace tenon::lower
