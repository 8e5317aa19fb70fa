// A GoogleTest assertion about the errors that Tenon throws.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string_view>

#include "tenon/error.h"

namespace tenon::test {

/// Succeeds if `body` throws an Error whose message contains every one of `parts`.
inline testing::AssertionResult failsWith(const std::function<void()>& body,
                                          std::initializer_list<std::string_view> parts) {
  try {
    body();
  } catch (const Error& error) {
    for (const std::string_view part : parts) {
      if (std::string_view(error.what()).find(part) == std::string_view::npos) {
        return testing::AssertionFailure() << '"' << error.what() << "\" lacks \"" << part << '"';
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace tenon::test
