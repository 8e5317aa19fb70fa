// Building, loading and saving an engine.
#include <algorithm>
#include <array>
#include <fstream>
#include <utility>

#include "engine/compile.h"
#include "engine/context_state.h"
#include "engine/devices.h"
#include "support/log.h"

namespace tenon {
namespace {

using State = Engine::State;

/// By optimization level.
constexpr std::array<size_t, 6> entrantsByLevel{1, 3, 6, 12, 24, 64};

enum class Timing { Skip, Race };

void raceTactics(State& state, const RuntimeOptions& options) {
  const bool cached = !options.timingCacheFile.empty();
  plan::Winners winners = cached ? engine::readTimingCache(options.timingCacheFile) : plan::Winners{};
  const plan::Race race{state.plan, *state.backend, *state.constants,
                        entrantsByLevel.at(state.config.optimizationLevel), options.progress};
  for (size_t profile = 0; profile < state.inputs->profileCount(); ++profile) {
    plan::race(race, state.inputs->typical(profile), state.tuning.binaries, winners, state.tuning.choices);
  }
  if (cached) engine::writeTimingCache(winners, options.timingCacheFile);
}

/// Returns whether any step had a choice of tactics but none on record.
bool compileSteps(State& state) {
  const std::vector<sym::Bindings> samples = state.inputs->ladder();
  plan::Choices recorded = std::exchange(state.tuning.choices, {});
  bool guessed = false;
  std::vector<plan::KernelRequest> requests;
  state.variants.resize(state.plan.stageCount);
  plan::forEachStage(state.plan.stages, [&](const plan::Stage& stage) {
    for (const plan::Step& step : stage.steps) {
      const auto [entry, isNew] = state.tuning.choices.try_emplace(plan::signatureOf(step));
      if (isNew) {
        entry->second = plan::completeTable(step, recorded[entry->first], *state.backend, samples);
        guessed |= entry->second != recorded[entry->first] && !entry->second.contains(0);
      }
      state.variants[stage.id].push_back({&entry->second, {}});
      for (const auto& [size, tactic] : entry->second) requests.push_back({&step, tactic});
    }
  });
  const auto kernels = state.backend->compile(requests, state.tuning.binaries);
  auto next = kernels.begin();
  plan::forEachStage(state.plan.stages, [&](const plan::Stage& stage) {
    for (size_t step = 0; State::Variants & variants : state.variants[stage.id]) {
      std::copy_n(next, variants.table->size(), std::back_inserter(variants.kernels));
      next += static_cast<ptrdiff_t>(variants.kernels.size());
      state.constants->share(stage.steps[step++], variants.kernels);
    }
  });
  return guessed;
}

/// Drops the device code of the tactics that lost.
void keepUsedBinaries(State& state, const std::vector<std::shared_ptr<plan::Kernel>>& preparation) {
  plan::Binaries used;
  const auto keep = [&](const std::vector<std::shared_ptr<plan::Kernel>>& kernels) {
    for (const auto& kernel : kernels) {
      for (const std::string& key : state.backend->binariesOf(*kernel)) used.insert(state.tuning.binaries.extract(key));
    }
  };
  keep(preparation);
  for (const auto& stage : state.variants) {
    for (const State::Variants& variants : stage) keep(variants.kernels);
  }
  state.tuning.binaries = std::move(used);
}

std::shared_ptr<const State> open(engine::Sections sections, const RuntimeOptions& options, Timing timing) {
  auto state = std::make_shared<State>();
  state->sections = std::move(sections);
  state->config = engine::configOf(state->sections);
  if (const int level = state->config.optimizationLevel;
      level < 0 || level >= static_cast<int>(entrantsByLevel.size())) {
    fail("the optimization level is {}, but it must be from 0 to {}", level, entrantsByLevel.size() - 1);
  }
  const Network network = engine::networkOf(state->sections);
  const lower::Lowered lowered = lower::lower(network, engine::evaluateConstant);
  state->inputs.emplace(network, lowered, state->config.profiles);
  for (size_t k = 0; k < lowered.graph.outputs.size(); ++k) {
    state->outputs.push_back(engine::describe(network.graph.outputs[k].name, lowered.graph.outputs[k]));
  }

  state->device = options.device ? *options.device : Device::preferred();
  state->backend = engine::createBackend(state->device, state->config, options);
  const std::string device = state->backend->driver().name();
  report(Severity::Info, "device: {}", device);
  state->plan = engine::makePlan(lowered.graph, state->config.precision, state->backend->target());
  state->lifetimes = plan::findLifetimes(state->plan, state->backend->target());

  state->tuning = engine::tuningOf(state->sections);
  const std::string tunedFor = std::exchange(state->tuning.device, device);
  if (tunedFor != device || timing == Timing::Race) state->tuning.choices.clear();
  const auto preparation = plan::compileUntimed(*state->backend, state->plan.preparation, state->tuning.binaries);
  state->constants.emplace(state->plan, *state->backend, preparation);
  if (timing == Timing::Race) raceTactics(*state, options);
  if (compileSteps(*state) && timing == Timing::Skip) {
    report(Severity::Warning,
           "this engine was tuned {}, so its kernels for {} are untimed picks; 'tenon build ENGINE -o ENGINE' tunes it "
           "here",
           tunedFor == device ? "by another version of Tenon" : "for " + tunedFor, device);
  }
  keepUsedBinaries(*state, preparation);
  return state;
}

std::shared_ptr<const State> openFile(const std::filesystem::path& path, const RuntimeOptions& options, Timing timing) {
  const SharedBytes file = mapFile(path);
  return open(withContext(fmt::format("'{}'", path.string()), [&] { return engine::readSections(file); }), options,
              timing);
}

}  // namespace

Engine Engine::build(const Network& network, const BuildConfig& config, const RuntimeOptions& options) {
  return Engine(open(engine::storeModel(network, config), options, Timing::Race));
}

Engine Engine::load(const std::filesystem::path& path, const RuntimeOptions& options) {
  return Engine(openFile(path, options, Timing::Skip));
}

Engine Engine::retune(const std::filesystem::path& path, const RuntimeOptions& options) {
  return Engine(openFile(path, options, Timing::Race));
}

bool Engine::isEngineFile(const std::filesystem::path& path) {
  std::string start(engine::engineMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), static_cast<std::streamsize>(start.size()));
  return start == engine::engineMagic;
}

void Engine::save(const std::filesystem::path& path) const {
  engine::Sections sections = state_->sections;
  engine::storeTuning(state_->tuning, sections);
  engine::writeSections(sections, path);
}

const std::vector<TensorInfo>& Engine::inputs() const { return state_->inputs->inputs(); }
const std::vector<TensorInfo>& Engine::outputs() const { return state_->outputs; }
const BuildConfig& Engine::config() const { return state_->config; }
Device Engine::device() const { return state_->device; }
size_t Engine::weightBytes() const { return state_->constants->bytes(); }

Shapes Engine::typicalShapes(size_t profile) const {
  return state_->inputs->shapesAt(state_->inputs->typical(profile));
}

Context Engine::createContext(size_t profile) const {
  return Context(std::make_unique<Context::State>(state_, profile));
}

}  // namespace tenon
