// The process's log handler.
#include "support/log.h"

#include <cstdio>
#include <mutex>

namespace tenon {
namespace {

struct Log {
  // Recursive, because a handler may call into Tenon.
  std::recursive_mutex mutex;
  LogHandler handler;
};

Log& processLog() {
  // Never destroyed, so that the destructors of other static objects can still log.
  static Log& log = *new Log;
  return log;
}

}  // namespace

void setLogHandler(LogHandler handler) {
  const std::lock_guard lock(processLog().mutex);
  processLog().handler = std::move(handler);
}

void logMessage(Severity severity, std::string_view message) {
  const std::lock_guard lock(processLog().mutex);
  if (processLog().handler) {
    processLog().handler(severity, message);
  } else if (severity == Severity::Warning) {
    std::fputs(fmt::format("tenon: warning: {}\n", message).c_str(), stderr);
  }
}

}  // namespace tenon
