// `tenon build`: compiles an ONNX model into an engine file, or tunes an engine again.
#include "commands.h"
#include "console.h"
#include "support/files.h"
#include "support/log.h"
#include "syntax.h"

namespace tenon::cli {

void BuildCommand::execute(const ModelOptions& options) const {
  const bool isEngine = Engine::isEngineFile(options.path);
  if (std::error_code absent; !isEngine && std::filesystem::equivalent(options.path, output, absent)) {
    throw UsageError(fmt::format("the engine would replace the model '{}'; give -o another path", options.path));
  }
  // Fails now, and not after minutes of tuning, if the engine can't be written.
  static_cast<void>(AtomicFile(output));

  const Engine engine = isEngine ? Engine::retune(options.path, options.runtime) : Model(options).engine({});
  engine.save(output);
  report(Severity::Info, "Wrote {} ({})", output, formatBytes(std::filesystem::file_size(output)));
}

}  // namespace tenon::cli
