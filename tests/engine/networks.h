// The networks that the engine's tests build.
#pragma once

#include "lower/model.h"
#include "tensors.h"

namespace tenon::test {

/// y = x + relu(x up + bias) down, from x [batch, rows, width].
struct Perceptron {
  static constexpr int64_t width = 64;
  static constexpr int64_t hidden = 128;

  Network network() const {
    return Model()
        .input("x", "batch rows 64")
        .weight("up", up)
        .weight("bias", bias)
        .weight("down", down)
        .node("MatMul", "x up", "wide")
        .node("Add", "wide bias", "shifted")
        .node("Relu", "shifted", "active")
        .node("MatMul", "active down", "narrow")
        .node("Add", "x narrow", "y")
        .network;
  }

  Tensor expected(const Tensor& x) const {
    const std::span in = x.values<float>();
    const std::span ups = up.values<float>();
    const std::span downs = down.values<float>();
    std::vector<float> y(in.begin(), in.end());
    for (int64_t row = 0; row < x.size(); row += width) {
      for (int64_t unit = 0; unit < hidden; ++unit) {
        float sum = bias.values<float>()[unit];
        for (int64_t k = 0; k < width; ++k) sum += in[row + k] * ups[k * hidden + unit];
        for (int64_t k = 0; k < width; ++k) y[row + k] += std::max(sum, 0.0F) * downs[unit * width + k];
      }
    }
    return {x.shape(), y};
  }

  Tensor up = noise({width, hidden}, 1, 0.2F);
  Tensor bias = noise({hidden}, 2);
  Tensor down = noise({hidden, width}, 3, 0.2F);
};

/// Two pre-norm layers of attention with two heads, from x [batch, tokens, 128] to y.
inline Network encoder() {
  Model model;
  model.input("x", "batch tokens 128").integers("heads", {0, 0, 2, 64}).integers("joined", {0, 0, 128});
  model.weight("gain", noise({128}, 1));
  unsigned seed = 1;
  for (const auto& [from, to] : {std::pair<std::string, std::string>("x", "h"), {"h", "y"}}) {
    const auto local = [&, prefix = to](const std::string& words) {
      std::string names;
      for (const std::string& word : wordsOf(words)) names.append(prefix).append(word).append(" ");
      return names;
    };
    model.node("LayerNormalization", from + " gain", local("normed"));
    for (const std::string part : {"q", "k", "v", "o"})
      model.weight(wordsOf(local("w" + part))[0], noise({128, 128}, ++seed, 0.1F));
    for (const std::string part : {"q", "k", "v"}) {
      model.node("MatMul", local("normed w" + part), local("flat" + part))
          .node("Reshape", local("flat" + part) + "heads", local("split" + part))
          .node("Transpose", local("split" + part), local(part),
                {{"perm", part == "k" ? Shape{0, 2, 3, 1} : Shape{0, 2, 1, 3}}});
    }
    model.node("MatMul", local("q k"), local("scores"))
        .node("Softmax", local("scores"), local("weights"))
        .node("MatMul", local("weights v"), local("mixed"))
        .node("Transpose", local("mixed"), local("turned"), {{"perm", Shape{0, 2, 1, 3}}})
        .node("Reshape", local("turned") + "joined", local("flat"))
        .node("MatMul", local("flat wo"), local("update"))
        .node("Add", local("update") + from, to);
  }
  return model.network;
}

}  // namespace tenon::test
