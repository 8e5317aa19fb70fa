// Which tactic runs each step at each size.
#pragma once

#include "plan/backend.h"

namespace tenon::plan {

/// The same for steps that can share a kernel.
std::string signatureOf(const Step& step);

/// A step's tactics, by the positionCount that each was chosen for. Other sizes take the nearest.
using TacticTable = std::map<int64_t, Tactic>;

/// The index of the entry for that size.
size_t nearestEntry(const TacticTable& table, int64_t size);

/// Tables by signature.
using Choices = std::map<std::string, TacticTable, std::less<>>;

/// The entries of `known` that the back end still has, and the cost model's picks for the samples that lie far from
/// all of them. There is at least one sample.
TacticTable completeTable(const Step& step, TacticTable known, const Backend& backend,
                          std::span<const sym::Bindings> samples);

/// The cost model's pick for each of some steps that have no symbolic size.
std::vector<std::shared_ptr<Kernel>> compileUntimed(Backend& backend, const std::vector<Step>& steps,
                                                    Binaries& binaries);

}  // namespace tenon::plan
