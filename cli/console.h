// What the program shows to people: messages, a progress bar and tables.
#pragma once

#include "tenon/engine.h"

namespace tenon::cli {

/// Writes one line to standard error, in place of the progress bar if one is showing.
void printMessage(std::string_view prefix, std::string_view message);

void logToStandardError(bool verbose);

/// Draws a bar on standard error if that is a terminal, and is otherwise empty.
ProgressHandler progressBar();

using Row = std::vector<std::string>;

/// Prints to standard output. `alignment` has a '<' or a '>' for each column.
void printTable(std::string_view alignment, const std::vector<Row>& rows);

/// Such as "86.2 MiB".
std::string formatBytes(size_t bytes);

/// The ONNX nodes that a kernel computes.
std::string formatNodes(const KernelInfo& kernel);

}  // namespace tenon::cli
