#include "plan/timing.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "plan/memory.h"
#include "plan/work.h"
#include "support/checksum.h"
#include "support/log.h"

namespace tenon::plan {
namespace {

/// The shortest time of each list. A device at its power limit keeps changing its clock rate, so the lists take turns,
/// and each is judged by its best moment.
std::vector<double> timeLists(Driver& driver, const std::vector<std::unique_ptr<LaunchList>>& lists,
                              std::span<void* const> addresses, StreamHandle stream) {
  constexpr int warmUps = 2;  // The second run of a list records its graph.
  constexpr int rounds = 6;
  const std::shared_ptr<void> fault = driver.allocateShared(sizeof(int32_t));
  const auto run = [&](size_t k) { lists[k]->run(addresses, static_cast<int32_t*>(fault.get()), stream); };
  for (int round = 0; round < warmUps; ++round) {
    for (size_t k = 0; k < lists.size(); ++k) run(k);
  }
  std::vector<double> times(lists.size(), HUGE_VAL);
  for (int round = 0; round < rounds; ++round) {
    for (size_t k = 0; k < lists.size(); ++k) {
      // The device is kept busy while the timed run is enqueued, so that the host's time to do so is not measured.
      if (!driver.isHost()) run(k);
      times[k] = std::min(times[k], driver.time(stream, [&] { run(k); }));
    }
  }
  return times;
}

/// Memory for a stage's steps to run in without the stages before it.
class Scratch {
 public:
  Scratch(const Race& race, const Stage& stage, std::span<const Lifetime> temporaries, const sym::Bindings& sizes)
      : addresses_(race.constants.addresses()) {
    std::vector<Lifetime> lifetimes;
    std::vector<bool> placed(addresses_.size());
    for (const Lifetime& lifetime : temporaries) placed[lifetime.buffer] = true;
    for (const Step& step : stage.steps) {
      for (const Slot& slot : step.slots) {
        if (!slot.isConstant && !placed[slot.buffer]) lifetimes.push_back({slot.buffer, 0, SIZE_MAX});
        placed[slot.buffer] = true;
      }
    }
    const size_t shift = lifetimes.size();
    for (Lifetime lifetime : temporaries) {
      if (lifetime.overwrites) *lifetime.overwrites += shift;
      lifetimes.push_back(lifetime);
    }
    std::vector<size_t> bytes;
    for (const Lifetime& lifetime : lifetimes) bytes.push_back(byteSize(race.plan.buffers[lifetime.buffer], sizes));
    const Arena arena = planArena(lifetimes, bytes);
    memory_ = race.backend.driver().allocate(arena.bytes);
    auto* base = static_cast<std::byte*>(memory_.get());
    for (size_t k = 0; k < lifetimes.size(); ++k) addresses_[lifetimes[k].buffer] = base + arena.offsets[k];
    fillWithNoise(race.backend.driver(), base, arena.bytes);
    for (const Step& step : stage.steps) spaceSegments(race.backend.driver(), step, sizes);
    race.backend.driver().synchronize(nullptr);
  }

  std::span<void* const> addresses() const { return addresses_; }

 private:
  /// Zeros draw less power, and so run faster, than real data. These bits are modest numbers in every float type.
  static void fillWithNoise(Driver& driver, std::byte* base, size_t bytes) {
    std::vector<uint16_t> noise(std::min<size_t>(bytes, 4 << 20) / 2);
    std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same noise in every build.
    for (uint16_t& half : noise) half = static_cast<uint16_t>((random() & 0x87FFU) | 0x3800U);
    for (size_t done = 0; done < bytes; done += noise.size() * 2) {
      driver.upload(base + done, noise.data(), std::min(noise.size() * 2, bytes - done), nullptr);
    }
  }

  /// An attention's time depends on its segments, so it gets equal ones.
  void spaceSegments(Driver& driver, const Step& step, const sym::Bindings& sizes) const {
    const auto* attention = std::get_if<ir::Attention>(&step.primitive);
    if (attention == nullptr || !attention->segmented || step.slots[step.operands.back().slot].isConstant) return;
    const int64_t tokens = step.shape[1].evaluate(sizes);
    std::vector<int32_t> offsets(step.operands.back().shape[0].evaluate(sizes));
    for (int64_t k = 1; k < std::ssize(offsets); ++k)
      offsets[k] = static_cast<int32_t>(tokens * k / (std::ssize(offsets) - 1));
    driver.upload(addresses_[step.slots[step.operands.back().slot].buffer], offsets.data(),
                  offsets.size() * sizeof(int32_t), nullptr);
  }

  std::vector<void*> addresses_;
  std::shared_ptr<void> memory_;
};

/// The steps of a stage that have one signature.
struct Contest {
  std::string signature;
  std::string key;
  std::vector<size_t> steps;
  std::vector<Tactic> tactics;
};

std::vector<Contest> contestsOf(const Race& race, const Stage& stage, const sym::Bindings& sizes,
                                const Winners& winners) {
  std::vector<Contest> contests;
  std::map<std::string, size_t> bySignature;
  for (size_t k = 0; k < stage.steps.size(); ++k) {
    const Step& step = stage.steps[k];
    const auto [entry, isNew] = bySignature.emplace(signatureOf(step), contests.size());
    if (isNew) {
      const std::string key = digest(race.backend.driver().name() + entry->first + workOf(step, sizes).problem);
      std::vector<Tactic> tactics = race.backend.tactics(step, sizes);
      const auto known = winners.find(key);
      if (known != winners.end() && std::ranges::find(tactics, known->second) != tactics.end())
        tactics = {known->second};
      tactics.resize(std::min(tactics.size(), race.entrants));
      contests.push_back({entry->first, key, {}, std::move(tactics)});
    }
    contests[entry->second].steps.push_back(k);
  }
  return contests;
}

/// The steps to time for a contest: its first few, with all that lie between and around them.
std::vector<size_t> windowOf(const Contest& contest, size_t stepCount) {
  constexpr size_t occurrences = 4;
  constexpr size_t longest = 40;
  std::vector<size_t> window;
  size_t found = 0;
  while (found < occurrences) {
    size_t step = std::max<size_t>(contest.steps[0], 1) - 1;
    for (size_t next = 0; next < contest.steps.size() && found < occurrences; ++next, ++found) {
      if (contest.steps[next] > step + longest / occurrences) step = contest.steps[next] - 1;
      for (; step < std::min(contest.steps[next] + 2, stepCount); ++step) window.push_back(step);
    }
  }
  return window;
}

void raceStage(const Race& race, const Stage& stage, std::span<const Lifetime> temporaries, const sym::Bindings& sizes,
               std::vector<Contest>& contests, Binaries& binaries) {
  // Kernels that differ only in their buffers share their device code, so asking for all of them costs little.
  std::vector<KernelRequest> requests;
  std::vector<size_t> firstRequest(stage.steps.size());
  for (const Contest& contest : contests) {
    for (const size_t step : contest.steps) {
      firstRequest[step] = requests.size();
      for (const Tactic& tactic : contest.tactics) requests.push_back({&stage.steps[step], tactic});
    }
  }
  const auto kernels = race.backend.compile(requests, binaries);
  for (const auto& kernel : kernels) kernel->prepare(race.constants.addresses());
  const Scratch scratch(race, stage, temporaries, sizes);
  const std::shared_ptr<void> stream = race.backend.driver().createStream();

  std::vector<size_t> leader(stage.steps.size(), 0);
  for (size_t done = 0; Contest & contest : contests) {
    if (race.progress) race.progress("timing kernels", ++done, contests.size());
    if (contest.tactics.size() == 1) continue;
    const auto lead = [&](size_t tactic) {
      for (const size_t step : contest.steps) leader[step] = tactic;
    };
    const std::vector<size_t> window = windowOf(contest, stage.steps.size());
    std::vector<std::unique_ptr<LaunchList>> lists;
    for (size_t tactic = 0; tactic < contest.tactics.size(); ++tactic) {
      lead(tactic);
      std::vector<const Kernel*> chosen;
      for (const size_t step : window) chosen.push_back(kernels[firstRequest[step] + leader[step]].get());
      lists.push_back(race.backend.bind(chosen, sizes));
    }
    const std::vector<double> times = timeLists(race.backend.driver(), lists, scratch.addresses(), stream.get());
    const auto best = static_cast<size_t>(std::ranges::min_element(times) - times.begin());
    std::string table;
    for (size_t k = 0; k < times.size(); ++k)
      table += fmt::format(" {} +{:.1f}", contest.tactics[k], (times[k] - times[best]) * 1e3);
    report(Severity::Verbose, "{} {}, us behind the best in a window of {:.1f}:{}",
           kindOf(stage.steps[contest.steps[0]]), workOf(stage.steps[contest.steps[0]], sizes).problem,
           times[best] * 1e3, table);
    lead(best);
    std::swap(contest.tactics[0], contest.tactics[best]);
  }
}

}  // namespace

void race(const Race& race, const sym::Bindings& sizes, Binaries& binaries, Winners& winners, Choices& choices) {
  const auto lifetimes = findLifetimes(race.plan, race.backend.target());
  bool lawful = true;
  forEachStage(race.plan.stages, [&](const Stage& stage) {
    // Guessed sizes may break the model's rules, and then its kernels would reach outside their tensors.
    lawful = lawful && std::ranges::all_of(
                           stage.checks, [&](const ir::Check& check) { return check.condition.evaluate(sizes) == 1; });
    if (!lawful) return;
    std::vector<Contest> contests = contestsOf(race, stage, sizes, winners);
    const auto isOpen = [](const Contest& contest) { return contest.tactics.size() > 1; };
    for (const Contest& contest : contests) {
      if (isOpen(contest)) winners.emplace(contest.key, contest.tactics[0]);
    }
    if (std::ranges::any_of(contests, isOpen)) raceStage(race, stage, lifetimes[stage.id], sizes, contests, binaries);
    for (const Contest& contest : contests) {
      if (winners.contains(contest.key)) winners[contest.key] = contest.tactics[0];
      choices[contest.signature][positionCount(stage.steps[contest.steps[0]], sizes)] = contest.tactics[0];
    }
  });
}

std::vector<double> timeEach(const Backend& backend, std::span<const Kernel* const> kernels, const sym::Bindings& sizes,
                             std::span<void* const> addresses, StreamHandle stream) {
  // Kernels overlap on a GPU, so each is timed as the difference between two runs of those before it.
  const size_t run = backend.driver().isHost() ? 1 : 64;
  std::vector<std::unique_ptr<LaunchList>> lists;
  for (size_t k = 0; k < kernels.size(); ++k)
    lists.push_back(backend.bind(kernels.subspan(k - k % run, k % run + 1), sizes));
  std::vector<double> times = timeLists(backend.driver(), lists, addresses, stream);
  for (size_t k = times.size(); k-- > 0;) times[k] = k % run == 0 ? times[k] : std::max(times[k] - times[k - 1], 0.0);
  return times;
}

}  // namespace tenon::plan
