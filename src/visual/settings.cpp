// Typed access to JSON objects.
#include "visual/settings.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/files.h"

namespace tenon::visual {

using nlohmann::json;

Settings::Settings(std::string file)
    : object_(std::make_shared<nlohmann::json>(json::value_t::object)), file_(std::move(file)) {}

Settings Settings::load(const std::filesystem::path& path) {
  Settings settings(path.string());
  try {
    settings.object_ = std::make_shared<nlohmann::json>(json::parse(mapFile(path).text(), nullptr, true, true));
  } catch (const json::exception& error) {
    const std::string_view reason = error.what();
    fail("'{}' is not valid JSON in UTF-8: {}", path.string(), reason.substr(reason.find(' ') + 1));
  }
  if (!settings.object_->is_object()) fail("'{}' must hold a JSON object", path.string());
  return settings;
}

bool Settings::isEmpty() const { return object_->empty(); }
bool Settings::hasSection(std::string_view key) const { return has(key) && find(key)->is_object(); }
bool Settings::hasNumber(std::string_view key) const { return has(key) && find(key)->is_number(); }

Settings Settings::section(std::string_view key) const {
  Settings inner(file_);
  inner.prefix_ = fmt::format("{}{}.", prefix_, key);
  if (!has(key)) return inner;
  if (!hasSection(key)) refuse(key, "an object");
  inner.object_ = {object_, find(key)};
  return inner;
}

int64_t Settings::integer(std::string_view key, int64_t fallback, int64_t least, int64_t most) const {
  return has(key) ? toInteger(key, *find(key), least, most) : fallback;
}

double Settings::positive(std::string_view key, double fallback) const {
  if (!has(key)) return fallback;
  if (!hasNumber(key) || find(key)->get<double>() <= 0) refuse(key, "a number above zero");
  return find(key)->get<double>();
}

bool Settings::flag(std::string_view key, bool fallback) const {
  if (!has(key)) return fallback;
  if (!find(key)->is_boolean()) refuse(key, "true or false");
  return find(key)->get<bool>();
}

std::string Settings::text(std::string_view key, std::string_view fallback) const {
  if (!has(key)) return std::string(fallback);
  if (!find(key)->is_string()) refuse(key, "a string");
  return find(key)->get<std::string>();
}

ImageSize Settings::size(std::string_view key, ImageSize fallback) const {
  if (!has(key)) return fallback;
  const auto& value = *find(key);
  const auto length = [&](const auto& number) { return toInteger(key, number, 1, 1 << 16); };
  if (value.is_number()) return {length(value), length(value)};
  if (value.is_array() && (value.size() == 1 || value.size() == 2)) return {length(value.back()), length(value[0])};
  if (value.contains("width") && value.contains("height")) return {length(value["width"]), length(value["height"])};
  refuse(key, "a number, [height, width] or an object with those keys");
}

int64_t Settings::side(std::string_view key, int64_t fallback) const {
  const auto [width, height] = size(key, {fallback, fallback});
  if (width != height) refuse(key, "square");
  return width;
}

std::array<double, 3> Settings::channels(std::string_view key, std::array<double, 3> fallback) const {
  if (!has(key)) return fallback;
  const auto list = find(key)->is_array() ? *find(key) : json::array({*find(key)});
  if ((list.size() != 1 && list.size() != 3) || !std::all_of(list.begin(), list.end(), std::mem_fn(&json::is_number))) {
    refuse(key, "one number or three");
  }
  return {list[0].get<double>(), list[1 % list.size()].get<double>(), list.back().get<double>()};
}

void Settings::refuse(std::string_view key, std::string_view rule) const {
  fail("'{}': '{}{}' is {}, but must be {}", file_, prefix_, key, has(key) ? find(key)->dump() : "missing", rule);
}

const json* Settings::find(std::string_view key) const {
  const auto found = object_->find(key);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

int64_t Settings::toInteger(std::string_view key, const nlohmann::json& value, int64_t least, int64_t most) const {
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (number != std::floor(number) || number < static_cast<double>(least) || number > static_cast<double>(most)) {
    refuse(key, fmt::format("a whole number from {} to {}", least, most));
  }
  return static_cast<int64_t>(number);
}

}  // namespace tenon::visual
