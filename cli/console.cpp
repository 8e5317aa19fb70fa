// Messages and the progress bar on standard error, and tables on standard output.
#include "console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <mutex>

#include "tenon/log.h"

namespace tenon::cli {
namespace {

/// Replaces the bar, if one is showing, with `text`: whole lines, another bar or nothing.
void show(const std::string& text) {
  static std::mutex mutex;
  static bool barShowing = false;
  const std::lock_guard lock(mutex);
  std::fputs(((barShowing ? "\r\x1B[K" : "") + text).c_str(), stderr);
  barShowing = !text.empty() && text.back() != '\n';
}

}  // namespace

void printMessage(std::string_view prefix, std::string_view message) { show(fmt::format("{}{}\n", prefix, message)); }

void logToStandardError(bool verbose) {
  setLogHandler([verbose](Severity severity, std::string_view message) {
    if (severity == Severity::Verbose && !verbose) return;
    printMessage(severity == Severity::Warning ? "warning: " : "", message);
  });
}

ProgressHandler progressBar() {
  if (isatty(STDERR_FILENO) == 0) return {};
  return [](std::string_view phase, size_t done, size_t total) {
    constexpr size_t width = 30;
    if (done >= total) return show("");
    show(fmt::format("{} [{:<{}}] {}/{}", phase, std::string(width * done / total, '='), width, done, total));
  };
}

void printTable(std::string_view alignment, const std::vector<Row>& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += alignment[column] == '>' ? fmt::format("  {:>{}}", row[column], widths[column])
                                       : fmt::format("  {:<{}}", row[column], widths[column]);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string formatBytes(size_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 0x1p30) return fmt::format("{:.2f} GiB", size / 0x1p30);
  if (size >= 0x1p20) return fmt::format("{:.1f} MiB", size / 0x1p20);
  if (size >= 0x1p10) return fmt::format("{:.1f} KiB", size / 0x1p10);
  return fmt::format("{} bytes", bytes);
}

std::string formatNodes(const KernelInfo& kernel) { return fmt::format("{}", fmt::join(kernel.nodes, ", ")); }

}  // namespace tenon::cli
