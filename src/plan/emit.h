// Writes a region out as a step.
#pragma once

#include "plan/regions.h"

namespace tenon::plan {

Step emit(const Region& region, const Grouping& grouping, const std::vector<Buffer>& buffers);

}  // namespace tenon::plan
