// Parses the values of flags.
#include "syntax.h"

#include <fmt/format.h>

namespace tenon::cli {
namespace {

bool isQuote(char character) { return character == '\'' || character == '"'; }

Shape parseShape(std::string_view text) {
  Shape shape;
  if (text == "scalar") return shape;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find('x', start), text.size());
    const std::optional<int64_t> size = tryNumber<int64_t>(text.substr(start, end - start), 0, INT64_MAX);
    if (!size) throw UsageError(fmt::format("'{}' is not a shape; write sizes such as 1x3x224x224, or scalar", text));
    shape.push_back(*size);
    start = end + 1;
  }
  return shape;
}

}  // namespace

std::vector<std::string> splitList(std::string_view text) {
  std::vector<std::string> items;
  for (size_t start = 0; start < text.size();) {
    const size_t afterName = isQuote(text[start]) ? text.find(text[start], start + 1) : start;
    const size_t end = std::min(text.find(',', afterName), text.size());
    items.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(' ', end + 1);
  }
  return items;
}

Shapes parseShapes(std::string_view text) {
  Shapes shapes;
  for (const std::string& item : splitList(text)) {
    const size_t colon = item.rfind(':');
    if (colon == std::string::npos || colon == 0) {
      throw UsageError(fmt::format("'{}' names no input; write name:1x3x224x224", item));
    }
    const bool quoted = colon > 1 && isQuote(item[0]) && item[colon - 1] == item[0];
    const std::string name = quoted ? item.substr(1, colon - 2) : item.substr(0, colon);
    if (!shapes.emplace(name, parseShape(item.substr(colon + 1))).second) {
      throw UsageError(fmt::format("input '{}' is given two shapes", name));
    }
  }
  return shapes;
}

std::string formatShapes(const Shapes& shapes) {
  std::string text;
  for (const auto& [name, shape] : shapes) {
    text += fmt::format("{0}{1}{2}{1}:{3}{4}", text.empty() ? "" : ",", name.find(',') == std::string::npos ? "" : "'",
                        name, fmt::join(shape, "x"), shape.empty() ? "scalar" : "");
  }
  return text;
}

Device parseDevice(std::string_view text) {
  if (text == "cpu") return Device::cpu();
  if (text == "cuda") return Device::cuda();
  if (const std::optional<int> index = tryNumber(text, 0, INT32_MAX)) return Device::cuda(*index);
  throw UsageError(fmt::format("'{}' is not a device; write cpu, cuda or a GPU's number", text));
}

}  // namespace tenon::cli
