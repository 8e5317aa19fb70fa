// Finds the back end of a device.
#pragma once

#include "plan/backend.h"

namespace tenon::engine {

/// Throws, with the reason, if the device can't be used.
plan::Driver& driverOf(Device device);

std::unique_ptr<plan::Backend> createBackend(Device device, const BuildConfig& config, const RuntimeOptions& options);

}  // namespace tenon::engine
