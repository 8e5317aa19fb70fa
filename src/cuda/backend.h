// The CUDA back end.
#pragma once

#include "plan/backend.h"

namespace tenon::cuda {

/// Zero if there is no driver.
int deviceCount();

plan::Driver& driver(int index);

std::unique_ptr<plan::Backend> createBackend(int index, const BuildConfig& config, const RuntimeOptions& options);

}  // namespace tenon::cuda
