// Builds an engine from a small vision transformer, and has it read handwritten digits.
#include <tenon/tenon.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <sstream>

namespace {

constexpr int side = 8;
constexpr int area = side * side;
constexpr int classes = 10;

struct Samples {
  std::vector<int> labels;
  /// From 0 to 1, image after image.
  std::vector<float> pixels;
};

/// Each line has a label, and then 64 pixels from 0 to 16.
Samples readSamples(const std::filesystem::path& path) {
  Samples samples;
  std::ifstream file(path);
  for (std::string line; std::getline(file >> std::ws, line);) {
    std::istringstream numbers(line);
    numbers >> samples.labels.emplace_back();
    for (int pixel = 0; numbers >> pixel && pixel >= 0 && pixel <= 16;) {
      samples.pixels.push_back(static_cast<float>(pixel) / 16);
    }
    if (samples.pixels.size() != samples.labels.size() * area) {
      throw tenon::Error("sample " + std::to_string(samples.labels.size()) + " of " + path.string() +
                         " must be a label and 64 pixels from 0 to 16, with spaces between them");
    }
  }
  if (samples.labels.empty()) throw tenon::Error("cannot read any sample from " + path.string());
  return samples;
}

struct Answer {
  int digit;
  float confidence;
};

Answer answerOf(std::span<const float> logits) {
  const auto best = std::ranges::max_element(logits);
  float sum = 0;
  for (const float logit : logits) sum += std::exp(logit - *best);
  return {static_cast<int>(best - logits.begin()), 1 / sum};
}

/// Draws the samples in [first, last) side by side, each above its answer.
void draw(const Samples& samples, const std::vector<Answer>& answers, size_t first, size_t last) {
  constexpr std::string_view shades = " .:-=+*#@";
  for (size_t row = 0; row < side; ++row) {
    for (size_t sample = first; sample < last; ++sample) {
      for (const float pixel : std::span(samples.pixels).subspan(sample * area + row * side, side)) {
        const char shade = shades[static_cast<size_t>(pixel * (shades.size() - 1))];
        std::printf("%c%c", shade, shade);
      }
      std::printf("  ");
    }
    std::printf("\n");
  }
  for (size_t sample = first; sample < last; ++sample) {
    std::printf("  %d (%5.1f%%) %-5s", answers[sample].digit, 100 * answers[sample].confidence,
                answers[sample].digit == samples.labels[sample] ? "" : "wrong");
  }
  std::printf("\n\n");
}

void readDigits(const std::filesystem::path& folder) {
  const Samples samples = readSamples(folder / "samples.txt");
  const size_t count = samples.labels.size();
  const tenon::Tensor pixels({static_cast<int64_t>(count), 1, side, side}, samples.pixels);

  const auto engine = tenon::Engine::build(tenon::Network::load(folder / "digits_vit.onnx"));
  const tenon::Tensor logits = engine.run({{"pixels", pixels}}).at("logits");

  std::vector<Answer> answers;
  size_t right = 0;
  for (size_t sample = 0; sample < count; ++sample) {
    answers.push_back(answerOf(logits.values<float>().subspan(sample * classes, classes)));
    if (answers.back().digit == samples.labels[sample]) ++right;
  }
  constexpr size_t perRow = 4;
  for (size_t first = 0; first < count; first += perRow) draw(samples, answers, first, std::min(first + perRow, count));
  std::printf("%zu of %zu right, on %s\n", right, count, engine.device().name().c_str());
}

}  // namespace

int main(int count, char** arguments) {
  try {
    readDigits(count > 1 ? arguments[1] : "examples/digits");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
