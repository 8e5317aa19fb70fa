// Raising errors, and adding context to them as they unwind.
#pragma once

#include <fmt/core.h>

#include <string>

#include "tenon/error.h"
#include "tenon/types.h"

namespace tenon {

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Runs `body`, and puts "context: " before the message of any Error that it throws.
template <typename Body>
decltype(auto) withContext(std::string_view context, Body&& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  }
}

/// "[1, 3, 224, 224]".
std::string toString(const Shape& shape);

}  // namespace tenon
