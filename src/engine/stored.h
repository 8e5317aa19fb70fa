// What an engine file and a timing cache hold, and their conversion to and from bytes.
#pragma once

#include "engine/sections.h"
#include "plan/timing.h"
#include "tenon/network.h"

namespace tenon::engine {

/// The lasting part of an engine: the network, its weights and the configuration.
Sections storeModel(const Network& network, const BuildConfig& config);
Network networkOf(const Sections& sections);
BuildConfig configOf(const Sections& sections);

/// The disposable part, which holds for one kind of device.
struct Tuning {
  std::string device;
  plan::Choices choices;
  plan::Binaries binaries;
};

void storeTuning(const Tuning& tuning, Sections& sections);
Tuning tuningOf(const Sections& sections);

/// A file that does not exist is an empty cache.
plan::Winners readTimingCache(const std::filesystem::path& path);
void writeTimingCache(const plan::Winners& winners, const std::filesystem::path& path);

}  // namespace tenon::engine
