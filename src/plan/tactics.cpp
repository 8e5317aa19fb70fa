#include "plan/tactics.h"

#include <algorithm>

#include "plan/work.h"
#include "support/checksum.h"

namespace tenon::plan {
namespace {

/// From here on, a step fills any device many times over, and the best tactic stays the same.
constexpr int64_t saturatingSize = int64_t{1} << 25;

double ratio(int64_t a, int64_t b) {
  const auto [low, high] = std::minmax({a, b});
  return static_cast<double>(high + 1) / static_cast<double>(low + 1);
}

}  // namespace

std::string signatureOf(const Step& step) { return digest(toString(step)); }

size_t nearestEntry(const TacticTable& table, int64_t size) {
  const auto nearest = std::ranges::min_element(table, {}, [&](const auto& entry) { return ratio(entry.first, size); });
  return static_cast<size_t>(std::distance(table.begin(), nearest));
}

TacticTable completeTable(const Step& step, TacticTable known, const Backend& backend,
                          std::span<const sym::Bindings> samples) {
  const std::vector<Tactic> possible = backend.tactics(step, samples[0]);
  if (possible.size() == 1) return {{0, possible[0]}};
  std::erase_if(known, [&](const auto& entry) { return std::ranges::find(possible, entry.second) == possible.end(); });
  for (const sym::Bindings& sizes : samples) {
    const int64_t size = positionCount(step, sizes);
    const bool covered = std::ranges::any_of(known, [&](const auto& entry) { return ratio(entry.first, size) < 1.5; });
    if (known.empty() || (!covered && size <= saturatingSize)) known.emplace(size, backend.tactics(step, sizes)[0]);
  }
  return known;
}

std::vector<std::shared_ptr<Kernel>> compileUntimed(Backend& backend, const std::vector<Step>& steps,
                                                    Binaries& binaries) {
  std::vector<KernelRequest> requests;
  requests.reserve(steps.size());
  for (const Step& step : steps) requests.push_back({&step, backend.tactics(step, {})[0]});
  return backend.compile(requests, binaries);
}

}  // namespace tenon::plan
