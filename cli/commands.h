// The commands, and what the command line gives each of them.
#pragma once

#include "model.h"
#include "tenon/image.h"

namespace tenon::cli {

struct BuildCommand {
  std::string output;

  void execute(const ModelOptions& options) const;
};

struct RunCommand {
  struct DataSet {
    /// Each is FILE or name:FILE.
    std::vector<std::string> inputs;
    std::filesystem::path outputFolder;
  };

  std::vector<DataSet> dataSets;
  std::string outputFormat = "npy";

  void execute(const ModelOptions& options) const;
};

struct BenchCommand {
  Shapes shapes;
  /// Each is FILE or name:FILE.
  std::vector<std::string> inputs;
  int iterations = 10;
  double seconds = 3;
  double warmUpMilliseconds = 200;
  bool dumpProfile = false;

  void execute(const ModelOptions& options) const;
};

struct InspectCommand {
  Shapes shapes;
  bool json = false;

  void execute(const ModelOptions& options) const;
};

struct VisualBuildCommand {
  std::string onnxFolder;
  std::string engineFolder;
  std::optional<int64_t> minImageTokens;
  std::optional<int64_t> maxImageTokens;
  std::optional<int64_t> maxImageTokensPerImage;
  bool profilingDetailed = false;

  void execute(const ModelOptions& options) const;
};

struct EmbedCommand {
  std::string engineFolder;
  std::vector<std::string> images;
  std::string output;
  int64_t maxPixels = defaultMaxPixels;
  std::string resizeLike = "torchvision";
  bool json = false;

  void execute(const ModelOptions& options) const;
};

}  // namespace tenon::cli
