// Activation functions.
#include <numbers>

#include "lower/operators.h"

namespace tenon::lower {
namespace {

/// In a form that overflows for no input.
Value softplusOf(Value x) { return log1p(exp(-abs(x))) + relu(x); }

Value hardSigmoidOf(Value x, double slope, double offset) { return clamp(x * slope + offset, 0, 1); }

Value eluOf(Value x, double alpha) { return select(less(x, 0), alpha * expm1(x), x); }

Value gelu(Node& node) {
  const Value x = node.input(0);
  if (node.choice("approximate", {"none", "tanh"}) == "none") {
    return x * 0.5 * (erf(x * (std::numbers::sqrt2 / 2)) + 1);
  }
  return x * 0.5 * (tanh((x + power(x, 3) * 0.044715) * (std::numbers::sqrt2 * std::numbers::inv_sqrtpi)) + 1);
}

Value swish(Node& node) { return node.input(0) * sigmoid(node.input(0) * node.real("alpha", 1)); }

Value celu(Node& node) {
  const Value x = node.input(0);
  const double alpha = node.real("alpha", 1);
  return relu(x) + min(alpha * expm1(x / alpha), 0);
}

Value selu(Node& node) {
  return eluOf(node.input(0), node.real("alpha", 1.67326319F)) * node.real("gamma", 1.05070102F);
}

Value hardSigmoid(Node& node) { return hardSigmoidOf(node.input(0), node.real("alpha", 0.2F), node.real("beta", 0.5)); }

Value leakyRelu(Node& node) {
  const Value x = node.input(0);
  return select(less(x, 0), x * node.real("alpha", 0.01F), x);
}

Value parametricRelu(Node& node) {
  if (node.opset() < 7) fail("a slope for each channel ended with opset 6; convert the model to a later opset");
  const Value x = node.input(0);
  return select(less(x, 0), x * broadcastTo(node.input(1), x.shape()), x);
}

Value thresholdedRelu(Node& node) { return select(less(node.real("alpha", 1), node.input(0)), node.input(0), 0); }

Value shrink(Node& node) {
  const Value x = cast(node.input(0), isFloat(node.input(0).type()) ? node.input(0).type() : DataType::Float64);
  const double bias = node.real("bias", 0);
  const double threshold = node.real("lambd", 0.5);
  return select(less(x, -threshold), x + bias, select(less(threshold, x), x - bias, 0));
}

Value gated(Node& node, Value gate) { return gate * conform(node.input(1), gate.shape(), "the gated value"); }

}  // namespace

Operators activationOperators() {
  using enum Precision;
  return {
      {"Celu", "float", celu, Widened},
      {"Elu", "float", [](Node& node) { return eluOf(node.input(0), node.real("alpha", 1)); }, Widened},
      {"GeGLU", "float same", [](Node& node) { return gated(node, gelu(node)); }, Widened},
      {"Gelu", "float", gelu, Widened},
      {"HardSigmoid", "float", hardSigmoid, Widened},
      {"HardSwish", "float", [](Node& node) { return node.input(0) * hardSigmoidOf(node.input(0), 1.0 / 6, 0.5); },
       Widened},
      {"LeakyRelu", "float", leakyRelu, Widened},
      {"Mish", "float", [](Node& node) { return node.input(0) * tanh(softplusOf(node.input(0))); }, Widened},
      {"PRelu", "number same", parametricRelu},
      {"Relu", "number", [](Node& node) { return relu(node.input(0)); }},
      {"Selu", "float", selu, Widened},
      {"Shrink", "number", shrink, Widened},
      {"Sigmoid", "float", [](Node& node) { return sigmoid(node.input(0)); }},
      {"Softplus", "float", [](Node& node) { return softplusOf(node.input(0)); }, Widened},
      {"Softsign", "float", [](Node& node) { return node.input(0) / (abs(node.input(0)) + 1); }, Widened},
      {"SwiGLU", "float same", [](Node& node) { return gated(node, swish(node)); }, Widened},
      {"Swish", "float", swish, Widened},
      {"Tanh", "float", [](Node& node) { return tanh(node.input(0)); }},
      {"ThresholdedRelu", "float", thresholdedRelu, Widened},
  };
}

}  // namespace tenon::lower
