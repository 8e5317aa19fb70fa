// The CPU back end.
#pragma once

#include "plan/backend.h"

namespace tenon::cpu {

plan::Driver& driver();

/// Zero threads means every available core. With one, it starts no thread and is cheap to make.
std::unique_ptr<plan::Backend> createBackend(int threads);

}  // namespace tenon::cpu
