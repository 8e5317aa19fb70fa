// Reading a model's JSON files, with errors that name the file and the key.
#pragma once

#include <array>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "tenon/image.h"

namespace tenon::visual {

/// One JSON object. A key that is null counts as absent, as it does in transformers.
class Settings {
 public:
  /// No keys at all.
  explicit Settings(std::string file);
  static Settings load(const std::filesystem::path& path);

  const nlohmann::json& json() const { return *object_; }
  const std::string& file() const { return file_; }
  bool isEmpty() const;

  bool has(std::string_view key) const { return find(key) != nullptr; }
  bool hasSection(std::string_view key) const;
  bool hasNumber(std::string_view key) const;

  /// Empty if absent.
  Settings section(std::string_view key) const;

  int64_t integer(std::string_view key, int64_t fallback, int64_t least = 1, int64_t most = 1 << 16) const;
  double positive(std::string_view key, double fallback) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::string_view fallback = {}) const;
  /// A number, [height, width] or an object with those two keys.
  ImageSize size(std::string_view key, ImageSize fallback) const;
  /// A size whose sides are equal.
  int64_t side(std::string_view key, int64_t fallback) const;
  /// One number for all three channels, or one for each.
  std::array<double, 3> channels(std::string_view key, std::array<double, 3> fallback) const;

  /// `rule` completes "... but must be".
  [[noreturn]] void refuse(std::string_view key, std::string_view rule) const;

 private:
  const nlohmann::json* find(std::string_view key) const;
  int64_t toInteger(std::string_view key, const nlohmann::json& value, int64_t least, int64_t most) const;

  std::shared_ptr<const nlohmann::json> object_;
  std::string file_;
  /// The keys that lead here, each followed by a dot.
  std::string prefix_;
};

}  // namespace tenon::visual
