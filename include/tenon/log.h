// Where Tenon's messages go.
#pragma once

#include <functional>
#include <string_view>

namespace tenon {

enum class Severity { Warning, Info, Verbose };

using LogHandler = std::function<void(Severity, std::string_view message)>;

/// Replaces the handler for the whole process; it is called by one thread at a time. The default one, which an empty
/// handler restores, prints warnings to standard error.
void setLogHandler(LogHandler handler);

}  // namespace tenon
