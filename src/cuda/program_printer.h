// Prints a step's loop program as the members of a kernel's Program.
#pragma once

#include "cuda/lanes.h"
#include "cuda/source_writer.h"

namespace tenon::cuda {

class ProgramPrinter {
 public:
  /// The program will run on `width` neighbours along its last axis at once.
  ProgramPrinter(SourceWriter& writer, int width);

  /// locate(arguments, outer, inner), from a `position` that is written in the indices of axes 0 and 1.
  void printLocate(const Dims& position);

  /// Loaded, loadConstants and loadVariables.
  void printLoads();

  /// finish(arguments, at, loaded).
  void printPointwise();

  /// prefetchLoads(arguments, at) and finish(arguments, at, loaded, results, inside), which stores only if `inside`.
  void printEpilogue();

  /// Staged and stage(arguments, at, staged), for these loads; and finish(arguments, at, staged).
  void printTransposing(const std::vector<int>& staged);

  /// run(arguments, row).
  void printReducing();

 private:
  using Instruction = plan::Instruction;

  const Instruction& at(int number) const { return program_.instructions[number]; }
  std::vector<int> select(const std::function<bool(const Instruction&)>& wanted) const;
  std::string offsetCode(const Expr& offset, bool wide = false);
  std::string splitCode(const Expr& split, bool wide = false);
  std::string printField(int load) const;
  std::string printFetch(int load);
  std::string expressionOf(int number);
  std::string printValues(const std::vector<int>& wanted);
  std::string printStores(const std::vector<int>& stores, std::string_view condition = "true");

  SourceWriter& writer_;
  const plan::LoopProgram& program_;
  Lanes lanes_;
  /// The loads that come from a variable called `loaded`.
  std::vector<int> fetched_;
  /// The instructions that may use cheaper forms of their operations.
  std::vector<bool> approximate_;
};

}  // namespace tenon::cuda
