// `tenon visual-build` and `tenon embed`: from an ONNX folder to an engine folder, and from images to embeddings.
#include <algorithm>
#include <chrono>

#include "commands.h"
#include "console.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"
#include "syntax.h"
#include "tenon/visual_builder.h"
#include "tenon/visual_runner.h"

namespace tenon::cli {
namespace {

/// OUT.npy becomes OUT.<name>.npy.
std::filesystem::path pathOfOutput(std::filesystem::path path, std::string name) {
  std::ranges::replace(name, '/', '_');
  return path.replace_extension(name + path.extension().string());
}

void printJson(const std::vector<std::string>& paths, const std::vector<ImageInfo>& images, double seconds) {
  Json list = Json::array();
  for (const ImageInfo& image : images) {
    list.push_back({{"path", paths[list.size()]},
                    {"width", image.resized.width},
                    {"height", image.resized.height},
                    {"original_width", image.original.width},
                    {"original_height", image.original.height},
                    {"grid", image.grid},
                    {"tokens", image.tokens}});
  }
  // A path need not be UTF-8.
  fmt::print("{}\n", Json{{"images", list}, {"seconds", seconds}}.dump(2, ' ', false, Json::error_handler_t::replace));
}

void printImages(const std::vector<std::string>& paths, const std::vector<ImageInfo>& images) {
  const auto text = [](ImageSize size) { return fmt::format("{}x{}", size.width, size.height); };
  std::vector<Row> rows{{"size", "resized", "grid", "tokens", "image"}};
  for (const ImageInfo& image : images) {
    rows.push_back({text(image.original), text(image.resized), toString({image.grid.begin(), image.grid.end()}),
                    std::to_string(image.tokens), paths[rows.size() - 1]});
  }
  printTable(">>>><", rows);
}

}  // namespace

void VisualBuildCommand::execute(const ModelOptions& options) const {
  VisualBuilderConfig config;
  config.minImageTokens = minImageTokens.value_or(config.minImageTokens);
  config.maxImageTokens = maxImageTokens.value_or(config.maxImageTokens);
  config.maxImageTokensPerImage = maxImageTokensPerImage.value_or(config.maxImageTokensPerImage);
  config.profilingDetailed = profilingDetailed;
  VisualBuilder(onnxFolder, engineFolder, config, options.config, options.runtime).buildOrThrow();
  report(Severity::Info, "Wrote {}", engineFolder);
}

void EmbedCommand::execute(const ModelOptions& options) const {
  for (const std::string& image : images) {
    if (std::error_code absent; std::filesystem::equivalent(image, output, absent)) {
      throw UsageError(fmt::format("the embeddings would replace the image '{}'; give -o another path", image));
    }
  }
  // Fails now, and not after all the images, if the result can't be written.
  static_cast<void>(AtomicFile(output));
  VisualRunner runner(engineFolder, {options.runtime, maxPixels,
                                     resizeLike == "pillow" ? ResizeLike::Pillow : ResizeLike::Torchvision});

  std::vector<ImageSource> sources;
  for (const std::string& image : images) sources.emplace_back(std::filesystem::path(image));
  const auto start = std::chrono::steady_clock::now();
  const Embeddings embeddings = runner.embed(sources);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;

  const auto save = [](const Tensor& tensor, const std::filesystem::path& path) {
    tensor.save(path);
    report(Severity::Info, "Wrote {}: {} {}", path.string(), nameOf(tensor.type()), toString(tensor.shape()));
  };
  save(embeddings.tokens, output);
  for (const auto& [name, tensor] : embeddings.others) save(tensor, pathOfOutput(output, name));
  json ? printJson(images, embeddings.images, seconds.count()) : printImages(images, embeddings.images);
}

}  // namespace tenon::cli
