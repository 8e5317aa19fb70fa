// trtexec's spelling of numbers, lists, shapes and devices in the values of flags.
#pragma once

#include <fmt/core.h>

#include <charconv>

#include "tenon/config.h"

namespace tenon::cli {

/// A mistake in the command line itself, which ends in exit status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Nothing unless all of `text` is a number within the limits.
template <typename T>
std::optional<T> tryNumber(std::string_view text, T least, T most) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && end == text.data() + text.size() && number >= least && number <= most) return number;
  return std::nullopt;
}

template <typename T>
T parseNumber(std::string_view text, T least, T most) {
  if (const std::optional<T> number = tryNumber(text, least, most)) return *number;
  throw UsageError(
      fmt::format("'{}' is not a {}number from {} to {}", text, std::is_integral_v<T> ? "whole " : "", least, most));
}

/// Splits at the commas that are outside a quoted name.
std::vector<std::string> splitList(std::string_view text);

/// Reads "name:1x3x224x224,'other:0':scalar".
Shapes parseShapes(std::string_view text);

/// The inverse of parseShapes.
std::string formatShapes(const Shapes& shapes);

/// Reads "cpu", "cuda" or a GPU's number.
Device parseDevice(std::string_view text);

}  // namespace tenon::cli
