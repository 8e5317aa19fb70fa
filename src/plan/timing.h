// Times kernels where they will run: among their neighbours, with cold weights and warm activations.
#pragma once

#include "plan/constants.h"
#include "plan/tactics.h"

namespace tenon::plan {

/// The tactic that was fastest, by device, signature and problem. It carries over from build to build.
using Winners = std::map<std::string, Tactic, std::less<>>;

struct Race {
  const Plan& plan;
  Backend& backend;
  const Constants& constants;
  /// The most tactics to time for one step.
  size_t entrants;
  ProgressHandler progress;
};

/// Times the tactics of each step that has a choice and no entry in `winners`, and enters the fastest in `choices`.
void race(const Race& race, const sym::Bindings& sizes, Binaries& binaries, Winners& winners, Choices& choices);

/// The milliseconds by which each kernel lengthens a run. It leaves arbitrary values in what the kernels write.
std::vector<double> timeEach(const Backend& backend, std::span<const Kernel* const> kernels, const sym::Bindings& sizes,
                             std::span<void* const> addresses, StreamHandle stream);

}  // namespace tenon::plan
