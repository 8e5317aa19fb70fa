// A loaded engine, which its contexts share.
#pragma once

#include "engine/inputs.h"
#include "engine/stored.h"
#include "plan/memory.h"

namespace tenon {

struct Engine::State {
  /// A step's kernel for each entry of its tactic table.
  struct Variants {
    const plan::TacticTable* table;
    std::vector<std::shared_ptr<plan::Kernel>> kernels;
  };

  engine::Sections sections;
  BuildConfig config;
  Device device;
  std::unique_ptr<plan::Backend> backend;
  std::optional<engine::InputRules> inputs;
  std::vector<TensorInfo> outputs;
  plan::Plan plan;
  std::optional<plan::Constants> constants;
  engine::Tuning tuning;
  /// Both by stage id.
  std::vector<std::vector<Variants>> variants;
  std::vector<std::vector<plan::Lifetime>> lifetimes;
};

}  // namespace tenon
