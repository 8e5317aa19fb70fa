// Writing to the log.
#pragma once

#include <fmt/core.h>

#include "tenon/log.h"

namespace tenon {

void logMessage(Severity severity, std::string_view message);

template <typename... Args>
void report(Severity severity, fmt::format_string<Args...> format, Args&&... args) {
  logMessage(severity, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tenon
