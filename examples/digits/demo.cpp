// Draws handwritten digits above the answers that `tenon embed` got for them from a small vision transformer.
#include <tenon/error.h>
#include <tenon/image.h>
#include <tenon/tensor.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace {

constexpr int side = 8;
constexpr int classes = 10;

struct Sample {
  tenon::Image image;
  int answer;
  float confidence;
  /// Whether the file is named after the answer.
  bool isRight;
};

Sample sampleOf(const std::filesystem::path& path, std::span<const float> logits) {
  const auto best = std::ranges::max_element(logits);
  const auto answer = static_cast<int>(best - logits.begin());
  float sum = 0;
  for (const float logit : logits) sum += std::exp(logit - *best);
  return {tenon::Image::load(path), answer, 1 / sum, path.stem() == std::to_string(answer)};
}

void drawSideBySide(std::span<const Sample> samples) {
  constexpr std::string_view shades = " .:-=+*#@";
  for (int row = 0; row < side; ++row) {
    for (const Sample& sample : samples) {
      const tenon::Image& image = sample.image;
      const uint8_t* pixels = image.pixels + row * image.size.height / side * image.stride;
      for (int column = 0; column < side; ++column) {
        const char shade = shades[pixels[3 * (column * image.size.width / side)] * shades.size() / 256];
        std::printf("%c%c", shade, shade);
      }
      std::printf("  ");
    }
    std::printf("\n");
  }
  for (const Sample& sample : samples) {
    std::printf("  %d (%5.1f%%) %-5s", sample.answer, 100 * sample.confidence, sample.isRight ? "" : "wrong");
  }
  std::printf("\n\n");
}

void show(const tenon::Tensor& logits, std::span<char*> paths) {
  if (logits.shape() != tenon::Shape{std::ssize(paths), classes}) throw tenon::Error("each image needs ten logits");
  std::vector<Sample> samples;
  for (const char* path : paths) {
    samples.push_back(sampleOf(path, logits.values<float>().subspan(samples.size() * classes, classes)));
  }
  constexpr size_t perRow = 4;
  for (size_t first = 0; first < samples.size(); first += perRow) {
    drawSideBySide(std::span(samples).subspan(first, std::min(perRow, samples.size() - first)));
  }
  std::printf("%td of %zu right\n", std::ranges::count(samples, true, &Sample::isRight), samples.size());
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count < 3) throw tenon::Error("usage: digits_demo LOGITS.npy IMAGE...");
    show(tenon::Tensor::load(arguments[1]), {arguments + 2, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
